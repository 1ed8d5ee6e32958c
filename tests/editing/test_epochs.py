"""The knobs for whole epochs: each edit is run, and must train the same model."""

import numpy as np
import pytest

from tests.editing import test_captured_scripts as captured
from workbench.knobs.proposal import Findings
from workbench.outline.parts import EPOCH_START, STEPS, VALIDATION

HEAD, process, script = captured.HEAD, captured.process, captured.script
DATA = """
x, y = np.random.rand(22, 3).astype("f"), np.random.rand(22, 2).astype("f")
rows = tf.data.Dataset.from_tensor_slices((x, y))
"""
MODEL = """
model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(2)])
model.compile("sgd", "mse", metrics=["mae"])
"""
RESULT = """
result = [*model.get_weights(), history.history["loss"], history.history.get("val_loss", 0)]
"""
WIDEN = "def widen(x, y):\n    return tf.concat([x, 2 * x, x * x, x + 1], axis=-1), y\n"
SEQUENCE = """
class Rows(keras.utils.Sequence):
    def __init__(self):
        self.order, self.buffer, self.seen = np.arange(20), np.zeros((4, 3), "f"), {}

    def __len__(self):
        return 5

    def __getitem__(self, index):
        return self.read(self.order[4 * index : 4 * index + 4])

    def read(self, rows):
        BODY
        return x[rows], y[rows]

    def on_epoch_end(self):
        self.order = np.roll(self.order, 3)
"""


def job(code, fit, model=MODEL):
    return f"{HEAD}{DATA}{code}\n{model}history = model.fit({fit}, verbose=0){RESULT}"


def assert_same_model(found, **knobs):
    for old, new in zip(found.result(), found.result(**knobs), strict=True):
        np.testing.assert_allclose(new, old, rtol=1e-5)


def proposed(found, **findings):
    editable = found.editable
    told = Findings(config=editable.as_written(), **findings)
    moves = editable.checklist.propose(editable.outline({}), told)
    return {name: value for move in moves if move.reason for name, value in move.knobs.items()}


def test_arrays_validate_in_larger_batches(script):
    found = script(job("", "x, y, batch_size=2, epochs=2, validation_split=0.5"))
    assert "validation_batch_size=8)" in found.edited(validation_batch_size=8)
    assert_same_model(found, validation_batch_size=8)
    timing = {"steps": 6, "step_seconds": 0.002}
    slow = proposed(found, epoch_shares={STEPS: 0.6, VALIDATION: 0.4}, **timing)
    assert slow["validation_batch_size"] == 16
    quick = proposed(found, epoch_shares={STEPS: 0.99, VALIDATION: 0.01}, **timing)
    assert "validation_batch_size" not in quick


@pytest.mark.parametrize(
    ("compiled", "culprit"),
    [
        ('"mse", metrics=[lambda a, b: keras.ops.max(a - b)]', "lambda"),
        ('keras.losses.MeanSquaredError("sum")', "mean_squared_error"),
        ('"dice"', "dice"),
    ],
)
def test_validation_keeps_its_batches_where_results_depend_on_them(script, compiled, culprit):
    model = MODEL.replace('"mse", metrics=["mae"]', compiled)
    found = script(job("", "x, y, validation_split=0.5", model))
    assert culprit in found.editable.unavailable("validation_batch_size")


def test_epochs_run_on_with_their_short_last_batch(script):
    fit = "rows.batch(4), validation_data=held_out, epochs=3"
    found = script(job("held_out = rows.batch(4)", fit))
    knobs = {"continuous_epochs": True, "validation_batch_size": 16, "prefetch": "auto"}
    text = found.edited(**knobs)
    assert "train_data = rows.batch(4).prefetch(tf.data.AUTOTUNE)\n" in text
    assert "fit(train_data.repeat(), validation_data=held_out.rebatch(16)," in text
    assert "steps_per_epoch=len(train_data)" in text
    assert_same_model(found, **knobs, steps_per_execution=4)
    assert proposed(found, epoch_shares={STEPS: 0.6, EPOCH_START: 0.4})["continuous_epochs"]

    again = script(text)
    assert "fit(train_data, validation_data" in again.edited(continuous_epochs=False)
    assert_same_model(again, continuous_epochs=False)
    assert "held_out.rebatch(8)," in again.edited(validation_batch_size=8)


def test_a_pipeline_that_follows_a_variable_does_not_run_ahead(script):
    code = "scale = tf.Variable(1.0)\nrows = rows.map(lambda x, y: (x * scale, y))"
    found = script(job(code, "rows.batch(4), epochs=3"))
    assert "between epochs" in found.editable.unavailable("continuous_epochs")


@pytest.mark.parametrize("callback", ["EarlyStopping('loss')", "LambdaCallback(print)"])
def test_nor_does_python_that_the_users_callback_could_change(script, callback):
    same = "tf.ensure_shape(tf.numpy_function(np.copy, [x], x.dtype), [3])"
    code = f"rows = rows.map(lambda x, y: ({same}, y))"
    found = script(job(code, f"rows.batch(4), epochs=3, callbacks=[keras.callbacks.{callback}]"))
    assert bool(found.editable.unavailable("continuous_epochs")) == ("Lambda" in callback)


def test_a_sequence_gets_threads_and_still_sees_its_epochs_end(script):
    code = SEQUENCE.replace("BODY", "self.seen[rows[0]] = True") + "train = Rows()"
    found = script(job(code, "train, validation_data=Rows(), epochs=3, shuffle=False"))
    text = found.edited(generator_workers=2)
    assert "\nval_data = Rows()\ntrain.workers = val_data.workers = 2\nhistory" in text
    assert_same_model(found, generator_workers=2)
    assert proposed(found)["generator_workers"] == 2
    again = script(text)
    assert again.editable.as_written()["generator_workers"] == 2
    assert again.edited(generator_workers=3) == text.replace("workers = 2", "workers = 3")


@pytest.mark.parametrize(
    ("body", "shared"),
    [
        ("self.buffer[:] = x[rows]", "self.buffer"),
        ("self.last = rows", "self.last"),
        ("np.random.seed(rows[0])", "the seed"),
    ],
)
def test_a_sequence_with_shared_state_gets_no_threads(script, body, shared):
    found = script(job(SEQUENCE.replace("BODY", body), "Rows()"))
    line = found.text.splitlines().index(f"        {body}") + 1
    reason = found.editable.unavailable("generator_workers")
    assert reason.startswith(f"train.py:{line}: Threads would share {shared}")


@pytest.mark.parametrize(
    ("knob", "before", "after"),
    [
        (
            "shuffle_first",
            "ds = rows.map(widen).shuffle(9, seed=1).batch(4)",
            "ds = rows.shuffle(9, seed=1).map(widen).batch(4)",
        ),
        (
            "shuffle_first",
            "ds = rows.map(widen)\nds = ds.shuffle(9, seed=1)\nds = ds.batch(4)",
            "ds = rows.shuffle(9, seed=1).map(widen)\nds = ds.batch(4)",
        ),
        (
            "shuffle_first",
            "mix = 1\nds = rows.map(widen)\nif mix:\n    ds = ds.shuffle(9, 1)\nds = ds.batch(4)",
            "ds = rows\nif mix:\n    ds = ds.shuffle(9, 1)\nds = ds.map(widen)\nds = ds.batch(4)",
        ),
        (
            "vectorize_map",
            "ds = (\n    rows\n    .map(widen)\n    .shuffle(9, seed=1)\n    .batch(4)\n)",
            "ds = (\n    rows\n    .shuffle(9, seed=1)\n    .batch(4)\n    .map(widen)\n)",
        ),
    ],
)
def test_a_stage_moves_ahead_of_a_map(script, knob, before, after):
    found = script(job(WIDEN + before, "ds, epochs=2"))
    assert after in found.edited(**{knob: True})
    assert_same_model(found, **{knob: True})
    assert proposed(found, epoch_shares={STEPS: 0.6, EPOCH_START: 0.4})[knob]


def test_a_moved_batch_takes_other_edits_along(script):
    code = WIDEN + "def make():\n    ds = rows.map(widen)\n    return ds.batch(4)\n"
    found = script(job(code, "make(), validation_data=make(), epochs=2"))
    knobs = {"vectorize_map": True, "num_parallel_calls": 2, "prefetch": 1}
    text = found.edited(**knobs, batch_size=8, continuous_epochs=True)
    assert "rows.batch(8).map(widen, num_parallel_calls=2)" in text
    assert_same_model(found, **knobs, continuous_epochs=True)


def test_a_dataset_that_is_used_elsewhere_is_not_batched_for_all(script):
    code = WIDEN + "wide = rows.map(widen)\nds = wide.batch(4)\nfirst = next(iter(wide))"
    reason = script(job(code, "ds")).editable.unavailable("vectorize_map")
    assert "Move this .batch() ahead of widen" in reason


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        ("x / tf.reduce_max(x)", "other results"),
        ("tf.sign(x) / tf.reduce_sum(tf.sign(x))", "other results"),
        ("x[::-1]", "other results"),
        ("tf.reshape(x, [3, 1])", "fails on batches"),
        ("x * tf.random.uniform([])", "the same random values"),
    ],
)
def test_a_map_that_differs_on_batches_stays(script, function, reason):
    found = script(job(f"ds = rows.map(lambda x, y: ({function}, y)).batch(4)", "ds"))
    assert reason in found.editable.unavailable("vectorize_map")


def test_lines_of_text_are_parsed_in_batches(script):
    code = """
def parse(line):
    *columns, label = tf.io.decode_csv(line, [0.0] * 4)
    return tf.stack(columns, axis=-1), tf.stack([label, label], axis=-1)

lines = tf.data.Dataset.from_tensor_slices([f"{n},1,2,{n % 2}" for n in np.arange(10) / 9])
"""
    found = script(job(code, "lines.map(parse).batch(4), epochs=2"))
    assert "lines.batch(4).map(parse), epochs" in found.edited(vectorize_map=True)
    assert_same_model(found, vectorize_map=True)


PREPARE = """
def prepare(line, label):
    columns = tf.io.decode_csv(line, [0.0] * 3)
    row = tf.stack(columns)

    # Noise
    row += tf.random.normal([3])
    return row, label

lines = tf.data.Dataset.from_tensor_slices(([f"{n},1,2" for n in range(22)], y))
ds = lines.shuffle(22).map(prepare, num_parallel_calls=2).batch(4)
"""
HALVES = """
    row = tf.stack(columns)
    return row, label


def augment(row, label):
    # Noise
"""


def test_a_function_that_decodes_and_augments_is_split_around_the_cache(script):
    rows = (
        "result = [sorted(ds.unbatch().map(lambda x, y: x[0]).as_numpy_iterator()) for _ in 'ab']"
    )
    found = script(f"{job(PREPARE, 'ds, epochs=2')}{rows}\n")
    text = found.edited(cache=True)
    assert HALVES in text
    assert "=2).cache().shuffle(22).map(augment, num_parallel_calls=2).batch(4)" in text, text
    first, second = found.result(cache=True)
    assert len(first) == len(second) == 22 and first != second
    assert script(text).editable.as_written()["cache"] is True


@pytest.mark.parametrize(
    ("more", "fit"), [("test = lines.map(prepare)", "ds"), ("", "ds, validation_data=ds")]
)
def test_a_function_that_others_use_is_not_split_but_its_line_is_named(script, more, fit):
    found = script(job(PREPARE + more, fit))
    line = found.text.splitlines().index("    row += tf.random.normal([3])") + 1
    reason = found.editable.unavailable("cache")
    assert reason.startswith(f"train.py:{line}: prepare decodes") and "row, label" in reason
