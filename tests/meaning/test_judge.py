"""The judge on real runs of scripts, against edits that a careless person could make."""

import textwrap

import pytest

from tests.meaning.conftest import objections
from tests.script_jobs.conftest import HEAD
from workbench.equivalence.findings import verdict_of

long = pytest.mark.long

FIT = HEAD + textwrap.dedent("""
    class EachBatch(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            assert "loss" in logs

    class Reshuffled(keras.utils.Sequence):
        order = np.arange(256)

        def __len__(self):
            return 8

        def __getitem__(self, index):
            rows = self.order[32 * index : 32 * index + 32]
            return x[rows], y[rows]

        def on_epoch_end(self):
            np.random.shuffle(self.order)

    def noisy(inputs, labels):
        return inputs + tf.random.normal([4]), labels

    rows = tf.data.Dataset.from_tensor_slices((x, y))
    model = keras.Sequential([
        keras.Input((4,)),
        keras.layers.Dense(8, "relu", kernel_regularizer=keras.regularizers.L2(1e-4)),
        keras.layers.Dropout(0.2),
        keras.layers.Dense(2),
    ])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("adam", loss, metrics=["accuracy"], jit_compile=False)
    slower = keras.callbacks.LearningRateScheduler(lambda epoch: 0.01 if epoch < 900 else 0.001)
    model.fit(rows.shuffle(256).map(noisy).batch(32), epochs=1000, validation_data=rows.batch(64),
              class_weight={0: 1, 1: 2}, callbacks=[EachBatch(), slower], verbose=0)
    best = keras.callbacks.ModelCheckpoint("best.weights.h5", save_weights_only=True)
    model.fit(Reshuffled(), epochs=3, shuffle=False, callbacks=[best], verbose=0)
    model.predict(x, verbose=0)
    model.save("model.keras")
""")
BY_HAND = HEAD + textwrap.dedent("""
    model, optimizer = build(), keras.optimizers.Adam()
    scale = [1.0]

    def step(inputs, labels):
        inputs = inputs + 0.1 * tf.random.normal(tf.shape(inputs))
        with tf.GradientTape() as tape:
            loss = scale[0] * model.loss(labels, model(inputs))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    rows = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(256).batch(32)
    for epoch in range(4):
        for inputs, labels in rows:
            step(inputs, labels)
""")
TRACED = ("def step", "@tf.function\ndef step")


def test_safe_edits_of_fit_are_the_same(judged):
    found = judged(
        FIT,
        ("rows.shuffle(256)", "rows.cache().shuffle(256, seed=7)"),
        ("batch(32)", "batch(32).prefetch(2)"),
        ("rows.batch(64)", "rows.batch(128)"),
        ("jit_compile=False)", "jit_compile=False)\nmodel.run_eagerly = True"),
    )
    assert verdict_of(found.findings) == "same", objections(found)
    assert not found.identical and "skipped" in found.findings[-1].text


def test_it_does_not_matter_when_a_dropped_model_is_freed(judged):
    text = HEAD + textwrap.dedent("""
        import gc
        gc.disable()
        build().evaluate(x, y, verbose=0)
        model = build()
        model.fit(x, y, verbose=0)
    """)
    found = judged(text, ("model = build()\nmodel.fit", "gc.collect()\nmodel = build()\nmodel.fit"))
    assert verdict_of(found.findings) == "same", objections(found)


@pytest.mark.parametrize(
    ("swaps", "expected"),
    [
        (
            [
                ("shuffle(256).map(noisy)", "map(noisy).cache().shuffle(256)"),
                ("np.random.shuffle(self.order)", "pass"),
                ("rows.batch(64)", "rows.take(100).batch(64)"),
                ("callbacks=[best]", "callbacks=[]"),
                ("else 0.001", "else 0.01"),
                ("predict(x,", "predict(x[:200],"),
            ],
            [
                "augmentation or sampling is frozen",
                "same order",
                "number 100, and not 256",
                "best.weights.h5 is no longer written",
                "of epoch 1000",
                "gives 200 results, and not 256",
            ],
        ),
        pytest.param(
            [
                ("1: 2}", "1: 1}"),
                ("jit_compile=False", "jit_compile=False, steps_per_execution=4"),
                ('metrics=["accuracy"]', "metrics=None"),
            ],
            [
                "labels or their weights differ",
                "called 2 times for 8 batches, and not 8",
                "accuracy is missing",
            ],
            marks=long,
        ),
        pytest.param([("L2(1e-4)", "L2(0.0)")], ["l2 is 0.0, and not 0.0001"], marks=long),
        pytest.param([("Dropout(0.2)", "Dropout(0.3)")], ["rate is 0.3, and not 0.2"], marks=long),
        pytest.param(
            [("model.predict(x,", "model.predict(x[:, :2],")], ["the script fails"], marks=long
        ),
        pytest.param(
            [
                (
                    "best = ",
                    "model.layers[0].trainable = False\nmodel.compile('adam', loss)\nbest = ",
                )
            ],
            ["no longer trains"],
            marks=long,
        ),
    ],
)
def test_unsafe_edits_of_fit_are_named(judged, swaps, expected):
    text = objections(judged(FIT, *swaps))
    assert [each for each in expected if each not in text] == [], text


def test_a_traced_or_compiled_step_is_the_same_and_not_identical(judged):
    found = judged(BY_HAND, ("def step", "@tf.function(jit_compile=True)\ndef step"))
    assert verdict_of(found.findings) == "same", objections(found)
    assert not found.identical


def test_prefetching_leaves_results_identical(judged):
    found = judged(BY_HAND, ("batch(32)", "batch(32).prefetch(2)"))
    assert found.identical and not found.findings


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("rows", "rows.repeat(), steps_per_epoch=16"),
        pytest.param("rows, steps_per_epoch=8", "rows.prefetch(1), steps_per_epoch=8", marks=long),
    ],
)
def test_an_iterator_that_is_kept_is_read_from_an_epochs_start(judged, old, new):
    text = HEAD + textwrap.dedent("""
        from workbench.runtime.lockstep import schedule
        schedule.SLOW_READING_SECONDS = 60  # so that the last epoch is read under any load
        rows = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(256).batch(16)
        build().fit({}, epochs=6, verbose=0)
    """)
    found = judged(text.format(old), edited=text.format(new))
    assert not found.findings
    last = found.new.loops[0].train[-1]
    assert last.epoch.epoch == 6 and len(set(last.inputs)) == 16 * last.length


@pytest.mark.parametrize(
    "steps", ["", pytest.param("steps_per_epoch=16, validation_steps=16", marks=long)]
)
def test_what_workers_made_for_a_cut_epoch_stays_out_of_the_next(judged, steps):
    text = HEAD + textwrap.dedent(f"""
        maker = tf.keras.preprocessing.image.ImageDataGenerator()
        train, held = (maker.flow(x.reshape(-1, 2, 2, 1), y, 16) for _ in range(2))
        model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        model.fit(train, validation_data=held, epochs=5, verbose=0, {steps})
    """)
    workers = ("model.fit", "train.workers = held.workers = 2\nmodel.fit")
    assert not judged(text, workers).findings


def test_batches_that_are_only_reordered_are_not_shuffled_examples(judged):
    swap = ("shuffle(256).batch(32)", "batch(32).cache().shuffle(8)")
    assert "the same batches" in objections(judged(BY_HAND, swap))


def test_a_small_change_is_held_against_the_jobs_own_noise(judged):
    found = judged(BY_HAND + "    scale[0] = 1.001 if epoch == 2 else 1.0\n", TRACED)
    assert "at step 1 of epoch 4, loss is" in objections(found)


@long
def test_the_last_steps_of_a_counted_loop_are_compared(judged):
    text = BY_HAND[: BY_HAND.index("for epoch")] + textwrap.dedent("""
        batches = iter(rows.repeat())
        for number in range(500):
            scale[0] = 1.0 if number < 400 else 0.5
            step(*next(batches))
    """)
    assert "loss is" in objections(judged(text, TRACED))
    found = judged(text, ("shuffle(256)", "cache().shuffle(256, seed=3)"))
    assert verdict_of(found.findings) == "same", objections(found)


@long
def test_a_run_reaches_its_end_with_a_new_strategy_for_each_fold(judged):
    folds = HEAD + textwrap.dedent("""
        for fold in range(2):
            with tf.distribute.MirroredStrategy().scope():
                build().fit(x, y, epochs=2)
    """)
    found = judged(folds, ("epochs=2", "epochs=2, verbose=0"))
    assert not found.findings and len(found.new.loops) == 2


def test_two_runs_that_fail_alike_are_no_pass(judged):
    text = HEAD + "build().fit(x, y, verbose=0)\nraise ValueError(build())\nprint('done')\n"
    found = judged(text, ("verbose=0", "verbose=2"))
    assert verdict_of(found.findings) == "unchecked" and not objections(found)
    assert "affect the code after it" in objections(judged(text, ("'done'", "build().fit(x, y)")))


@long
def test_later_code_may_count_on_every_epoch(judged):
    text = HEAD + textwrap.dedent("""
        import time

        seen = []
        note = lambda epoch, logs: (seen.append(epoch), time.sleep(0.1))
        build().fit(x, y, epochs=40, callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=note)])
        assert seen == list(range(40))
    """)
    assert not judged(text, ("epochs=40", "epochs=40, verbose=0")).findings


@long
def test_a_forecast_after_training_is_not_taken_for_a_loop_and_cut(judged):
    text = HEAD + textwrap.dedent("""
        import gc

        for fold in range(2):
            model = build()
            model.fit(x, y, verbose=0)
        keras.backend.clear_session()
        forecast, kept = [], [build()]
        kept[0].fit(x, y, verbose=0)
        for step in range(72):
            forecast.append(model.predict_on_batch(x[:1]))
            if step == 20:
                kept.clear()
                gc.collect()
        assert len(forecast) == 72
    """)
    found = judged(text, ("verbose=0", "verbose=2"))
    assert not found.findings and len(found.old.loops) == 3


@long
def test_an_epoch_that_is_too_long_is_tried_on_a_part_of_its_source(judged):
    text = HEAD + textwrap.dedent("""
        import time

        def slowly(row):
            time.sleep(0.004)
            return row

        def load(inputs, labels):
            return tf.ensure_shape(tf.numpy_function(slowly, [inputs], "float32"), [4]), labels

        many = np.random.normal(size=(20_000, 4)).astype("float32")
        rows = tf.data.Dataset.from_tensor_slices((many, many[:, 0] > 0)).map(load)
        rows = rows.shuffle(32).map(lambda a, b: (a + tf.random.normal([4]), b))
        build().fit(rows.batch(32), epochs=2, verbose=0)
    """)
    assert not judged(text, (".map(load)", ".map(load).cache()")).findings
    assert "frozen" in objections(judged(text, ("rows.batch", "rows.cache().batch")))
