"""Edits around the model give the script's own results, also beyond the run that was measured."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.editing.test_captured_scripts import HEAD, code_of, process, script  # noqa: F401
from tests.warm_start.plugin import WARM_PYTHON

# ruff: noqa: F811

CASES = Path(__file__).with_name("cases")
OTHER_PYTHON = os.environ.get("WORKBENCH_TEST_PYTHON")  # to run the scripts on another Keras
DENSE = f"""{HEAD}L = keras.layers
x = np.random.normal(size=(40, 4)).astype("float32")
rows = tf.data.Dataset.from_tensor_slices((x, x[:, 0]))
model = keras.Sequential([keras.Input((4,)), L.Dense(1)])
model.compile("sgd", "mse")
"""
FROZEN = f"""{HEAD}L = keras.layers
x, y = np.ones((64, 4), "float32"), np.arange(64, dtype="float32")
rows = tf.data.Dataset.from_tensor_slices((x, y))
base = keras.Sequential([keras.Input((4,)), L.Dense(64)])
base.trainable = False
model = keras.Sequential([keras.Input((4,)), base, L.Dense(1)])
batches = []
def noting(labels, outputs):
    batches.append(np.ravel(labels).astype(int).tolist() if tf.executing_eagerly() else None)
    return 0 * outputs
model.compile("sgd", noting, run_eagerly=True)
class Rows(keras.utils.PyDataset):
    def __init__(self, count=64):
        super().__init__()
        self.order, self.count = np.arange(64), count
    def __len__(self):
        return self.count // 8
    def __getitem__(self, at):
        return x[:8], y[self.order[8 * at : 8 * at + 8]]
    def on_epoch_end(self):
        {{ending}}
model.fit({{data}}, epochs=2, verbose=0)
result = batches[-16:-8], batches[-8:]
"""


def case(name):
    return (CASES / f"{name}.py").read_text()


@pytest.fixture
def run(tmp_path):
    """Run a text as a plain process in a new folder, and return its RESULT lines."""

    def run(text, *arguments):
        (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        (folder / "train.py").write_text(text)
        command = [*([OTHER_PYTHON] if OTHER_PYTHON else WARM_PYTHON), "train.py", *arguments]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        lines = [line for line in done.stdout.splitlines() if line.startswith("RESULT")]
        assert lines, done.stderr
        return "\n".join(lines)

    return run


def test_grouped_steps_reach_neither_later_calls_nor_the_saved_model(script, run):
    text = case("spe_steps_len")
    assert run(script(text).edited(steps_per_execution=8)) == run(text)


def test_grouped_steps_follow_the_size_of_the_data(script, run):
    edited = script(case("spe_other_data_size")).edited(
        continuous_epochs=True, steps_per_execution=32
    )
    assert run(edited, "1056") == "RESULT steps in an epoch 33.0"


@pytest.mark.long
def test_grouped_steps_validate_on_fewer_batches_than_a_group(script, run):
    text = case("spe_keras35_validation")
    assert run(script(text).edited(steps_per_execution=8)) == run(text)


@pytest.mark.long
def test_callbacks_see_no_grouping_and_repeated_fits_trace_once(script, run):
    text = f"""{DENSE}endless, seen, counts, traces = rows.repeat().batch(2), [], [], []
step = model.train_step
model.train_step = lambda batch: traces.append(1) or step(batch)
def look(epoch, logs):
    counts.append(model.steps_per_execution)
    seen.append(len(model.predict(endless, steps=3, verbose=0)))
    seen.append(round(model.evaluate(endless, steps=5, verbose=0), 4))
    model.train_on_batch(x, x[:, 0])
    seen.append(round(logs["val_loss"], 4))
def recompile(epoch, logs):
    model.compile("sgd", "mae")
    model.make_train_function()
for turn in range(5):
    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=look)]
    if turn == 2:
        seen.append(len(traces) == traced)
        model.compile("sgd", "huber")
    if turn == 3:
        callbacks.append(keras.callbacks.LambdaCallback(on_epoch_begin=recompile))
    if turn == 4:
        callbacks.append(keras.callbacks.LambdaCallback(on_train_batch_end=lambda *_, **__: 0))
    model.fit(endless, steps_per_epoch=12, validation_data=endless, validation_steps=18,
              callbacks=callbacks, verbose=0)
    traced = len(traces)
    seen.append((int(model.optimizer.iterations), model.steps_per_execution))
print("RESULT", seen, "fit" in vars(model), "predict" in vars(model))
print("RESULT", counts)
"""
    plain, grouped = (
        run(x).splitlines() for x in (text, script(text).edited(steps_per_execution=8))
    )
    assert grouped == [plain[0], "RESULT [6, 6, 6, 6, 1]"]


@pytest.mark.parametrize("model", ["model", "[model].pop()"])
def test_a_script_with_grouped_steps_can_be_edited_again(script, model):
    written = script(f"{DENSE}{model}.fit(x, x[:, 0], batch_size=4)\nmodel.fit(x, x[:, 0])\n")
    patched = script(written.edited(steps_per_execution=8))
    assert patched.editable.as_written()["steps_per_execution"] == 8
    knobs = {"steps_per_execution": 4, "batch_size": 2}
    assert patched.edited(**knobs) == written.edited(**knobs)
    assert code_of(patched.edited(steps_per_execution=1)) == code_of(written.text)


def test_xla_is_not_saved_into_the_model(script, run):
    text = f"""{DENSE}model.fit(x, x[:, 0], verbose=0)
model.save("m.keras")
print("RESULT", model.jit_compile, keras.saving.load_model("m.keras").jit_compile)
"""
    patched = script(script(text).edited(xla=True))
    assert run(patched.text) == "RESULT True False"
    assert patched.editable.as_written()["xla"] is True
    assert patched.edited(xla=False) == text
    backs_off = patched.text.replace("model.compile", "model.supports_jit = False\nmodel.compile")
    assert run(backs_off) == "RESULT False False"
    assert '"mse", jit_compile=True)' in script(text.partition("model.save")[0]).edited(xla=True)


def test_a_saved_model_keeps_run_eagerly(script, run):
    text = f"""{DENSE.replace('"mse"', '"mse", run_eagerly=True')}model.fit(x, x[:, 0], verbose=0)
model.save("m.keras")
print("RESULT", model.run_eagerly, keras.saving.load_model("m.keras").run_eagerly)
"""
    patched = script(script(text).edited(tf_function=True))
    assert run(patched.text) == "RESULT False True"
    assert patched.editable.as_written()["tf_function"] is True
    assert patched.edited(tf_function=False) == text
    assert "run_eagerly" not in script(text.partition("model.save")[0]).edited(tf_function=True)


def test_a_hand_written_step_with_an_lstm_is_compiled_only_without_a_gpu(script):
    written = script(case("xla_tape_lstm_gpu"))
    patched = script(written.edited(xla=True))
    assert '@tf.function(jit_compile=not tf.config.list_physical_devices("GPU"))\n' in patched.text
    assert patched.editable.as_written()["xla"] is True
    assert patched.edited(xla=False) == written.text


@pytest.mark.long
def test_a_masked_tagger_learns_as_well_unrolled(script, run):
    text = case("unroll_bilstm_mask")
    assert run(script(text).edited(unroll_rnn=True)) == run(text)


@pytest.mark.long
def test_each_kind_of_recurrent_layer_gives_the_same_unrolled(script, run):
    text = f"""{HEAD}import itertools
L = keras.layers
x = np.random.normal(size=(4, 5, 2)).astype("float32")
x[0, 3:] = x[1, :2] = x[2, 2] = 0
inputs = keras.Input((5, 2), batch_size=4)
masked, outputs = L.Masking()(inputs), []
def stacked(units, dropout=0, recurrent_dropout=0, **options):
    rates = {{"dropout": dropout, "recurrent_dropout": recurrent_dropout}}
    return L.RNN([L.GRUCell(units, **rates) for _ in "ab"], **options)
more = [{{}}, {{"zero_output_for_mask": True}}, {{"stateful": True}},
        {{"dropout": 0.3, "recurrent_dropout": 0.3}}]
for kind, given, backwards, options in itertools.product(
    (L.LSTM, L.GRU, L.SimpleRNN, stacked), (inputs, masked), (False, True), more
):
    for sequences in (False, True):
        layer = kind(2, go_backwards=backwards, return_sequences=sequences, **options)
        outputs.append(layer(given))
model = keras.Model(inputs, outputs)
model.compile("sgd", "mse")
for _ in range(2):
    print("RESULT", *(float(np.sum(y * np.arange(np.size(y)).reshape(y.shape)))
                      for y in model(x, training=True)))
raise SystemExit
model.fit(x, x)
"""
    edited = script(text.replace("raise SystemExit", "pass  # end")).edited(unroll_rnn=True)
    plain, unrolled = (
        [float(each) for each in run(each).replace("RESULT", "").split()]
        for each in (text, edited.replace("pass  # end", "raise SystemExit"))
    )
    assert unrolled == pytest.approx(plain, abs=1e-3)


@pytest.mark.long
def test_an_export_has_ordinary_layers(script, run):
    text = case("export_keeps_patched_layers").replace(", verbose=False", "")
    assert run(script(text).edited(pointwise_matmul=True, unroll_rnn=True)) == run(text)


@pytest.mark.long
def test_every_kind_of_export_has_the_same_operations_also_from_a_callback(script, run):
    text = f"""{HEAD}import collections, hashlib
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.lite.python import schema_py_generated as schema
L = keras.layers
x = np.random.normal(size=(8, 3, 1, 3)).astype("float32")
model = keras.Sequential([
    keras.Input((3, 1, 3), batch_size=4), L.Conv2D(4, 1, trainable=False),
    L.BatchNormalization(trainable=False), L.Conv2D(4, 1), L.BatchNormalization(),
    L.Reshape((3, 4)), L.SimpleRNN(1),
])
def export(*_):
    model.export("exported")
    tf.saved_model.save(model, "saved")
    for name in ("exported", "saved"):
        graph = SavedModel.FromString(open(name + "/saved_model.pb", "rb").read()).meta_graphs[0]
        functions = graph.graph_def.library.function
        ops = collections.Counter(node.op for each in functions for node in each.node_def)
        print("RESULT", sorted(ops.items()))
    converted = tf.lite.TFLiteConverter.from_keras_model(model).convert()
    lite = schema.ModelT.InitFromPackedBuf(converted, 0)
    print("RESULT", sorted(lite.operatorCodes[op.opcodeIndex].builtinCode
                           for graph in lite.subgraphs for op in graph.operators))
model.compile("sgd", "mse")
model.fit(x, x[:, 0, 0, 0], 4, callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=export)],
          verbose=0)
"""
    knobs = ("pointwise_matmul", "unroll_rnn", "fold_frozen", "fused_batch_norm")
    edited = script(text).edited(**dict.fromkeys(knobs, True), steps_per_execution=2)
    assert run(edited) == run(text)


def test_layers_are_patched_in_the_steps_of_fit_and_not_in_other_graphs(script):
    text = f"""{HEAD}x, unrolled = np.ones((4, 3, 2), "float32"), []
class Cell(keras.layers.SimpleRNNCell):
    def call(self, *args, **kwargs):
        unrolled.append(layer.unroll)
        return super().call(*args, **kwargs)
layer = keras.layers.RNN(Cell(1))
model = keras.Sequential([keras.Input((3, 2)), layer])
model.compile("sgd", "mse")
result = []
def note():
    result.append(unrolled[-1])
    unrolled.clear()
model.fit(x, x[:, 0, 0], verbose=0)
note()
model.evaluate(x, x[:, 0, 0], verbose=0)
note()
tf.function(model).get_concrete_function(tf.constant(x))
note()
"""
    assert script(text).result(unroll_rnn=True) == [True, True, False]


def test_a_checkpoint_is_written_at_once_when_training_on_features(script, run):
    text = case("features_best_checkpoint").replace("time.sleep(75)", "second_epoch.wait()")
    text = text.replace("killed = ", "second_epoch = threading.Event()\nkilled = ")
    text = text.replace(
        "    time.sleep(1 if", "    epoch and second_epoch.set()\n    time.sleep(1 if"
    )
    assert run(script(text).edited(frozen_features=True), "kill").endswith("exists: True")


def test_features_keep_the_batches_of_a_sequence_also_in_grouped_steps(script, run):
    edited = script(case("features_grouped_batches")).edited(
        frozen_features=True, steps_per_execution=8
    )
    assert run(edited) == "RESULT matching pairs in a batch 8.00"
    assert script(edited).editable.as_written()["steps_per_execution"] == 8


def test_features_keep_the_batch_size_when_the_short_batch_comes_first(script, run):
    text = case("features_short_first_batch").replace("else 0)", "else seed)")
    finder = (
        "shuffled = lambda seed: tf.data.Dataset.range(5).shuffle(1000, seed=seed)\n"
        "seed = next(n for n in range(99) if next(iter(shuffled(n))) == 4)\n"
    )
    edited = script(text.replace("ds = ", f"{finder}ds = ")).edited(frozen_features=True)
    assert run(edited) == "RESULT steps in an epoch 5.0"


@pytest.mark.parametrize(
    ("data", "ending", "regroups", "reach"),
    [
        ("rows.shuffle(4).batch(8)", "pass", True, 32),
        ("rows.shuffle(64).batch(8)", "pass", True, 64),
        ("rows.shuffle(64).batch(8).cache().shuffle(8)", "pass", False, 64),
        ("Rows()", "np.random.shuffle(self.order)", True, 64),
    ],
)
def test_features_are_mixed_as_the_data_is(script, data, ending, regroups, reach):
    first, second = script(FROZEN.format(data=data, ending=ending)).result(frozen_features=True)
    examples = [each for batch in second for each in batch]
    assert first != second and sorted(examples) == list(range(64))
    assert (sorted(first) != sorted(second)) == regroups
    assert reach - 32 < max(abs(at - each) for at, each in enumerate(examples)) <= reach


@pytest.mark.parametrize(
    "text",
    [
        case("features_resampling_sequence").replace("else 0.6", "else 0"),
        FROZEN.format(data="Rows(32)", ending="np.random.shuffle(self.order)"),
        FROZEN.format(data="Rows()", ending="np.random.shuffle(self.order.reshape(-1, 2))"),
    ],
    ids=["new negatives", "a part of the order", "pairs"],
)
def test_features_are_refused_for_a_sequence_that_does_more_than_shuffle(script, text):
    assert "may choose other examples" in script(text).editable.unavailable("frozen_features")


def test_features_are_allowed_for_an_image_generator_that_only_shuffles(script):
    data = "tf.keras.preprocessing.image.ImageDataGenerator().flow(x.reshape(-1, 2, 2, 1), y, 8)"
    text = FROZEN.replace("keras.Input((4,)), base", "keras.Input((2, 2, 1)), L.Flatten(), base")
    edited = script(text.format(data=data, ending="pass")).edited(frozen_features=True)
    assert 'reshuffle="examples"' in edited


MASKED = case("validation_masked_loss")
UNMASKED = MASKED.replace(", mask_zero=True", "")


@pytest.mark.parametrize(
    ("text", "culprit"),
    [
        (MASKED, "under a mask"),
        (MASKED.replace("keras.layers.Dense(4)", "keras.layers.GRU(4)"), None),
        (UNMASKED, None),
        (UNMASKED.replace("(True)", "(True, ignore_class=0)"), "crossentropy"),
        (UNMASKED.replace("(True)", "(True, reduction='mean_with_sample_weight')"), "crossentropy"),
        (UNMASKED.replace("(True)", "(True), metrics=[keras.losses.Huber()]"), "huber"),
    ],
    ids=["mask", "mask that ends", "no mask", "ignored class", "weights", "loss as a metric"],
)
def test_validation_keeps_its_batches_where_its_figures_depend_on_them(script, text, culprit):
    reason = script(text).editable.unavailable("validation_batch_size")
    assert culprit in reason if culprit else reason is None
