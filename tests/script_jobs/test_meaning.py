"""Edits that a careless knob could make. Each must be caught by running the script."""

import textwrap

import pytest

from tests.script_jobs.conftest import HEAD
from workbench.jobs.script.meaning import Leeway, differences
from workbench.outline.script_requests import DryRun, RunDry
from workbench.outline.user_script import UserScript
from workbench.workers.guard_link import GuardLink
from workbench.workers.launcher import shared_launcher
from workbench.workers.worker import Worker

FIT = HEAD + textwrap.dedent("""
    class EachBatch(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            pass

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
    model = build()
    model.fit(rows.shuffle(256).map(noisy).batch(32), epochs=2, validation_data=rows.batch(64),
              class_weight={0: 1, 1: 2}, callbacks=[EachBatch()])
    model.fit(Reshuffled(), epochs=2, shuffle=False)
    model.evaluate(x, y)
""")
BY_HAND = HEAD + textwrap.dedent("""
    model, optimizer = build(), keras.optimizers.SGD()
    losses, scale = [], [1.0]

    def step(inputs, labels):
        with tf.GradientTape() as tape:
            loss = scale[0] * model.loss(labels, model(inputs))
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
        return loss

    rows = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(256).batch(32)
    for epoch in range(2):
        for inputs, labels in rows:
            step(inputs, labels)
""")


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder, runs = tmp_path_factory.mktemp("dry"), {}
    (launcher := shared_launcher()).wait_until_ready(lambda: None)

    def dry_run(text):
        if text not in runs:
            path, worker = str(folder / "train.py"), Worker(launcher, GuardLink(), "")
            script = UserScript(path=path, texts={path: text}, folder=str(folder))
            runs[text] = worker.call(RunDry(script, 8), lambda _: None)
            worker.end()
        return runs[text]

    def compare(text, *swaps):
        edited = text
        for old, new in swaps:
            assert old in edited
            edited = edited.replace(old, new)
        assert dry_run(text).error is None
        return " ".join(each for _, each in differences(dry_run(text), dry_run(edited), Leeway()))

    return compare


def test_a_run_reaches_its_end_with_a_new_strategy_for_each_fold(found):
    folds = HEAD + textwrap.dedent("""
        for fold in range(2):
            with tf.distribute.MirroredStrategy().scope():
                build().fit(x, y, epochs=2)
    """)
    assert not found(folds)


def test_a_failure_that_both_runs_share_is_not_blamed_on_the_edits():
    old, new = (DryRun((), f"ValueError: <Model at {at}>") for at in ("0x7f01", "0x7fe2"))
    assert not list(differences(old, new, Leeway()))
    assert list(differences(old, DryRun((), "KeyError: <Model at 0x7f01>"), Leeway()))


def test_safe_edits_pass(found):
    assert not found(FIT, ("rows.shuffle", "rows.cache().shuffle"), ("(32)", "(32).prefetch(2)"))
    assert not found(BY_HAND, ("def step", "@tf.function\ndef step"))


@pytest.mark.parametrize(
    ("swaps", "expected"),
    [
        (
            [
                ("shuffle(256).map(noisy)", "map(noisy).cache().shuffle(256)"),
                ("np.random.shuffle(self.order)", "pass"),
                ("rows.batch(64)", "rows.take(200).batch(64)"),
                ("model.evaluate(x, y)", "model.evaluate(x[:, :2], y)"),
            ],
            ["augmentation is frozen", "same order", "number 200, and not 256", "it fails"],
        ),
        (
            [("1: 2}", "1: 1}"), ("True))", "True), steps_per_execution=4)")],
            ["labels or their weights differ", "called after 2 of the first batches, and not 8"],
        ),
    ],
)
def test_unsafe_edits_of_fit_are_named(found, swaps, expected):
    text = found(FIT, *swaps)
    assert [each for each in expected if each not in text] == []


def test_a_cache_that_hides_a_callbacks_change_of_the_data_is_named(found):
    text = HEAD + textwrap.dedent("""
        level = [0.0]

        def harder(inputs, labels):
            shifted = tf.numpy_function(lambda a: a + level[0], [inputs], "float32")
            return tf.ensure_shape(shifted, [4]), labels

        def rise(*_):
            level[0] += 1

        rising = keras.callbacks.LambdaCallback(on_epoch_end=rise)
        rows = tf.data.Dataset.from_tensor_slices((x[:32], y[:32])).map(harder)
        build().fit(rows.batch(16), epochs=3, callbacks=[rising])
    """)
    assert "no longer arrive" in found(text, (".map(harder)", ".map(harder).cache()"))
    assert not found(text, (".batch(16)", ".batch(16).prefetch(1)"))


def test_batches_that_are_only_reordered_are_not_shuffled_examples(found):
    swap = ("shuffle(256).batch(32)", "batch(32).cache().shuffle(8)")
    assert "the same batches" in found(BY_HAND, swap)


def test_a_python_value_that_tracing_freezes_shows_in_the_loss(found):
    text = BY_HAND + "        scale[0] *= 0.5\n"
    assert "the loss of the first steps" in found(text, ("def step", "@tf.function\ndef step"))
