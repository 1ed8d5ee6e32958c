"""Real scripts are captured, edited, run, and captured again."""

import itertools
import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.editing import capturing
from workbench.jobs.findings import findings
from workbench.jobs.script.editable import EditableScript
from workbench.outline.hardware import Hardware

HEAD = (
    "import keras\nimport numpy as np\nimport tensorflow as tf\n\nkeras.utils.set_random_seed(0)\n"
)
MODEL = """
model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(2)])
model.compile("sgd", "mse")
"""
ROWS = "rows = tf.data.Dataset.from_tensor_slices((np.ones((16, 3), 'f'), np.ones((16, 2), 'f')))\n"
NUMBERS = itertools.count()
CPU = Hardware(2)


@pytest.fixture(scope="module")
def process():
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, capturing.start) as pool:
        yield pool


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for name, number in itertools.product("ab", range(6)):
        (folder / name).mkdir(exist_ok=True)
        pixels = random.integers(0, 255, (8, 8, 3), "uint8")
        Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return str(folder)


class Script:
    def __init__(self, process, text, hardware=CPU):
        self.process, self.text, self.file = process, text, f"/scripts/{next(NUMBERS)}/train.py"
        self.captured = process.submit(capturing.capture, self.file, text).result()
        self.editable = EditableScript(replace(self.captured, hardware=hardware), {self.file: text})

    def edited(self, **knobs):
        return self.editable.texts(knobs)[self.file]

    def result(self, **knobs):
        text = self.edited(**knobs) if knobs else self.text
        return self.process.submit(capturing.result, f"{self.file}.run", text).result()

    def findings(self):
        lines = self.text.splitlines()
        return [(lines[site.line - 1].strip(), text) for site, text in findings(self.editable.job)]


@pytest.fixture
def script(process):
    return lambda text: Script(process, text)


def code_of(text):
    return [line for line in text.splitlines() if line.strip()]


def test_a_shuffle_moves_behind_the_cache_in_a_shared_function(script, photos):
    path = Path(__file__).parents[2] / "benchmarks" / "scripts" / "tfdata_decode.py"
    text = path.read_text().replace("sys.argv[1]", repr(photos)).replace("jpg", "png")
    written = script(text.replace("120", "4"))
    assert [(s.kind, s.random) for s in written.captured.train.stages[1:]] == [
        ("shuffle", True), ("map", False), ("map", True), ("batch", False),
    ]  # fmt: skip
    assert (
        "    ds = ds.map(load).cache()\n"
        "    if training:\n"
        "        ds = ds.shuffle(len(files))\n"
        "        ds = ds.map(augment)\n"
    ) in written.edited(cache=True)
    knobs = {"prefetch": "auto", "num_parallel_calls": "auto", "amp": "bfloat16", "xla": True}
    knobs |= {"steps_per_execution": 4, "fused_batch_norm": True, "onednn": False}
    patched = script(written.edited(**knobs))
    assert patched.editable.as_written() == written.editable.as_written() | knobs
    assert code_of(patched.edited(**written.editable.as_written())) == code_of(written.text)


def test_a_cached_loader_keeps_its_examples_its_names_and_its_shuffling(script, photos):
    written = script(
        f"{HEAD}data = keras.utils.image_dataset_from_directory({photos!r}, image_size=(4, 4), "
        f"batch_size=5, label_mode='categorical')\n"
        f"scaled = data.map(lambda x, y: (tf.sqrt(x), y)){MODEL}"
        "model.fit(scaled, verbose=0)\n"
        "epochs = [[float(x.sum()) for b, _ in scaled for x in b.numpy()] for _ in range(2)]\n"
        "result = data.class_names, len(scaled), epochs\n"
    )
    names, batches, (first, second) = written.result(cache=True)
    assert (names, batches) == (["a", "b"], 3)
    assert first != second
    assert sorted(first) == sorted(second) == sorted(written.result()[2][0])
    patched = script(written.edited(cache=True))
    assert patched.editable.as_written()["cache"] is True
    assert patched.findings() == []
    assert code_of(patched.edited(cache=False)) == code_of(written.text)


FILES = (
    "import glob, os\n"
    + HEAD
    + """os.chdir({folder!r})
paths = sorted(glob.glob({photos!r} + "/*/*"))
def read(name, size=4):
    return tf.image.resize(tf.io.decode_png(tf.io.read_file(name), 3), (size, size))
def load(path):
    return read(path), [float(tf.strings.length(path) > 0), 1.0]
data = {source}.batch(5)"""
    + MODEL
    + """model.fit(data, epochs=2, verbose=0)
epochs = [[float(x.sum()) for b, _ in data for x in b.numpy()] for _ in range(2)]
result = int(data.cardinality()), epochs, read(paths[0]).shape.as_list()
"""
)
SOURCES = [
    "tf.data.Dataset.list_files(paths).map(load)",
    "tf.data.Dataset.from_tensor_slices((paths, np.ones((12, 2)))).shuffle(12)"
    ".map(lambda path, label: (read(path), label))",
]


@pytest.mark.parametrize("source", SOURCES)
def test_records_hold_the_same_examples_and_follow_the_files(script, photos, tmp_path, source):
    photos = shutil.copytree(photos, str(tmp_path / "photos"))
    written = script(FILES.format(folder=str(tmp_path), photos=photos, source=source))
    batches, (first, second), shape = written.result(tfrecords=True)
    assert (batches, shape) == (3, [4, 4, 3]) and first != second
    assert sorted(first) == sorted(second) == sorted(written.result()[1][0])
    patched = script(written.edited(tfrecords=True))
    assert len(list(tmp_path.glob("records/*"))) == 1
    assert patched.editable.as_written() == written.editable.as_written() | {"tfrecords": True}
    assert code_of(patched.edited(tfrecords=False)) == code_of(written.text)
    Image.new("RGB", (3, 3)).save(f"{photos}/a/0.png")
    assert 0 in patched.result(cache=True)[1][1]


def test_records_are_advice_where_the_path_is_worked_out_first(script, photos, tmp_path):
    text = FILES.format(folder=str(tmp_path), photos=photos, source=SOURCES[0])
    written = script(text.replace("(path):\n", "(path):\n    path = tf.strings.strip(path)\n"))
    assert "calls tf.io.read_file on its first" in written.editable.unavailable("tfrecords")


@pytest.mark.parametrize(
    "source",
    [
        SOURCES[1],
        "keras.utils.image_dataset_from_directory(os.path.dirname(os.path.dirname(paths[0])), "
        "image_size=(4, 4), batch_size=1, label_mode='categorical').unbatch()",
    ],
)
def test_a_cache_moves_between_disk_and_memory(script, photos, tmp_path, source):
    written = script(FILES.format(folder=str(tmp_path), photos=photos, source=source))
    _, (first, second), _ = written.result(cache="disk")
    assert first != second and sorted(first) == sorted(second)
    assert list(tmp_path.glob("cache-*/examples.index"))
    on_disk, in_memory = script(written.edited(cache="disk")), script(written.edited(cache=True))
    assert on_disk.editable.as_written()["cache"] == "disk"
    without = code_of(on_disk.edited(cache=False))  # a shuffle that was moved stays where it is
    assert without == code_of(in_memory.edited(cache=False))
    assert len(without) == len(code_of(written.text))
    assert code_of(on_disk.edited(cache=True)) == code_of(in_memory.text)
    assert script(in_memory.edited(cache="disk")).editable.as_written()["cache"] == "disk"


def test_cached_images_are_augmented_as_before(script, photos):
    written = script(
        f"{HEAD}maker = tf.keras.preprocessing.image.ImageDataGenerator(rotation_range=30, "
        f"rescale=1 / 255)\ndata = maker.flow_from_directory({photos!r}, (4, 4), batch_size=5, "
        f"seed=1){MODEL}model.fit(data, epochs=2, shuffle=False, verbose=0)\n"
        "np.random.seed(0)\ndata.total_batches_seen, data.index_array = 0, None\n"
        "result = data[0], data[0]\n"
    )
    (first, second), (cached_first, cached_second) = written.result(), written.result(cache=True)
    np.testing.assert_array_equal(first[0], cached_first[0])
    np.testing.assert_array_equal(second[1], cached_second[1])
    assert not np.array_equal(cached_first[0], cached_second[0])
    patched = script(written.edited(cache=True))
    assert code_of(patched.edited(cache=False)) == code_of(written.text)


SEQUENCE = (
    HEAD
    + """reads, RNG = [], np.random.default_rng()
class Rows(keras.utils.Sequence):
    def __init__(self, size):
        self.order, self.epoch = np.arange(8.0), 0
    def __len__(self):
        return 2
    def __getitem__(self, index):
        reads.append(index)
        x = self.order[4 * index:4 * index + 4, None] * {factor}
        return x, np.ones((4, 2))
    def on_epoch_end(self):
        {ending}
"""
    + MODEL
    + "model.fit(Rows(4), epochs=4, verbose=0)\nresult = reads\n"
)


def test_a_sequence_that_repeats_is_read_once(script):
    written = script(SEQUENCE.format(factor="1", ending="pass"))
    assert sorted(written.result(cache=True)) == [0, 1]
    patched = script(written.edited(cache=True))
    assert code_of(patched.edited(cache=False)) == code_of(written.text)


@pytest.mark.parametrize(
    ("factor", "ending"),
    [
        ("(1 + (np.random.rand() < 1e-9))", "pass"),
        ("(1 + (RNG.random() < 1e-9))", "pass"),
        ("1", "np.random.shuffle(self.order)"),
        ("(1 + (self.epoch > 5))", "self.epoch += 1"),
    ],
)
def test_a_sequence_that_may_change_is_not_cached(script, factor, ending):
    written = script(SEQUENCE.format(factor=factor, ending=ending))
    assert "may differ from epoch to epoch" in written.editable.unavailable("cache")


@pytest.mark.parametrize(
    "knobs",
    [
        {"data_threads": 1, "deterministic": False},
        {"data_defaults": False, "data_fusion": True},
        {"prefetch": "auto", "onednn": False},
    ],
)
def test_turning_knobs_off_leaves_no_dead_lines(script, knobs):
    written = script(f"{HEAD}{ROWS}rows = rows.map(lambda *x: x).batch(8){MODEL}model.fit(rows)\n")
    patched = script(written.edited(**knobs))
    assert patched.edited(**written.editable.as_written()) == written.text


def test_a_generator_is_not_used_up(script):
    text = f"{HEAD}def rows():\n    raise SystemError\n    yield{MODEL}model.fit(rows())\n"
    assert [stage.kind for stage in script(text).captured.train.stages] == ["generator"]


def test_mistakes_are_found_with_their_lines(script):
    written = script(
        f"{HEAD}{ROWS}def scale(x, y):\n    return x * np.random.rand(), y\n"
        "rows = rows.map(scale).map(lambda x, y: (x + tf.random.normal([3]), y))\n"
        "rows = rows.shuffle(16).cache().batch(4)\n"
        "model = keras.Sequential([\n    keras.layers.LSTM(2, recurrent_dropout=0.1),\n])\n"
        "model.compile('sgd', 'mse')\nmodel.fit(rows)\n"
    )
    expected = [
        ("cache()", "freezes the random results"),
        ("cache()", "freezes the shuffled order"),
        ("np.random.rand", "drawn once"),
        ("LSTM", "recurrent_dropout=0.1"),
    ]
    for code, words in expected:
        assert any(code in line and words in text for line, text in written.findings()), words


def test_python_in_a_map_is_run_to_tell_whether_it_is_random(script):
    written = script(
        f"{HEAD}{ROWS}rng = np.random.default_rng(0)\n"
        "def through(f):\n    return lambda x, y: (tf.numpy_function(f, [x], 'float32'), y)\n"
        "rows = rows.map(through(lambda x: x + 1))\n"
        "rows = rows.map(through(lambda x: x + rng.random(dtype='f'))).batch(4)"
        f"{MODEL}model.fit(rows)\n"
    )
    assert [s.random for s in written.captured.train.stages if s.kind == "map"] == [False, True]
    assert "x + 1)).cache()\n" in written.edited(cache=True)


def test_a_cache_that_would_not_fit_is_refused_with_its_size(script):
    written = script(
        f"{HEAD}rows = tf.data.Dataset.range(10**7).map(lambda n: (tf.ones([250_000]), [1.0]))"
        f"{MODEL}model.fit(rows.batch(2))\n"
    )
    assert "would hold 10 TB" in written.editable.unavailable("cache")


def test_steps_per_execution_leaves_batch_callbacks_alone(script):
    start = f"{HEAD}{ROWS}{MODEL}"
    callback = "keras.callbacks.LambdaCallback(on_train_batch_end=print)"
    watched = script(f"{start}model.fit(rows.batch(4), callbacks=[{callback}])\n")
    assert "acts on each batch" in watched.editable.unavailable("steps_per_execution")


LOOP = (
    HEAD
    + ROWS
    + """data = rows.map(lambda x, y: (x * 2, y)).batch(4)
held_out = rows.batch(8)
model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
optimizer = keras.optimizers.SGD(0.01)
result = []
for epoch in range(2):
    for step, (x, y) in enumerate(data):
        with tf.GradientTape() as tape:
            # The forward pass.
            loss = tf.reduce_mean((model(x) - y) ** 2) * {factor}
        grads = tape.gradient(loss, model.trainable_weights)
        optimizer.apply(grads, model.trainable_weights)
        result.append(float(loss.numpy()))
    for x, y in held_out:
        model(x)
"""
)


def test_an_inline_step_is_lifted_and_trains_the_same(script):
    written = script(LOOP.format(factor="1"))
    assert (written.captured.train.batch_size, written.captured.validation.batch_size) == (4, 8)
    assert ".numpy() or float() in each step" in written.findings()[0][1]
    text = written.edited(tf_function=True, cache=True)
    assert "@tf.function\ndef train_step(x, y):\n" in text
    assert "        loss = train_step(x, y)\n" in text
    assert "# The forward pass." in text
    assert written.result(tf_function=True, cache=True) == pytest.approx(written.result())
    patched = script(text)
    assert patched.editable.as_written()["tf_function"] is True
    assert "@tf.function(jit_compile=True)\n" in patched.edited(xla=True)


def test_float16_scales_the_loss_of_a_hand_written_step(script):
    written = script(LOOP.format(factor="1e-3"))
    text = written.edited(amp="float16", tf_function=True)
    assert "LossScaleOptimizer(keras.optimizers.SGD(0.01))" in text
    assert written.result(amp="float16") == pytest.approx(written.result(), rel=0.01)
    patched = script(written.edited(amp="float16"))
    assert patched.edited(amp=False) == written.text


@pytest.mark.parametrize(
    ("factor", "why"),
    [
        ("np.random.rand()", "only once"),
        ("x.numpy().max()", ".numpy"),
        ("(epoch + 1)", "epoch changes"),
    ],
)
def test_a_step_that_would_act_otherwise_is_refused_with_its_line(script, factor, why):
    written = script(LOOP.format(factor=factor))
    line = next(n for n, text in enumerate(written.text.splitlines(), 1) if factor in text)
    reason = written.editable.unavailable("tf_function")
    assert reason.startswith(f"train.py:{line}: ")
    assert why in reason


def test_a_function_that_gives_gradients_is_lifted_with_the_update(script):
    written = script(
        f"{HEAD}{ROWS}model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])\n"
        "optimizer, result = keras.optimizers.Adam(), []\n"
        "def grad(model, x, y):\n"
        "  with tf.GradientTape() as tape:\n"
        "    loss = tf.reduce_mean((model(x) - y) ** 2)\n"
        "  return loss, tape.gradient(loss, model.trainable_variables)\n"
        "for epoch in range(2):\n"
        "  for x, y in rows.batch(4):\n"
        "    loss, grads = grad(model, x, y)\n"
        "    optimizer.apply_gradients(zip(grads, model.trainable_variables))\n"
        "    result.append(float(loss))\n"
    )
    assert "def train_step(x, y):\n  loss, grads = grad(" in written.edited(tf_function=True)
    assert written.result(tf_function=True) == pytest.approx(written.result())


def test_zipped_records_and_subclassed_models_take_every_edit(script, tmp_path):
    written = script(
        f"{HEAD}path = {str(tmp_path / 'rows.tfrecord')!r}\n"
        "with tf.io.TFRecordWriter(path) as writer:\n"
        "    for n in range(8):\n"
        "        writer.write(np.full(3, n, 'f').tobytes())\n"
        "class Net(keras.Model):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.last = keras.layers.Dense(1)\n"
        "    def call(self, x):\n"
        "        return self.last(x)\n"
        "def make(size=4, **options):\n"
        "    x = tf.data.TFRecordDataset([path]).map(\n"
        "        lambda raw: tf.reshape(tf.io.decode_raw(raw, 'float32'), [3]))\n"
        "    y = tf.data.Dataset.range(8).map(lambda n: [tf.cast(n, 'float32')])\n"
        "    model = Net()\n"
        "    model.compile('sgd', **options)\n"
        "    return model, tf.data.Dataset.zip((x, y)).shuffle(8).batch(size)\n"
        "model, data = make(loss='mse')\n"
        "result = model.fit(data, epochs=2, verbose=0).history['loss']\n"
    )
    knobs = {"cache": True, "num_parallel_calls": "auto", "amp": "bfloat16", "batch_size": 8}
    knobs |= {"learning_rate": 0.001, "data_threads": 1}
    text = written.edited(**knobs)
    assert "def make(size=8," in text
    assert ".zip((x, y)).cache().shuffle(8)" in text
    assert script(text).editable.as_written() == written.editable.as_written() | knobs
    first, second = written.result(**knobs)
    assert second < first


def test_a_loaded_model_stays_compiled_and_takes_mixed_precision(script, tmp_path):
    written = script(
        f"{HEAD}{ROWS}{MODEL}model.build((None, 3))\npath = {str(tmp_path / 'old.keras')!r}\n"
        "model.save(path)\nmodel = keras.models.load_model(path)\n"
        "model.fit(rows.batch(4), verbose=0)\nresult = model.layers[0].compute_dtype\n"
    )
    assert written.captured.model.learning_rate == 0.01
    assert written.result(amp="bfloat16") == "bfloat16"
    assert "Compile the model in your script" in written.editable.unavailable("xla")
