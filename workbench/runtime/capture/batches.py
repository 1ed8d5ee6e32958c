"""Finds out what gives other results when batches change: maps, losses and metrics."""

import functools
from typing import Any

import tensorflow as tf

from workbench.runtime.adapter import adapter, is_keras, keras
from workbench.runtime.capture import randomness, sampling

SAMPLE = 7  # unlike the usual lengths of an axis, so that a wrong broadcast fails
_OVER_THE_BATCH = ("Dice", "Tversky", "Circle", "dice", "tversky", "circle")
_ENDS_MASK = (
    keras.layers.GlobalAveragePooling1D,
    keras.layers.GlobalMaxPooling1D,
    keras.layers.Flatten,
)


def takes_batches(dataset: Any) -> bool:
    """Whether a map gives on a batch just what it gives on each of its elements."""
    source = sampling.inputs_of(dataset)[0]
    specs = tf.nest.flatten([source.element_spec, dataset.element_spec])
    if not all(isinstance(x, tf.TensorSpec) and x.shape.is_fully_defined() for x in specs):
        return False
    try:
        batched = source.batch(SAMPLE).map(dataset._map_func._func)
        if batched.element_spec != dataset.batch(SAMPLE).element_spec:
            return False
        elements = sampling.elements(source, SAMPLE)
        unlike = [_scaled(each, number) for number, each in enumerate(elements, 1)]
        return len(elements) > 1 and all(
            randomness.equal(
                sampling.apply_map(batched, _stacked(sample)),
                _stacked([sampling.apply_map(dataset, each) for each in sample]),
            )
            for sample in (elements, elements[:1], unlike)
        )
    except Exception:  # whatever the user's function raises, it does not take batches
        return False


def _stacked(elements: list[Any]) -> Any:
    return tf.nest.map_structure(lambda *parts: tf.stack(parts), *elements)


def _scaled(element: Any, divisor: int) -> Any:
    """Pictures often share their largest value, which would hide a maximum over the batch."""

    def scaled(part: Any) -> Any:
        if part.dtype.is_floating:
            return part / divisor
        return part // divisor if part.dtype.is_integer else part

    return tf.nest.map_structure(scaled, element)


def needs_batch_size(model: Any) -> str | None:
    """What could make validation's results depend on the size of its batches."""
    if type(model).test_step is not keras.Model.test_step:
        return "your test_step"
    if type(model).compute_loss is not keras.Model.compute_loss:
        return "your compute_loss"
    for layer in adapter.all_layers(model):
        if getattr(layer, "stateful", False) or getattr(layer, "activity_regularizer", None):
            return f"the layer {layer.name!r}"
        call = getattr(type(layer).call, "__code__", None)
        if call and not is_keras(type(layer)) and "add_loss" in call.co_names:
            return f"the layer {layer.name!r}"
        in_training = any(node.keywords.get("training") for node in adapter.calls_of(layer))
        if in_training and any(hasattr(each, "moving_mean") for each in adapter.all_layers(layer)):
            return f"the layer {layer.name!r}"
    # Keras averages over a batch's unmasked steps, and then over batches by their rows.
    if _gives_mask(model, False):
        return "a loss under a mask"
    # It averages each output's own loss over the batches, whatever their sizes.
    if max(len(tf.nest.flatten(getattr(model, x, None))) for x in ("loss", "outputs")) > 1:
        return "each output's loss"
    is_functional = adapter.graph_of(model) and not isinstance(model, keras.Sequential)
    if is_functional and any(each.shape[0] for each in model.inputs):
        return "the model's input"
    metrics = compiled.metrics if (compiled := adapter.compiled(model)) else []
    # As a metric, a loss gives one figure for a batch, and all batches count alike.
    of_batches = [each for each in metrics if isinstance(each, keras.losses.Loss)]
    for each in tf.nest.flatten([getattr(model, "loss", None), metrics]):
        if each is not None and (each in of_batches or not _is_mean_of_examples(each)):
            return str(getattr(each, "name", None) or getattr(each, "__name__", each))
    return None


def _is_mean_of_examples(measure: Any) -> bool:
    if isinstance(measure, str):
        return measure not in _OVER_THE_BATCH
    function = getattr(measure, "fn", None) or getattr(measure, "_fn", None) or measure
    if getattr(function, "__name__", "") in _OVER_THE_BATCH:
        return False
    options = getattr(measure, "_fn_kwargs", {})
    is_loss = isinstance(measure, keras.losses.Loss)
    if options.get("axis") == 0 or (is_loss and options.get("ignore_class") is not None):
        return False
    is_mean = not is_loss or measure.reduction in ("sum_over_batch_size", "mean", "auto")
    return is_keras(measure) and is_keras(function) and is_mean


def _gives_mask(layer: Any, given: bool) -> bool:
    """Tell whether a layer's output may carry a mask. `given` says whether its input does."""
    if isinstance(layer, keras.Sequential):
        return functools.reduce(lambda masked, x: _gives_mask(x, masked), layer.layers, given)
    if graph := adapter.graph_of(layer):
        masked = set(map(id, layer.inputs)) if given else set()
        for node in graph:
            if _gives_mask(node.operation, any(id(x) in masked for x in node.inputs)):
                masked.update(map(id, node.outputs))
        return any(id(each) in masked for each in layer.outputs)
    if not isinstance(layer, keras.layers.Layer):
        return given
    if isinstance(layer, _ENDS_MASK) or not getattr(layer, "return_sequences", True):
        return False
    return given or any(map(_makes_mask, adapter.all_layers(layer)))


def _makes_mask(layer: Any) -> bool:
    own = not is_keras(type(layer).compute_mask) or callable(getattr(layer, "mask", None))
    return own or getattr(layer, "mask_zero", False) or isinstance(layer, keras.layers.Masking)
