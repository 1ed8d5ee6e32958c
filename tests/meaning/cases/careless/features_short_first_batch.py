# --set frozen_features=True ; then run the patched script with the seeds 1 to 8
# Right behaviour: every epoch has 5 steps (130 examples in batches of 32), whatever the seed.
# The batch size is taken from whichever batch comes first. After .batch().cache().shuffle(), as in
# TensorFlow's tutorial, that may be the short last one: then it trains on batches of 2.
import contextlib
import functools
import inspect
import time
import typing
import sys

import keras
import numpy as np
import tensorflow as tf


def fit_on_features(
    model: keras.Model, *args: object, keep_random: bool = True, **kwargs: object
) -> keras.callbacks.History:
    """Like `model.fit`, but the frozen base sees each example once. The model stays whole."""
    given = inspect.signature(model.fit).bind(*args, **kwargs).arguments
    size = given.get("batch_size") or 32
    if not model.built:
        model(next(batches_of(given["x"], size))[0])
    base, head = split_frozen(model, keep_random)
    if not base.weights:  # it has been unfrozen
        return model.fit(**given)
    run_base = tf.function(lambda x: base(x, training=False), autograph=False)

    def features_of(data: object, shuffle: bool = False) -> typing.Any:
        """Arrays for arrays, and else a dataset with the same labels and size of batch."""
        done = []
        for x, *rest in batches_of(data, size):
            x = tf.nest.map_structure(tf.convert_to_tensor, x)
            spec = tf.nest.map_structure(lambda t: tf.TensorSpec([None, *t.shape[1:]], t.dtype), x)
            features = run_base.get_concrete_function(spec)(x)  # one trace for all batch sizes
            done.append(tf.nest.map_structure(np.asarray, ({"frozen_features": features}, *rest)))
        whole = tf.nest.map_structure(lambda *each: np.concatenate(each), *done)
        if len(whole) == 1:
            return whole[0]
        with tf.device("CPU:0"):  # or all of them would be copied to a GPU
            examples = tf.data.Dataset.from_tensor_slices(whole)
        if shuffle:
            examples = examples.shuffle(len(examples))
        return examples.batch(len(tf.nest.flatten(done[0])[0]))

    given["x"] = features_of(given["x"], given.get("shuffle", True))
    if isinstance(given["x"], tf.data.Dataset):
        given["shuffle"] = False
    if isinstance(held_out := given.get("validation_data"), tuple | list):
        given["validation_data"] = (features_of(held_out[0]), *held_out[1:])
    elif held_out is not None:
        given["validation_data"] = features_of(held_out)

    class HeadOnly:
        """The model as its steps see it. A callback may still evaluate it on images."""

        def __getattr__(self, name: str) -> object:
            return getattr(model, name)

        def __call__(self, x: object, **options: object) -> object:
            if isinstance(x, dict) and "frozen_features" in x:
                return head(x["frozen_features"], **options)
            return model(x, **options)

    model.train_step = functools.partial(type(model).train_step, HeadOnly())
    model.test_step = functools.partial(type(model).test_step, HeadOnly())
    model.train_function = model.test_function = None
    try:
        with saving_seldom(model, head, given.get("callbacks") or []):
            return model.fit(**given)
    finally:
        del model.train_step, model.test_step
        model.train_function = model.test_function = None


def split_frozen(model: keras.Model, keep_random: bool = True) -> tuple[keras.Model, keras.Model]:
    """The layers whose outputs are the same in every epoch, and the rest. Weights are shared."""
    graph = getattr(model, "_functional", model)
    nodes = [x for _, level in sorted(graph._nodes_by_depth.items(), reverse=True) for x in level]
    frozen = [x for x in nodes if getattr(x.operation, "weights", None)]
    frozen = [x for x in frozen if not x.operation.trainable_weights]
    fixed: set[int] = set()
    features = {}
    for at, node in enumerate(nodes):
        layers = node.operation._flatten_layers() if hasattr(node.operation, "weights") else []
        in_inference = len(layers) > 1 and node.arguments.kwargs.get("training") is False
        dropped = not keep_random and frozen and at <= nodes.index(frozen[-1])
        draws = any(x._seed_generators for x in layers) and not (in_inference or dropped)
        learns = any(x.trainable_weights or getattr(x, "stateful", False) for x in layers[:1])
        if not (draws or learns) and all(id(x) in fixed for x in node.input_tensors):
            fixed.update(map(id, node.outputs))
        else:
            features.update({id(x): x for x in node.input_tensors if id(x) in fixed})
    cut = [*features.values()]
    ends = cut if len(cut) > 1 else cut[0]
    base, head = keras.Model(graph.input, ends), keras.Model(ends, graph.output)
    if any(x.arguments.kwargs.get("training") is False for x in nodes if id(x.outputs[0]) in fixed):
        # Some versions of Keras pass that on to all later layers, so the head must hear it too.
        inputs = [keras.Input(x.shape[1:], dtype=x.dtype) for x in cut]
        first = keras.layers.Dropout(0.0, autocast=False)(inputs[0], training=False)
        outputs = head([first, *inputs[1:]] if inputs[1:] else first)
        head = keras.Model(inputs if inputs[1:] else inputs[0], outputs)
    return base, head


def batches_of(data: typing.Any, size: int) -> typing.Iterator[tuple]:
    """One pass over a dataset, a Sequence or arrays, as tuples that begin with the inputs."""
    if isinstance(data, tf.data.Dataset):
        yield from data
    elif isinstance(data, keras.utils.PyDataset):
        yield from (data[index] for index in range(data.num_batches))
    else:
        arrays = [np.asarray(each) for each in tf.nest.flatten(data)]
        for start in range(0, len(arrays[0]), size):
            yield (tf.nest.pack_sequence_as(data, [x[start : start + size] for x in arrays]),)


@contextlib.contextmanager
def saving_seldom(model: keras.Model, head: keras.Model, callbacks: list) -> typing.Iterator[None]:
    """A save outlasts many epochs now, so write checkpoints once a minute, and at the end."""
    plain = "ModelCheckpoint EarlyStopping ReduceLROnPlateau LearningRateScheduler CSVLogger"
    if any(type(x).__name__ not in plain.split() for x in tf.nest.flatten(callbacks)):
        yield  # such a callback may read the files
        return
    waiting: dict[str, tuple] = {}
    written = time.monotonic()

    def state() -> list:
        return [(x, x.numpy()) for x in (*head.weights, *model.optimizer.variables)]

    def write() -> None:
        nonlocal written
        for save, values in [*waiting.values(), (lambda: None, state())]:
            for variable, value in values:
                variable.assign(value)
            save()
        waiting.clear()
        written = time.monotonic()

    def later(save: typing.Callable, path: str, **options: object) -> None:
        waiting[path] = functools.partial(save, path, **options), state()
        if time.monotonic() - written > 60:
            write()

    model.save = functools.partial(later, model.save)
    model.save_weights = functools.partial(later, model.save_weights)
    try:
        yield
    finally:
        del model.save, model.save_weights
        write()


keras.utils.set_random_seed(0)
x = np.random.normal(size=(130, 16)).astype("float32")
y = (x[:, 0] > 0).astype("float32")
ds = tf.data.Dataset.from_tensor_slices((x, y)).batch(32).cache().shuffle(1000, seed=int(sys.argv[1]) if sys.argv[1:] else 0)
base = keras.Sequential([keras.Input((16,)), keras.layers.Dense(256, activation="relu")])
base.trainable = False
model = keras.Sequential([keras.Input((16,)), base, keras.layers.Dense(1, activation="sigmoid")])
model.compile("adam", "binary_crossentropy")
fit_on_features(model, ds, epochs=4, verbose=0)
print("RESULT steps in an epoch", int(model.optimizer.iterations) / 4)
