"""Scripts on which a knob's usual edit would change what is learnt, or not fit in memory."""

import dataclasses

import pytest

from tests.editing.test_captured_scripts import HEAD, MODEL, ROWS, process, script  # noqa: F401
from workbench.errors import WorkbenchError
from workbench.jobs.script.editable import EditableScript

# ruff: noqa: F811

LOOP = """
model, optimizer = keras.Sequential([keras.layers.Dense(2)]), keras.optimizers.SGD()
model.build((None, 3))
beta, settings = 1.0, type("Settings", (), {{"gamma": 1.0}})()

def loss_of(x, y):
    return beta * settings.gamma * tf.reduce_mean((model(x) - y) ** 2)

def step(x, y):
    with tf.GradientTape() as tape:
        loss = loss_of(x, y)
    optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)

for epoch in range(2):
    {change}
    for x, y in rows.batch(8):
        step(x, y)
"""


def with_memory(written, free):
    captured = dataclasses.replace(written.captured, free_memory=free)
    return EditableScript(captured, {written.file: written.text})


@pytest.mark.parametrize(
    ("code", "shared"),
    [
        (
            "flips = [keras.layers.RandomFlip(seed=42) for _ in 'ab']\n"
            "def pair(x):\n    return flips[0](x), flips[1](x)",
            "random streams",
        ),
        (
            "def pair(x):\n    return [tf.image.random_flip_left_right(x, seed=1) for _ in 'ab']",
            "random streams",
        ),
        (
            "buffer = np.zeros((2, 2, 1), 'f')\n"
            "def read(x):\n    buffer[:] = x\n    return buffer.copy()\n"
            "def pair(x):\n"
            "    return tf.ensure_shape(tf.numpy_function(read, [x], 'float32'), x.shape), x",
            "buffer",
        ),
    ],
    ids=["layers", "operations", "python"],
)
def test_a_map_whose_calls_must_take_turns_stays_serial(script, code, shared):
    text = (
        f"{HEAD}{code}\npictures = tf.data.Dataset.from_tensor_slices(np.ones((8, 2, 2, 1), 'f'))\n"
        "model = keras.Sequential([keras.layers.Dense(1)])\nmodel.compile('sgd', 'mse')\n"
        "model.fit(pictures.map(pair).batch(4))\n"
    )
    assert f"would share {shared}" in script(text).editable.unavailable("num_parallel_calls")
    edited = script(text.replace(".map(", ".map(lambda x: x).map(")).edited(num_parallel_calls=2)
    assert ".map(lambda x: x, num_parallel_calls=2).map(pair)" in edited


def test_a_cache_keeps_the_split_that_a_fixed_shuffle_makes(script):
    written = script(
        f"{HEAD}rows = tf.data.Dataset.range(20).shuffle(20, 1, reshuffle_each_iteration=False)\n"
        "rows = rows.map(lambda n: ([tf.cast(n, 'float32')], [0.0, 0.0]))\n"
        f"held_out, train = rows.take(5).batch(5), rows.skip(5).batch(5){MODEL}"
        "model.fit(train, validation_data=held_out, verbose=0)\n"
        "result = [sorted(int(x[0]) for x, _ in each.unbatch()) for each in (train, held_out)]\n"
    )
    assert ".cache()" in written.edited(cache=True)
    assert written.result(cache=True) == written.result()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("beta = epoch / 10", "beta"),
        ("settings.gamma = epoch / 10", "settings.gamma"),
        ("model.layers[0].trainable = epoch >= 0", "trainable"),
        ("optimizer.learning_rate = 0.1 / (1 + epoch)", None),
    ],
)
def test_a_step_is_not_traced_while_the_epochs_change_what_it_reads(script, change, named):
    reason = script(HEAD + ROWS + LOOP.format(change=change)).editable.unavailable("tf_function")
    assert (f"{named}. Keep the value in a tf.Variable" in reason) if named else reason is None


def test_float16_needs_a_call_of_compile(script, tmp_path):
    file = str(tmp_path / "model.keras")
    script(
        f"{HEAD}{ROWS}{MODEL}model.build((None, 3))\nmodel.save({file!r})\nmodel.fit(rows.batch(2))"
    )
    written = script(
        f"{HEAD}{ROWS}model = keras.saving.load_model({file!r})\nmodel.fit(rows.batch(2))"
    )
    with pytest.raises(WorkbenchError, match="loss scaling"):
        written.edited(amp="float16")


def test_a_cache_and_its_shuffle_are_sized_by_the_records_and_not_the_files(script, tmp_path):
    written = script(
        f"{HEAD}with tf.io.TFRecordWriter({str(tmp_path / 'a.tfrecord')!r}) as file:\n"
        "    [file.write(bytes(1000)) for _ in range(500)]\n"
        f"files = tf.data.Dataset.list_files({str(tmp_path / '*.tfrecord')!r}, shuffle=False)\n"
        "records = files.interleave(tf.data.TFRecordDataset).shuffle(400)\n"
        "rows = records.map(lambda r: (tf.ones(2500), tf.ones(2)))"  # 10 kB each
        f"{MODEL}model.fit(rows.batch(2))\n"
    )
    with pytest.raises(WorkbenchError, match=r"cache would hold 5\.\d MB"):
        with_memory(written, 9_000_000).texts({"cache": True})
    assert with_memory(written, 9_000_000).texts({"cache": "disk"})
    with pytest.raises(WorkbenchError, match=r"shuffle would hold 4\.0 MB"):
        with_memory(written, 4_000_000).texts({"cache": "disk"})
    assert with_memory(written, 40_000_000).texts({"cache": True})


def test_costly_parts_are_named_with_their_lines(script):
    written = script(
        f"{HEAD}{ROWS}base = keras.Sequential([keras.Input((3,)), keras.layers.Dense(64)])\n"
        "base.trainable = False\n"
        "model = keras.Sequential([base, keras.layers.Dense(2)])\nmodel.compile('sgd', 'mse')\n"
        "def same(x):\n    return tf.ensure_shape(tf.numpy_function(np.copy, [x], x.dtype), [3])\n"
        "model.fit(rows.map(lambda x, y: (same(x), y)).batch(2))\n"
    )
    found = " ".join(f"{line[:9]}: {text}" for line, text in written.findings())
    assert "model.fit: This map runs Python" in found and "base = ke: This base is frozen" in found


@pytest.mark.parametrize(
    ("guard", "named"), [("", True), ("if x is not None:\n            ", False)]
)
def test_only_a_value_that_is_read_in_each_step_is_named(script, guard, named):
    text = HEAD + ROWS + LOOP.format(change="pass") + f"        {guard}float(loss_of(x, y))\n"
    assert any("float()" in finding for _, finding in script(text).findings()) is named


@pytest.mark.parametrize(
    ("making", "copied"),
    [
        ("mixed = rows.shuffle(len(files))", ".shuffle(len(files))"),
        (
            "def mix(files):\n    return rows.shuffle(len(files))\nmixed = mix(files)",
            ".apply(lambda data: data.shuffle(data.cardinality()))",
        ),
    ],
)
def test_a_shuffle_that_is_copied_still_follows_the_data(script, making, copied):
    written = script(
        f"{HEAD}files = [[float(n)] for n in range(12)]\n"
        f"rows = tf.data.Dataset.from_tensor_slices(files)\n{making}\nprint(mixed)\n"
        f"data = mixed.map(lambda x: (x, [0.0, 0.0])).batch(12){MODEL}model.fit(data)\n"
        "result = [next(iter(data))[0].numpy().ravel().tolist() for _ in 'ab']\n"
    )
    assert f".cache(){copied}.batch(12)" in written.edited(cache=True)
    first, second = written.result(cache=True)
    assert first != second and sorted(first) == sorted(second) == [*range(12)]


def test_a_learning_rate_changes_for_its_own_phase_only(script):
    written = script(
        f"{HEAD}{ROWS}{MODEL}FIRST = 0.5\ndef prepare(rate):\n"
        "    model.compile(keras.optimizers.SGD(rate), 'mse')\n"
        "prepare(FIRST)\nmodel.fit(rows.batch(4))\nprepare(0.001)\n"
    )
    assert written.edited(learning_rate=0.25) == written.text.replace("= 0.5", "= 0.25")


def test_a_learning_rate_that_is_replaced_later_is_not_edited(script):
    written = script(
        f"{HEAD}{ROWS}{MODEL}model.compile(keras.optimizers.SGD(0.5), 'mse')\n"
        "model.optimizer.learning_rate.assign(0.1)\nmodel.fit(rows.batch(4))\n"
    )
    assert "replaced before training" in written.editable.unavailable("learning_rate")


def test_steps_that_count_the_examples_do_not_follow_the_batch_size(script):
    fit = "model.fit(rows.batch(1).repeat(), steps_per_epoch=len(rows))"
    assert "together" in script(f"{HEAD}{ROWS}{MODEL}{fit}").editable.unavailable("batch_size")
