"""Finds out what gives other results when batches change: maps, losses and metrics."""

from typing import Any

import keras
import tensorflow as tf

from workbench.runtime.capture import randomness, sampling

SAMPLE = 7  # unlike the usual lengths of an axis, so that a wrong broadcast fails
_OVER_THE_BATCH = ("Dice", "Tversky", "Circle", "dice", "tversky", "circle")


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
    for layer in model._flatten_layers():
        if getattr(layer, "stateful", False) or getattr(layer, "activity_regularizer", None):
            return f"the layer {layer.name!r}"
        call = getattr(type(layer).call, "__code__", None)
        if call and not _is_keras(type(layer)) and "add_loss" in call.co_names:
            return f"the layer {layer.name!r}"
    if any(getattr(each, "shape", (None,))[0] for each in getattr(model, "_inputs", None) or ()):
        return "the model's input"
    compiled = getattr(model, "_compile_metrics", None)
    metrics = [getattr(compiled, f"_user_{name}", None) for name in ("metrics", "weighted_metrics")]
    for each in keras.tree.flatten([getattr(model, "loss", None), metrics]):
        if each is not None and not _is_mean_of_examples(each):
            return str(getattr(each, "name", None) or getattr(each, "__name__", each))
    return None


def _is_mean_of_examples(measure: Any) -> bool:
    if isinstance(measure, str):
        return measure not in _OVER_THE_BATCH
    function = getattr(measure, "fn", None) or getattr(measure, "_fn", None) or measure
    if getattr(function, "__name__", "") in _OVER_THE_BATCH:
        return False
    sums = getattr(measure, "reduction", None) == "sum"
    return _is_keras(measure) and _is_keras(function) and not sums


def _is_keras(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("keras.")
