"""Scripts train the same model with the knobs for work in the model, or are refused."""

import numpy as np
import pytest

from tests.editing.test_captured_scripts import HEAD, code_of, process, script  # noqa: F401
from workbench.errors import WorkbenchError
from workbench.knobs.model_work import frozen_features
from workbench.knobs.proposal import Findings

# ruff: noqa: F811

DATA = """
L = keras.layers
x = np.random.normal(size=(20, 8, 8, 3)).astype("float32")
y = np.arange(20) % 2
data = tf.data.Dataset.from_tensor_slices((x, y)).batch(8)


def make_base(*more):
    inputs = features = keras.Input((8, 8, 3))
    for layer in (L.Conv2D(16, 3, use_bias=False), L.BatchNormalization(momentum=0.0), *more,
                  L.ReLU(), L.DepthwiseConv2D(3, depth_multiplier=2), L.BatchNormalization()):
        features = layer(features)
    base = keras.Model(inputs, features)
    base(x + 1, training=True)
    base.trainable = False
    return base


class Batches(keras.utils.Sequence):
    def __len__(self):
        return 3

    def __getitem__(self, at):
        return x[8 * at : 8 * at + 8], y[8 * at : 8 * at + 8]

"""
TUTORIAL = """
base = make_base(L.Dropout(0.5))
inputs = keras.Input((8, 8, 3))
pooled = L.GlobalAveragePooling2D()(base({ahead}(inputs / 2 - 1), training=False))
model = keras.Model(inputs, L.Dense(2)(L.Dropout(0.2, seed=1)(pooled)))
"""
NESTED = TUTORIAL.format(ahead="L.Rescaling(2.0)")
AUGMENTING = TUTORIAL.format(ahead="keras.Sequential([L.RandomFlip()])")
SEQUENTIAL = """
base = make_base({more})
model = keras.Sequential([L.Rescaling(0.5), base, L.GlobalAveragePooling2D()])
model.add(L.Dropout({rate}, seed=1))
model.add(L.Dense(2))
"""
PLAIN = SEQUENTIAL.format(more="", rate=0.0)
NOISE = "L.Lambda(lambda x: x + tf.random.normal(()), (6, 6, 16))"
RARE_NOISE = "L.Lambda(lambda x: x + tf.cast(tf.random.uniform(()) < 1e-4, x.dtype), (6, 6, 16))"
ON_OUTPUT = """
base = make_base()
base.trainable = True
for layer in base.layers[:-1]:
    layer.trainable = False
model = keras.Model(base.input, L.Dense(2)(L.Flatten()(base.output)))
"""
COMPILE = """
loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(keras.optimizers.SGD(0.05, momentum=0.5), loss, metrics=["accuracy"])
"""
RESULT = "\nresult = [*history.history.values(), model.evaluate(data), *model.get_weights()]\n"
FIT = "history = model.fit(data, epochs=2)"


def job(model, fit=FIT):
    return HEAD + DATA + model + COMPILE + fit + RESULT


def assert_same(first, second):
    for a, b in zip(first, second, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "fit"),
    [
        (NESTED, "history = model.fit(data, validation_data=data.take(2),\n"
                 "                    epochs=2, class_weight={0: 1.0, 1: 3.0})"),
        (SEQUENTIAL.format(more="", rate=0.3),
         "history = model.fit(x, y, 6, 2, shuffle=False, validation_split=0.2)"),
        (ON_OUTPUT, "history = model.fit(\n    Batches(),\n    validation_data=(x, y),\n"
                    "    epochs=2,\n    shuffle=False,\n)"),
    ],
    ids=["tutorial", "sequential", "on the base's output"],
)  # fmt: skip
def test_features_train_the_same_model(script, model, fit):
    written = script(job(model, fit))
    assert "history = fit_on_features(" in written.edited(frozen_features=True)
    assert_same(written.result(), written.result(frozen_features=True))


def test_callbacks_and_fine_tuning_get_the_whole_model(script, tmp_path):
    fit = f"""
path = {str(tmp_path / "best.keras")!r}
callbacks = [
    keras.callbacks.ModelCheckpoint(path, save_best_only=True, mode="max"),
    keras.callbacks.EarlyStopping(patience=3, restore_best_weights=True, min_delta=9),
    keras.callbacks.ReduceLROnPlateau(patience=1, min_delta=9),
]
history = model.fit(data, validation_data=data, epochs=9, callbacks=callbacks)
assert len(history.epoch) == 4
saved = keras.saving.load_model(path)
history.history["saved"] = [*saved.evaluate(data), int(saved.optimizer.iterations)]
base.trainable = True
model.compile("sgd", loss)
history.history["tuned"] = model.fit(data).history["loss"]
"""
    written = script(job(NESTED, fit))
    assert_same(written.result(), written.result(frozen_features=True))


def test_features_are_shuffled_and_a_callback_may_still_use_images(script):
    fit = """
seen = []
check = keras.callbacks.LambdaCallback(
    on_epoch_end=lambda *_: model.evaluate(x, y),
    on_train_batch_end=lambda at, logs: at or seen.append(logs["loss"]),
)
model.optimizer.learning_rate = 0.0
history = model.fit(data.unbatch().shuffle(20).batch(8).apply(
    tf.data.experimental.assert_cardinality(3)), epochs=3, callbacks=[check], shuffle=False)
history.history = {"first batches": seen}
"""
    first_batches = script(job(PLAIN, fit)).result(frozen_features=True)[0]
    assert len(set(first_batches)) == 3


@pytest.mark.parametrize(
    ("model", "fit"),
    [
        (AUGMENTING, FIT),
        (SEQUENTIAL.format(more="L.Dropout(0.5)", rate=0.0), FIT),
        (SEQUENTIAL.format(more=NOISE, rate=0.0), FIT),
        (PLAIN, FIT.replace("data", "data.map(lambda x, y: (x + tf.random.normal(()), y))")),
    ],
    ids=["augmentation", "dropout", "own layer", "pipeline"],
)
def test_what_is_random_is_given_up_only_when_asked(script, model, fit):
    written = script(job(model, fit))
    with pytest.raises(WorkbenchError, match="frozen_augmentation=True"):
        written.edited(frozen_features=True)
    assert written.editable.checklist["frozen_augmentation"].card.changes_learning
    losses = written.result(frozen_augmentation=True)[1]
    assert len(losses) == 2 and np.isfinite(losses).all()


@pytest.mark.parametrize(
    ("model", "fit", "reason"),
    [
        (PLAIN + "base.trainable = True", FIT, "does not begin with frozen"),
        (
            PLAIN + "base.trainable = True\nbase.layers[1].trainable = False",
            FIT,
            "only partly frozen",
        ),
        (PLAIN, "model.fit(data.repeat(), steps_per_epoch=3)", "no known end"),
        (PLAIN, "model.fit(data.repeat(10**12))", "memory is free"),
        (SEQUENTIAL.format(more=RARE_NOISE, rate=0.0), FIT, "frozen_augmentation=True"),
    ],
)
def test_features_are_refused_with_the_reason(script, model, fit, reason):
    assert reason in script(job(model, fit)).editable.unavailable("frozen_features")


def test_features_are_proposed_for_several_epochs_and_once(script):
    def proposals(text):
        return list(frozen_features.propose(script(text).editable.outline({}), Findings()))

    text = job(NESTED)
    (proposal,) = proposals(text)
    assert proposal.reason and proposal.saving > 0.7
    assert not proposals(text.replace("epochs=2", "epochs=1"))
    assert not proposals(script(text).edited(frozen_features=True))


def test_folding_trains_the_same_model_and_ends_with_the_freezing(script):
    fit = """
def step(x):
    with tf.GradientTape():
        return model(x)

def scales_feature_maps():
    graph = tf.function(step).get_concrete_function(tf.TensorSpec((2, 8, 8, 3))).graph
    shapes = [op.outputs[0].shape for op in graph.get_operations() if op.type == "Mul"]
    return sum(shape[:1] == [2] and shape[-1] > 3 for shape in shapes if shape.rank)

history = model.fit(data, epochs=2)
counts = [scales_feature_maps()]
base.trainable = True
model.compile("sgd", loss)
model.fit(data)
history.history = {"counts": [*counts, scales_feature_maps()], **history.history}
"""
    written = script(job(AUGMENTING, fit))
    plain, folded = written.result(), written.result(fold_frozen=True)
    assert (plain[0], folded[0]) == ([2, 2], [0, 2])
    assert_same(plain[1:], folded[1:])
    undone = script(written.edited(fold_frozen=True)).edited(fold_frozen=False)
    assert code_of(undone) == code_of(written.text)


def test_a_convolution_with_another_use_is_not_folded(script):
    model = """
base = make_base()
taps = keras.Model(base.input, [base.layers[1].output, base.layers[4].output, base.output])
inputs = keras.Input((8, 8, 3))
pooled = [L.GlobalAveragePooling2D()(each) for each in taps(inputs)]
model = keras.Model(inputs, L.Dense(2)(L.Concatenate()(pooled)))
"""
    assert "no frozen batch norm" in script(job(model)).editable.unavailable("fold_frozen")


RECURRENT = """
x, y = np.random.normal(size=(8, {length}, 2)), np.ones(8)
both = keras.layers.Bidirectional(keras.layers.GRU(3, return_sequences=True))
model = keras.Sequential([keras.Input(({length}, 2)), both, keras.layers.LSTM(1)])
model.compile("sgd", "mse")
model.fit(x, y, epochs=2)
@tf.function
def step(x):
    with tf.GradientTape(watch_accessed_variables=False):
        return model(x)
graph = step.get_concrete_function(tf.constant(x)).graph
loops = sum("While" in op.type for op in graph.get_operations())
result = [loops, model.layers[-1].get_config()["unroll"], *model.get_weights()]
"""


def test_unrolling_trains_the_same_model_without_loops(script):
    written = script(HEAD + RECURRENT.format(length=3))
    plain, unrolled = written.result(), written.result(unroll_rnn=True)
    assert (plain[:2], unrolled[:2]) == ([3, False], [0, False])
    assert_same(plain[2:], unrolled[2:])
    long = script(HEAD + RECURRENT.format(length=500))
    assert "up to 128 steps" in long.editable.unavailable("unroll_rnn")
