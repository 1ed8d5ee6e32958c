"""Every knob is applied to a spread of scripts, and the edited text is captured and read again."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from tests.editing import capturing
from tests.editing.test_captured_scripts import CPU, HEAD, Script, photos, process  # noqa: F401
from workbench.knobs.checklist import BUILT_IN
from workbench.knobs.values import alternatives
from workbench.outline.hardware import Hardware
from workbench.outline.job import JobFacts

# ruff: noqa: F811

GPU = Hardware(2, gpu="A100", gpu_capability=(8, 0))
DATA = "L = keras.layers\nx, y = np.ones((12, 4, 4, 3), 'f'), np.ones((12, 2), 'f')\n"
DENSE = "model = keras.Sequential([L.Flatten(), L.Dense(2)])\nmodel.compile('adam', 'mse')\n"
SCRIPTS = {
    "arrays": f"""{HEAD}{DATA}SIZE, RATE = 6, 0.001
model = keras.Sequential([keras.Input((4, 4, 3)), L.Reshape((4, 12)), L.SimpleRNN(2)])
model.compile(keras.optimizers.Adam(RATE), "mse")
model.fit(x, y, batch_size=SIZE, epochs=3, validation_split=0.5)
""",
    "files": """import glob, os
import keras
import tensorflow as tf
def load(path):
    return tf.image.resize(tf.io.decode_png(tf.io.read_file(path), 3), (4, 4)), [0.0, 1.0]
def make(files, size):
    data = tf.data.Dataset.from_tensor_slices(files).map(load)
    return data.shuffle(len(files)).batch(size)
os.chdir(FOLDER)
paths = sorted(glob.glob(PHOTOS + "/*/*"))
inputs = keras.Input((4, 4, 3))
features = keras.layers.BatchNormalization()(keras.layers.Conv2D(2, 1)(inputs))
model = keras.Model(inputs, keras.layers.GlobalAveragePooling2D()(features))
model.compile("sgd", "mse")
model.fit(make(paths[:8], 4), validation_data=make(paths[8:], 4), epochs=2)
""",
    "frozen": f"""{HEAD}{DATA}base = keras.Sequential(
    [keras.Input((4, 4, 3)), L.Conv2D(16, 3), L.BatchNormalization(), L.GlobalMaxPooling2D()]
)
base.trainable = False
model = keras.Sequential([keras.Input((4, 4, 3)), base, L.Dense(2)])
model.compile("sgd", "mse")
rows = tf.data.Dataset.from_tensor_slices((x, y)).map(lambda x, y: (2 * x, y)).batch(4)
model.fit(rows, epochs=2)
""",
    "sequence": f"""{HEAD}{DATA}class Rows(keras.utils.Sequence):
    def __init__(self, batch_size):
        self.size = batch_size
    def __len__(self):
        return 12 // self.size
    def __getitem__(self, at):
        return x[: self.size], y[: self.size]
{DENSE}model.fit(Rows(batch_size=3), epochs=2)
""",
    "tape": f"""{HEAD}{DATA}
model = keras.Sequential([keras.Input((4, 4, 3)), L.Flatten(), L.Dense(2)])
optimizer, rows = keras.optimizers.SGD(0.01), tf.data.Dataset.from_tensor_slices((x, y)).batch(6)
for epoch in range(2):
    for inputs, labels in rows:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(inputs) - labels) ** 2)
        optimizer.apply(tape.gradient(loss, model.trainable_weights), model.trainable_weights)
""",
    "tuned": f"""import os
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
{HEAD}{DATA}EXACT = False
tf.config.experimental.enable_tensor_float_32_execution(EXACT)
keras.mixed_precision.set_global_policy("mixed_bfloat16")
settings = tf.data.Options()
settings.deterministic = False
rows = tf.data.Dataset.from_tensor_slices((x, y)).map(lambda *row: row, num_parallel_calls=2)
rows = rows.cache().batch(4).with_options(settings).prefetch(1)
model = keras.Sequential([L.Flatten(), L.Dense(2)])
model.compile("sgd", "mse", jit_compile=False, steps_per_execution=3)
model.fit(rows.repeat(), steps_per_epoch=len(rows), epochs=2)
""",
}
SCRIPTS["augmented"] = SCRIPTS["frozen"].replace("2 * x", "x + tf.random.normal(())")
# It repeats "frozen", so only what it adds is tried.
ONLY = {"augmented": {"frozen_augmentation"}}
OF_ONE_SHAPE = {  # each has a script of that shape in its own tests
    "predict_on_batch", "train_on_batch", "tensor_arguments", "eager_functions", "validate_once",
    "trim_padding", "sparse_loss", "fast_warps", "histogram_freq", "save_best_only",
    "early_stopping",
}  # fmt: skip
THREADS = {"intra_op_threads", "inter_op_threads"}  # which a process can set only once


@pytest.fixture(scope="module")
def written(process, photos, tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("records"))

    @functools.cache
    def capture(name):
        text = SCRIPTS[name].replace("PHOTOS", repr(photos)).replace("FOLDER", repr(folder))
        return Script(process, text, GPU if name == "tuned" else CPU)

    return capture


@pytest.fixture(scope="module")
def fresh_processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["keras"])
    with ProcessPoolExecutor(1, context, capturing.start, max_tasks_per_child=1) as pool:
        yield pool


def usable(script, name):
    knobs = (knob for knob in BUILT_IN if knob.name in ONLY.get(name, [knob.name]))
    return [knob for knob in knobs if not script.editable.unavailable(knob.name)]


def another_value(script, knob):
    own = script.editable.as_written()[knob.name]
    if knob.name == "steps_per_execution" and own > 1:
        return 1
    return next(
        each for each in alternatives(knob.values, own) if (knob.name, each) != ("amp", True)
    )


@pytest.mark.parametrize("name", SCRIPTS)
def test_each_knob_reads_back_and_leaves_the_others_alone(written, process, name):
    script, wrong = written(name), {}
    before, hardware = script.editable.as_written(), script.editable.job.hardware
    for knob in (each for each in usable(script, name) if each.name not in THREADS):
        asked = {knob.name: another_value(script, knob)}
        if asked == {"xla": True}:
            asked["tf_function"] = True
        text = script.editable.texts(asked).get(script.file, script.text)
        again = script if text == script.text else Script(process, text, hardware)
        after = again.editable.as_written()
        if knob.read:
            wrong |= {(knob.name, k): v for k, v in after.items() if v != (before | asked)[k]}
        elif not again.editable.unavailable(knob.name) and again.editable.texts(asked):
            wrong[knob.name] = "a knob that leaves no setting behind has more to do"
    assert wrong == {}


@pytest.mark.parametrize("count", ["2", "THREADS", "len('ab')"])
def test_a_thread_count_reads_back_however_it_is_given(fresh_processes, count):
    setting = "from tensorflow import config\nconfig.threading.set_intra_op_parallelism_threads"
    text = f"THREADS = 2\n{setting}({count})\n{HEAD}{DATA}{DENSE}model.fit(x, y)\n"
    script = Script(fresh_processes, text)
    assert script.editable.as_written()["intra_op_threads"] == 2
    assert "parallelism" not in script.edited(intra_op_threads=0)
    asked = {"intra_op_threads": 1, "inter_op_threads": 3}
    again = Script(fresh_processes, script.edited(**asked))
    assert again.editable.as_written() == script.editable.as_written() | asked


def test_the_scripts_reach_every_knob_that_any_script_can_use(written):
    reached = {knob.name for name in SCRIPTS for knob in usable(written(name), name)}
    any_script = JobFacts(GPU, "script", train=written("files").editable.job.train)
    for knob in (each for each in BUILT_IN if each.name not in reached):
        assert knob.obstacle(any_script), knob.name
        assert knob.name in OF_ONE_SHAPE or not knob.obstacle(JobFacts(GPU, "images")), knob.name
