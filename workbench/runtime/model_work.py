"""Finds the work that a model repeats: a frozen base, frozen batch norms, and recurrent loops."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from workbench.knobs.kernels import pointwise_matmul
from workbench.knobs.model_work import fold_frozen, frozen_features
from workbench.outline.job import FrozenBase, ModelFacts
from workbench.runtime.adapter import adapter, is_keras, keras
from workbench.runtime.capture import epoch_end, randomness

# A knob's own code tells what it could do for a model.
_CODE = adapter.dialect.load(
    keras,
    *fold_frozen.PATCHING,
    *(knob.SNIPPET for knob in (frozen_features, fold_frozen, pointwise_matmul)),
)
split_frozen, foldable_pairs = _CODE["split_frozen"], _CODE["foldable_pairs"]
is_pointwise = _CODE["is_pointwise"]

PARTLY_FROZEN = (
    "{name} is only partly frozen, and is called as one layer. Build the head on its .output, "
    "and its frozen layers can be split off."
)
RANDOM = (
    "{name} is random in training, so the frozen base gives different features in every epoch. "
    "frozen_augmentation=True gives up that randomness."
)
ALREADY = "The script trains on features already. To undo that, call model.fit again."
BACKWARD_COST = 3  # a layer that learns costs this many forward passes
SAMPLE_SIZE = 96  # for an axis of any length


def with_work(facts: ModelFacts, model: Any) -> ModelFacts:
    """Add what can be told of a model's work without running it."""
    layers = adapter.all_layers(model)
    loops = [x for x in layers if isinstance(x, keras.layers.RNN) and not x.unroll]
    folded = sum(_cost(conv) for conv, _ in foldable_pairs(model))
    convolutions = [x for x in layers if hasattr(x, "kernel_size")]
    pointwise = [x for x in convolutions if is_pointwise(x)]
    total = _total_cost(model)  # 0 until it is built
    return replace(
        facts,
        foldable=folded and folded / total,
        recurrent_lengths=tuple(map(_length, loops)),
        pointwise=sum(map(_cost, pointwise)) / total if total else len(pointwise) / len(layers),
        convolves=bool(convolutions),
    )


def with_bases(facts: ModelFacts, model: Any, data: Any) -> ModelFacts:
    """Add the frozen base as it is, and without what is random in it. `fit` got the `data`."""
    base = steady = FrozenBase()
    try:
        if _holds_frozen(model):
            base, steady = _bases(model, data)
        if not steady.obstacle and isinstance(data, adapter.sequence):
            unit = epoch_end.reordered_unit(data)
            base, steady = (replace(each, data_reorders=unit) for each in (base, steady))
    except Exception as error:  # whatever the user's layers raise must not end the survey
        base = steady = FrozenBase(f"The model cannot be split after its frozen layers: {error}")
    return replace(with_work(facts, model), base=base, steady_base=steady)


def _bases(model: Any, data: Any) -> tuple[FrozenBase, FrozenBase]:
    inputs = data.element_spec[0] if isinstance(data, tf.data.Dataset) else data
    if isinstance(inputs, dict) and "frozen_features" in inputs:
        return FrozenBase(ALREADY), FrozenBase(ALREADY)
    shapes = _input_shapes(data)
    if not model.built and isinstance(model, keras.Sequential):
        model.build(shapes[0])
    if obstacle := _why_not_split(model):
        return FrozenBase(obstacle), FrozenBase(obstacle)
    base, steady = (split_frozen(model, keep)[0] for keep in (True, False))
    if not _total_cost(steady):
        partly = [
            x for x in model.layers if adapter.weights(x, trainable=True) and _holds_frozen(x)
        ]
        base = FrozenBase(PARTLY_FROZEN.format(name=partly[0].name)) if partly else FrozenBase()
        return base, base
    sample = _sample(steady, shapes)
    features = steady(sample, training=False)
    masks = [getattr(x, "_keras_mask", None) for x in tf.nest.flatten(features)]
    if steady.losses or any(mask is not None for mask in masks):
        obstacle = "The frozen layers give a mask or a loss, which features alone would lose."
        return FrozenBase(obstacle), FrozenBase(obstacle)
    without_random = _described(model, steady, features)
    drawing = next((x for x in adapter.all_layers(steady) if adapter.draws(x)), steady.layers[-1])
    random = FrozenBase(RANDOM.format(name=drawing.name))
    if 2 * _total_cost(base) < _total_cost(steady):
        return random, without_random
    if len(base.layers) != len(steady.layers):
        features = base(sample, training=False)
    # A layer of the user's own may draw in ways that its attributes do not show.
    in_training = base(sample, training=True)
    same = all(map(np.array_equal, tf.nest.flatten(features), tf.nest.flatten(in_training)))
    if not same or _own_layers_draw(base, sample):
        return random, without_random
    return _described(model, base, features), without_random


def _own_layers_draw(base: Any, sample: Any) -> bool:
    """Tell from the graph whether a layer draws. A rare draw seldom shows in a sample."""
    kinds = {type(layer) for layer in adapter.all_layers(base)}
    if keras.layers.Lambda not in kinds and all(map(is_keras, kinds)):
        return False
    graph = tf.function(lambda x: base(x, training=True)).get_concrete_function(sample).graph
    return randomness.draws(randomness.operations_in(graph))


def _why_not_split(model: Any) -> str | None:
    if not adapter.graph_of(model):
        return "Only a functional or Sequential model can be split after its frozen layers."
    methods = ("call", "fit", "train_step", "test_step", "compute_loss", "compute_metrics")
    for name in methods:
        owner = next(each for each in type(model).__mro__ if name in vars(each))
        if not is_keras(owner):
            return f"The model has its own {name}, which may need the inputs themselves."
    if any(type(x).__name__ in ("AddLoss", "AddMetric") for x in adapter.all_layers(model)):
        return "The model adds a loss or a metric of its own, which its head alone would lose."
    if model.distribute_strategy.num_replicas_in_sync > 1:
        return "The model is distributed, and the features would be computed on one device."
    return None


def _described(model: Any, base: Any, features: Any) -> FrozenBase:
    size = sum(4 * math.prod(x.shape[1:]) for x in tf.nest.flatten(features))
    any_shape = any(None in x.shape[1:] for x in base.outputs)
    return FrozenBase(None, _total_cost(base) / _total_cost(model), size, any_shape)


def _input_shapes(data: Any) -> list[tuple[int | None, ...]]:
    if isinstance(data, tf.data.Dataset):
        data = data.element_spec[0]
    elif isinstance(data, adapter.sequence):
        data = data[0][0]
    return [(None, *getattr(x, "shape", ())[1:]) for x in tf.nest.flatten(data)]


def _sample(base: Any, shapes: list[tuple[int | None, ...]]) -> Any:
    random, made = np.random.default_rng(0), []
    for at, tensor in enumerate(base.inputs):
        known = shapes[at] if None in tensor.shape[1:] and at < len(shapes) else ()
        shape = known if len(known) == len(tensor.shape) else tensor.shape
        values = random.uniform(0, 2, [2, *(size or SAMPLE_SIZE for size in shape[1:])])
        dtype = tf.as_dtype(tensor.dtype)
        made.append(tf.constant(values.astype(str if dtype == tf.string else dtype.as_numpy_dtype)))
    return tf.nest.pack_sequence_as(base.input, made)


def _is_frozen(layer: Any) -> bool:
    return not layer.trainable and bool(not layer.built or adapter.weights(layer))


def _holds_frozen(layer: Any) -> bool:
    return any(map(_is_frozen, adapter.all_layers(layer)))


def _total_cost(model: Any) -> float:
    return sum(map(_cost, adapter.all_layers(model)))


def _cost(layer: Any) -> float:
    """Estimate the multiplications for one example: each own weight, at each position."""
    if isinstance(layer, keras.layers.Embedding):  # it only looks them up
        return 0
    weights = sum(math.prod(x.shape) for x in adapter.own_weights(layer) if len(x.shape) > 1)
    outputs = next((node.outputs for node in adapter.calls_of(layer) if weights), ())
    positions = math.prod(size or 8 for size in outputs[0].shape[1:-1]) if outputs else 1
    return weights * positions * (BACKWARD_COST if layer.trainable else 1)


def _length(layer: Any) -> int | None:
    """Return the sequences' length: 0 where it varies, None where the layer is not built yet."""
    shape = adapter.sequences_shape(layer)
    if not (isinstance(shape, tuple | list) and shape[1:] and isinstance(shape[1], int | None)):
        return None
    return 0 if shape[1] is None else shape[1]
