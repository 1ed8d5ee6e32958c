"""Finding a script's loop, and timing it with all that the user gave it."""

import json
import subprocess

import pytest

import workbench as wb
from tests.script_jobs.conftest import HEAD
from tests.warm_start.plugin import WARM_PYTHON

STEP = """
    model, optimizer = build(), keras.optimizers.SGD()

    def step(inputs, labels):
        with tf.GradientTape() as tape:
            loss = model.loss(labels, model(inputs))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

"""


def quick_run(bench):
    run = bench.compare({}, {}, seconds=0.3).after
    assert run.error is None, run.error
    return run


@pytest.mark.alone
def test_the_run_is_accounted_for_with_callbacks_and_validation(bench_for):
    bench = bench_for("""
        import time

        class Slow(keras.callbacks.Callback):
            def on_epoch_end(self, epoch, logs=None):
                assert "val_loss" in logs
                time.sleep(2)

        rates = [0.1, 0.05, 0.01]
        schedule = keras.callbacks.LearningRateScheduler(lambda epoch: rates[epoch])
        stop = keras.callbacks.EarlyStopping(min_delta=10, patience=3)
        model, began = build(), time.monotonic()
        model.fit(x, y, epochs=3, validation_split=0.25, class_weight={0: 1, 1: 2},
                  callbacks=[Slow(), schedule, stop])
        print(time.monotonic() - began)
    """)
    run = bench.run()
    assert run.error is None, run.error
    parts = run.breakdown
    assert parts["callback Slow"] > 2.5 * 2
    assert parts["validation"] > 0 and parts["compiling"] > 0 and parts["set-up"] > 0
    printed = subprocess.check_output([*WARM_PYTHON, "train.py"])
    really = float(printed.splitlines()[-1])
    assert run.loops[0].seconds == pytest.approx(really, rel=0.3)
    assert run.run_seconds == pytest.approx(sum(parts.values())) and run.run_high is None
    assert run.examples_per_second == pytest.approx(192 / run.epoch_seconds)
    assert str(run).startswith("The program takes") and "callback Slow" in str(run)
    saved = wb.load(bench.save("study.json")).results[-1]
    assert (saved.breakdown, saved.lines, saved.loops) == (parts, run.lines, run.loops)


@pytest.mark.alone
def test_a_long_epoch_is_projected_with_its_waits(bench_for):
    bench = bench_for("""
        import time

        class Batches(keras.utils.Sequence):
            def __len__(self):
                return 1000

            def __getitem__(self, index):
                time.sleep(0.02)
                return x[:8], y[:8]

        build().fit(Batches(), epochs=2)
    """)
    run = quick_run(bench)
    assert run.epoch_seconds > 0.85 * 1000 * 0.02
    assert max(run.breakdown, key=run.breakdown.get) == "waiting for input"
    assert any("projected" in note for note in bench.study.results[-1].notes)


@pytest.mark.parametrize(
    "fit",
    [
        "import pandas; build().fit(pandas.DataFrame(x), pandas.Series(y), batch_size=16)",
        "build().fit(((x[:16], y[:16]) for _ in iter(int, 1)), steps_per_epoch=16, epochs=2)",
        "rows = tf.data.Dataset.from_tensor_slices((x, y)).filter(lambda a, b: True)\n"
        "build().fit(rows.batch(16), validation_data=rows.batch(64))",
    ],
    ids=["data frame", "generator", "unknown length"],
)
def test_fit_with_any_data(bench_for, fit):
    run = quick_run(bench_for(fit))
    assert run.examples_per_second * run.epoch_seconds == pytest.approx(256)


@pytest.mark.parametrize(
    "loop",
    [
        (
            """
    step = tf.function(step)
    batches = tf.data.Dataset.from_tensor_slices((x, y)).batch(32)
    for epoch in range(5):
        for number, (inputs, labels) in enumerate(batches):
            for _ in range(2):
                step(inputs, labels)
        if epoch == 1:
            break
    """
        ),
        (
            """
    for epoch in range(5):
        for start in range(0, 256, 32):
            step(x[start : start + 32], y[start : start + 32])
    """
        ),
        (
            """
    done = 0
    while done < 8:
        model.train_on_batch(x[:32], y[:32])
        done += 1
    """
        ),
    ],
    ids=["traced, with an inner loop", "over arrays", "while"],
)
def test_hand_written_loops(bench_for, loop):
    run = quick_run(bench_for(STEP + loop))
    assert run.examples_per_second * run.epoch_seconds == pytest.approx(256)
    assert [loop.runs for loop in run.loops] == [1]


@pytest.mark.parametrize(
    "items",
    ["enumerate(endless.take(5000), 1)", "zip(range(9000), endless.take(5000))"],
)
def test_a_long_loop_of_known_length_is_projected(bench_for, items):
    loop = f"""
    import time
    endless = tf.data.Dataset.from_tensor_slices((x, y)).repeat().batch(32)
    for number, (inputs, labels) in {items}:
        step(inputs, labels)
        time.sleep(0.02)
    """
    run = quick_run(bench_for(STEP + loop))
    assert run.examples_per_second * run.epoch_seconds == pytest.approx(5000 * 32)


def test_several_loops_are_counted_and_earlier_ones_cut_short(bench_for):
    body = """
        model = build()
        history = model.fit(x, y, epochs=100_000, verbose=0)
        assert len(history.history["loss"]) == 100_000
        for _ in range(3):
            model.fit(x[:64], y[:64], verbose=0)
    """
    bench = bench_for(body, loop=2)
    run = quick_run(bench)
    assert run.examples_per_second * run.epoch_seconds == pytest.approx(64)
    line = HEAD.count("\n") + 3
    listed = f"2 training loops: 1 at train.py:{line}; 2 at train.py:{line + 3}"
    assert any(listed in note for note in bench.study.results[-1].notes)
    with pytest.raises(wb.WorkbenchError, match=f"no loop 3 in train.py. It has {listed}"):
        bench_for(body, loop=3).run()


def test_a_script_gets_its_arguments_folder_and_helpers(project, tmp_path, monkeypatch):
    (project / "size.txt").write_text("128")
    (project / "helpers.py").write_text(HEAD + "def train(n):\n    build().fit(x[:n], y[:n])\n")
    (project / "train.py").write_text(
        "import sys, helpers\n"
        "if __name__ == '__main__':\n"
        "    helpers.train(int(open('size.txt').read()) // int(sys.argv[1]))\n"
    )
    monkeypatch.chdir(tmp_path)
    with wb.Workbench(script=project / "train.py", args=[2]) as bench:
        run = quick_run(bench)
        assert run.examples_per_second * run.epoch_seconds == pytest.approx(64)
        assert "helpers.py:" in bench.overview.details


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("def load():\n    return {}['rows']\nload()", "    return {}['rows']\n"),
        ("import argparse; p = argparse.ArgumentParser(); p.add_argument('data'); p.parse_args()",
         "arguments are required: data"),
        ("build().fit(x[:, :3], y)", "build().fit(x[:, :3], y)"),
    ],
)  # fmt: skip
def test_a_failing_script_shows_its_own_cause(bench_for, body, expected):
    error = bench_for(body).run().error
    assert expected in error
    assert "workbench/" not in error


def test_a_script_without_a_loop_is_told_so(bench_for):
    with pytest.raises(wb.WorkbenchError, match="ran to its end without training"):
        bench_for("for row in x:\n    print(row)").run()


def test_a_notebooks_failure_names_its_cell(project):
    cells = [
        {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": 1, "source": text}
        for text in ("!exit 1\nrows = 0", "print(rows)\n1 / rows")
    ]
    notebook = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    (project / "train.ipynb").write_text(json.dumps(notebook))
    with wb.Workbench(script="train.ipynb") as bench:
        assert "cell 2, line 2" in bench.run().error


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"script": "missing.py"}, "There is no file"),
        ({"script": __file__, "model": "mobilenet"}, "Leave out model="),
        ({"script": __file__, "loop": 0}, "loop takes a whole number"),
        ({"script": __file__, "args": {"epochs": 1}}, "args takes a list"),
        ({"loop": 2}, "go with script="),
        ({"data": "train.py"}, "pass script="),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, expected):
    with pytest.raises(wb.WorkbenchError, match=expected):
        wb.Workbench(**arguments)


def test_a_script_is_raced_on_any_metric_that_it_reports(bench_for):
    bench = bench_for("""
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
        model.compile(keras.optimizers.SGD(0.0001), "mse", metrics=["mae"])
        model.fit(x, x.sum(1), epochs=3, validation_split=0.25)
    """)
    race = bench.race({}, {"learning_rate": 0.1}, 0.2, seeds=2, epochs=4, metric="mae")
    assert (race.metric, race.winner, race.before.reached) == ("val_mae", "after", 0)
    assert "to 0.2 val_mae" in str(race) and race.plot()
    first, second = race.before.curves
    assert first.accuracies != second.accuracies
    with pytest.raises(wb.WorkbenchError, match=r"metric takes one of: .*val_loss"):
        bench.race({}, {}, seeds=1, metric="auc")


@pytest.mark.alone
@pytest.mark.parametrize(("layer", "filters"), [("RandomRotation(0.2)", 1), ("RandomFlip()", 128)])
def test_augmentation_layers_are_named_if_they_take_much_of_the_step(bench_for, layer, filters):
    body = f"""
        model = keras.Sequential([
            keras.Input((48, 48, 3)),
            keras.layers.{layer},
            keras.layers.Conv2D({filters}, 3, strides={1 if filters > 1 else 8}),
            keras.layers.GlobalAveragePooling2D(),
        ])
        model.compile("sgd", "mse")
        model.fit(np.ones((2048, 48, 48, 3), "float32"), np.ones((2048, {filters})), batch_size=64)
    """
    diagnosis = bench_for(body).run().profile.diagnosis
    named = (
        f"most of all RandomRotation at train.py:{len(HEAD.splitlines()) + 4}" in diagnosis.summary
    )
    assert named == ("augmentation" in diagnosis.summary) == (filters == 1)
    assert named == ("Move the augmentation layers" in diagnosis.by_hand)
