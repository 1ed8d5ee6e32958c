"""Knobs whose gain lies outside an epoch: found by a run, judged, and compared by whole runs."""

import pytest

import workbench as wb

AGENT = """\
    model, losses = build(), []
    for turn in range(20):
        rows = x[turn : turn + 8]
        guess = model.predict(rows, verbose=0).argmax(1)
        history = model.fit(rows, guess, epochs=1, verbose=0)
        losses.append(history.history["loss"][-1])
    model.predict(x)
    print(losses[-1])
"""
RETRACING = """\
    model, optimizer = build(), keras.optimizers.SGD()
    @tf.function
    def step(rows, epoch, scale=1.0):
        with tf.GradientTape() as tape:
            loss = scale * epoch * tf.reduce_mean(model(rows) ** 2)
        optimizer.apply(tape.gradient(loss, model.weights), model.weights)
    for epoch in range(6):
        for rows in tf.data.Dataset.from_tensor_slices(x).batch(64):
            step(rows, epoch, scale=0.1)
"""


def test_calls_on_one_batch_are_advised_edited_and_judged(bench_for, monkeypatch):
    monkeypatch.setattr("workbench.diagnostics.suggestions.SHOWN", 99)  # their order is by time
    bench = bench_for(AGENT)
    advised = {each.knob for each in bench.run().profile.diagnosis.suggestions}
    assert advised >= {"predict_on_batch", "train_on_batch"}
    result = bench.toggle(predict_on_batch=True, train_on_batch=True)
    assert result.run_speedup and result.after.examples_per_second
    assert "predict is called" not in str(result.after)
    text = bench.script()
    assert "model.predict_on_batch(rows).argmax" in text and "model.predict(x)" in text
    assert "train_on_batch(rows, guess, return_dict=True)" in text and 'history["loss"])' in text
    assert wb.load().history[-1].sentence == result.sentence


@pytest.mark.long
def test_late_batches_are_seen_in_the_version_with_every_edit(bench_for):
    body = AGENT.replace("range(20)", "range(160)")
    bench = bench_for(body, predict_on_batch=True, train_on_batch=True)
    assert "train_on_batch(" in bench.patch()


@pytest.mark.parametrize(
    ("swap", "reason"),
    [
        (("x[turn : turn + 8]", "x[: turn + 1]"), "No loop was seen"),
        (("epochs=1", "batch_size=4"), "No loop was seen"),
        (("print(losses[-1])", "print(history.epoch)"), "reads the History"),
        (("print(losses[-1])", "print(model.history)"), "reads the History"),
    ],
)
def test_fit_stays_where_it_does_more_than_one_step_or_its_history_is_needed(
    bench_for, swap, reason
):
    bench = bench_for(AGENT.replace(*swap).replace("range(20)", "range(4)"), train_on_batch=True)
    with pytest.raises(wb.WorkbenchError, match=reason):
        bench.script()


def test_only_the_number_that_changes_becomes_a_tensor(bench_for):
    text = bench_for(RETRACING, tensor_arguments="float32").script()
    assert "step(rows, tf.constant(epoch, tf.float32), scale=0.1)" in text


@pytest.mark.parametrize("change", ["model.trainable = False", "LIMIT = 2"])
def test_retracing_stays_where_it_is_how_the_step_sees_a_change(bench_for, change):
    body = RETRACING.replace("scale * epoch", "LIMIT * epoch").replace(
        "    @", "    LIMIT = 1\n    @"
    )
    bench = bench_for(f"{body}        if epoch == 50: {change}\n", tensor_arguments="float32")
    with pytest.raises(wb.WorkbenchError, match="would not see this change"):
        bench.script()


@pytest.mark.long
def test_a_tuning_takes_the_type_with_which_the_step_runs(bench_for):
    body = RETRACING.replace("scale * epoch *", "scale * tf.gather(tf.ones(99), epoch) *")
    tuning = bench_for(body.replace("range(6)", "range(99)")).tune(300, pin="xla")
    assert tuning.changes["tensor_arguments"] == (False, "int32")


@pytest.mark.long
def test_early_stopping_is_offered_and_not_made(bench_for):
    body = """\
        import time
        time.sleep(1)  # a slow set-up, which later runs skip
        build().fit(x, y, 256, epochs=100, validation_data=(x, 1 - y), verbose=0)
    """
    tuning = bench_for(body).tune(300, pin=["array_datasets", "batch_size"])
    assert "early_stopping" not in tuning.changes
    assert [list(offer.changes) for offer in tuning.offers] == [["early_stopping"]]


def test_the_batch_that_a_model_was_built_on_is_no_difference(bench_for):
    body = """\
        model = keras.Sequential([keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(x, y, 10, epochs=2, verbose=0)
        model.save("model.keras")
    """
    bench = bench_for(body, array_datasets=True, steps_per_execution=4)
    assert "steps_per_execution" in bench.patch()
