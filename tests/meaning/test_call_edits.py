"""Edits of single calls give the script's own results, and are refused where they would not."""

import pytest

from tests.editing.test_captured_scripts import HEAD, process, script  # noqa: F401

# ruff: noqa: F811

ARRAYS = f"""{HEAD}L = keras.layers
x = np.random.normal(size=(50, 4))
y, weights, SIZE = (x[:, 0] > 0).astype(int), np.random.rand(50), 8
model = keras.Sequential([keras.Input((4,)), L.Dense(1, "sigmoid")])
model.compile("sgd", "binary_crossentropy")
"""
RESULT = "result = [value for series in history.history.values() for value in series]\n"
PADDED = f"""{HEAD}L = keras.layers
rows = [np.random.randint(1, 9, n) for n in [30, *np.random.randint(2, 5, 15)]]
x, y = keras.utils.pad_sequences(rows), np.arange(16.0)
data = tf.data.Dataset.from_tensor_slices((x, y)).batch(4)
model = keras.Sequential([L.Embedding(9, 3, mask_zero=True), L.SimpleRNN(1)])
model.compile("sgd", "mse")
history = model.fit(DATA, epochs=2, shuffle=False, verbose=0)
{RESULT}"""
ONE_HOT = f"""{HEAD}x, y = np.random.normal(size=(24, 4)), np.arange(24) % 6
y = keras.utils.to_categorical(y, num_classes=6)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(6, "softmax")])
model.compile("sgd", "categorical_crossentropy", metrics=["accuracy"])
history = model.fit(x[:16], y[:16], validation_data=(x[16:], y[16:]), verbose=0)
{RESULT}"""


@pytest.mark.parametrize(
    "arguments",
    [
        "x, y, 4 + 4, 2, validation_split=0.25, class_weight={0: 1.0, 1: 3.0}",
        "x=x[:40], y=y[:40], sample_weight=weights[:40], validation_data=[x[40:], y[40:]]",
        "[x], y,\n    batch_size=SIZE,  # as before\n    validation_data=(x[:9], y[:9]), epochs=2",
    ],
)
def test_datasets_give_the_batches_that_keras_makes_of_arrays(script, arguments):
    written = script(
        f"{ARRAYS}history = model.fit({arguments}, shuffle=False, verbose=0)\n{RESULT}"
    )
    assert written.result(array_datasets=True) == pytest.approx(written.result(), rel=1e-5)


def test_datasets_take_the_sizes_that_other_knobs_set(script):
    text = f"{ARRAYS}history = model.fit(x, y, batch_size=SIZE, validation_split=0.2)\n"
    knobs = {"array_datasets": True, "batch_size": 5, "validation_batch_size": 64}
    written = script(f"{text}result = int(model.optimizer.iterations)\n")
    edited = written.edited(**knobs)
    assert written.result(**knobs) == 8 and ".shuffle(split).batch(SIZE)" in edited
    assert ".batch(64)" in edited and "validation_batch_size" not in edited


@pytest.mark.parametrize("name", ["shuffle", "validation_split", "sample_weight"])
def test_a_value_that_an_edit_relies_on_must_be_written_out(script, name):
    written = script(f"{ARRAYS}FLAG = None\nmodel.fit(x, y, {name}=FLAG)\n")
    assert f"{name} may have another value" in written.editable.unavailable("array_datasets")


@pytest.mark.parametrize("data", ["data, validation_data=data", "x, y, 4, validation_split=0.25"])
def test_trimmed_batches_train_as_padded_ones(script, data):
    written = script(PADDED.replace("DATA", data))
    assert written.edited(trim_padding=True).count(".map(trim_padding)") == 2
    assert written.result(trim_padding=True) == pytest.approx(written.result(), rel=1e-4)


@pytest.mark.parametrize(
    "swap", [("mask_zero=True", ""), ("L.SimpleRNN(1)", "L.Conv1D(1, 2), L.SimpleRNN(1)")]
)
def test_padding_stays_where_the_model_reads_it(script, swap):
    written = script(PADDED.replace("DATA", "data").replace(*swap))
    assert "does not skip the padding" in written.editable.unavailable("trim_padding")


@pytest.mark.parametrize(
    "loss", ['"categorical_crossentropy"', "keras.losses.CategoricalCrossentropy()"]
)
def test_the_sparse_loss_gives_the_same_figures(script, loss):
    written = script(ONE_HOT.replace('"categorical_crossentropy"', loss))
    assert "\ny = " not in written.edited(sparse_loss=True)
    assert written.result(sparse_loss=True) == pytest.approx(written.result(), rel=1e-5)


def test_labels_stay_one_hot_where_other_code_reads_them(script):
    reason = script(f"{ONE_HOT}print(np.argmax(y[0]))\n").editable.unavailable("sparse_loss")
    assert reason.startswith("train.py:12: This may need the labels one-hot")
    other = script(f"{ONE_HOT}if 0:\n    keras.saving.load_model('m.keras').evaluate(x, y)\n")
    assert "may get these labels too" in other.editable.unavailable("sparse_loss")


def test_validation_is_read_once_whatever_its_size(script):
    text = f"""{ARRAYS}held_out = tf.data.Dataset.from_tensor_slices((x, y)).batch(10).repeat()
history = model.fit(x, y, validation_data=held_out, validation_steps=len(x), verbose=0)
{RESULT}"""
    written = script(text)
    assert "validation_steps" not in written.edited(validate_once=True)
    assert written.result(validate_once=True) == pytest.approx(written.result(), rel=1e-5)


def test_run_functions_eagerly_goes_unless_a_line_needs_it(script):
    text = f"""{ARRAYS}tf.config.run_functions_eagerly(True)
def hits(truth, guess):
    return guess.numpy()
model.compile("sgd", "mse", metrics=[hits])
model.fit(x, y)
"""
    reason = script(text).editable.unavailable("eager_functions")
    assert reason.startswith("train.py:13: .numpy() needs a value")
    free = script(text.replace(".numpy()", ""))
    assert "eagerly" not in free.edited(eager_functions=False, xla=True)


def test_fast_warps_give_the_pixels_of_scipy(script):
    text = f"""{HEAD}x = np.random.rand(8, 9, 14, 3).astype("float32")
maker = tf.keras.preprocessing.image.ImageDataGenerator(
    rotation_range=40, width_shift_range=0.3, height_shift_range=0.2, shear_range=20,
    zoom_range=0.4, horizontal_flip=True, channel_shift_range=0.1,
)
result = np.array([maker.random_transform(x[0], seed) for seed in range(20)])
model = keras.Sequential([keras.layers.GlobalMaxPooling2D(), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(maker.flow(x, np.ones(8)), verbose=0)
"""
    written = script(text)
    assert written.result(fast_warps=True) == pytest.approx(written.result(), abs=1e-4)


def test_changes_to_outputs_edit_the_callbacks_and_count_as_changing_learning(script):
    text = f"""{ARRAYS}board = keras.callbacks.TensorBoard("logs", 1)
saver = keras.callbacks.ModelCheckpoint("m.keras")
model.fit(x, y, validation_split=0.2, epochs=20, callbacks=[board, saver])
"""
    written, knobs = (
        script(text),
        {"histogram_freq": 10, "save_best_only": True, "early_stopping": True},
    )
    edited = written.edited(**knobs)
    assert 'TensorBoard("logs", 10)' in edited and '"m.keras", save_best_only=True' in edited
    assert "[board, saver, keras.callbacks.EarlyStopping(" in edited
    assert all(written.editable.checklist[name].card.changes_learning for name in knobs)


@pytest.mark.parametrize(
    ("rest", "form"),
    [
        ("model.fit(x, y)", '"binary_crossentropy", steps_per_execution=8)'),
        ("model.fit(x, y)\nmodel.predict(x)", "fit(x, y)\nmodel.steps_per_execution = 1\n"),
        ("model.fit(x, y)\nmodel.save('m.keras')", "model.steps_per_execution = 8  #"),
        ("model.fit(x, y, steps_per_epoch=None)", "group_steps(model, "),
        ("if 0:\n    keras.callbacks.LambdaCallback()\nmodel.fit(x, y)", "group_steps(model, "),
    ],
)
def test_steps_are_grouped_by_the_shortest_edit_that_is_safe(script, rest, form):
    assert form in script(f"{ARRAYS}{rest}\n").edited(steps_per_execution=8)
