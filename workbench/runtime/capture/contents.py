"""Looks at what a `fit`'s data holds: how much is padding, and how much labels."""

import contextlib
import math
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from workbench.outline.job import Padding, PipelineFacts
from workbench.runtime.adapter import adapter, keras
from workbench.runtime.capture import sampling

ROWS, BATCHES = 2000, 8
USUAL = 95  # percent of the sequences
_OVER_TIME = (keras.layers.RNN, keras.layers.Conv1D, keras.layers.MultiHeadAttention)
_TAKE_PADDING = (keras.layers.Embedding, keras.layers.Masking)


def with_contents(facts: PipelineFacts, model: Any, inputs: Any, labels: Any) -> PipelineFacts:
    layers = adapter.all_layers(model)
    if all(any(isinstance(x, kinds) for x in layers) for kinds in (_OVER_TIME, _TAKE_PADDING)):
        facts = replace(facts, padding=_padding(_first_inputs(inputs)))
    if not isinstance(labels, np.ndarray):
        return facts
    rows = labels[:8]
    is_one_hot = rows.ndim > 1 and ((rows == 1).sum(-1) == 1).all() and np.isin(rows, (0, 1)).all()
    return replace(
        facts,
        input_bytes=sum(map(_bytes_of, tf.nest.flatten(inputs))),
        label_bytes=labels.nbytes,
        one_hot=labels.shape[-1] if is_one_hot else None,
    )


def with_holders(facts: PipelineFacts, data: Any) -> PipelineFacts:
    """Add what holds each of the inputs, labels and weights that `fit` got."""
    if not isinstance(data, tuple | list) or [stage.kind for stage in facts.stages] != ["arrays"]:
        return facts
    return replace(facts, holders=tuple(_holder(each) for each in data if each is not None))


def is_plain_array(part: Any) -> bool:
    """Tell whether it is a tensor, or a NumPy array of numbers."""
    is_numpy = isinstance(part, np.ndarray) and part.dtype.kind in "biuf"
    return is_numpy or isinstance(part, tf.Tensor)


def _holder(data: Any) -> str:
    if type(data).__module__.startswith("pandas"):
        return type(data).__name__ if type(data).__name__ in ("DataFrame", "Series") else ""
    if isinstance(data, list):
        return "arrays" if all(map(is_plain_array, data)) else ""
    return "array" if all(map(is_plain_array, tf.nest.flatten(data))) else ""


def with_trim(facts: PipelineFacts, model: Any, inputs: Any) -> PipelineFacts:
    """Add how much a batch could lose, if the model gives the same without its padded steps."""
    layers = adapter.all_layers(model)
    masks = any(isinstance(x, keras.layers.Masking) or getattr(x, "mask_zero", 0) for x in layers)
    batches = _first_inputs(inputs) if facts.padding and masks else []
    if not (facts.padding and batches):
        return facts
    if isinstance(inputs, np.ndarray):
        size = facts.batch_size or 1
        batches = [batches[0][at : at + size] for at in range(0, BATCHES * size, size)]
    with contextlib.suppress(Exception):  # whatever the model raises on another length
        arrays = [np.asarray(each) for each in batches if len(each)]
        used = [(x != 0).reshape(*x.shape[:2], -1).any((0, 2)) for x in arrays]
        batch, steps = min(zip(arrays, used, strict=True), key=lambda pair: pair[1].sum())
        whole, trimmed = (
            np.asarray(model(tf.constant(x), training=False)) for x in (batch, batch[:, steps])
        )
        if whole.shape == trimmed.shape and np.allclose(whole, trimmed, atol=1e-6):
            share = 1 - float(np.concatenate(used).mean())
            return replace(facts, padding=replace(facts.padding, trimmed=share))
    return facts


def _bytes_of(array: Any) -> int:
    """Return an input's size without reading it. One that does not tell is taken as float32."""
    values = math.prod(each or 1 for each in getattr(array, "shape", ()))
    return getattr(array, "nbytes", 4 * values)


def _first_inputs(data: Any) -> list[Any]:
    """Return some batches of the model's first input."""
    if isinstance(data, tf.data.Dataset):
        return [tf.nest.flatten(batch)[0] for batch in sampling.elements(data, BATCHES)]
    first = tf.nest.flatten(data)[0]
    return [first[:: max(1, len(first) // ROWS)]] if isinstance(first, np.ndarray) else []


def _padding(batches: list[Any]) -> Padding | None:
    arrays = [np.asarray(each) for each in batches if isinstance(each, np.ndarray | tf.Tensor)]
    used = [
        (each != 0).reshape(*each.shape[:2], -1).any(-1)
        for each in arrays
        if each.ndim > 1 and each.size and each.dtype.kind in "iuf"
    ]
    if not used:
        return None
    # From the first step that holds something to the last, since a zero may lie between them.
    spans = [x.shape[1] - x.argmax(1) - x[:, ::-1].argmax(1) for x in used]
    lengths = np.concatenate([span * x.any(1) for span, x in zip(spans, used, strict=True)])
    usual = lengths[lengths <= 2 * np.percentile(lengths, USUAL)]
    share = 1 - lengths.sum() / sum(each.size for each in used)
    return Padding(max(x.shape[1] for x in used), float(share), int(usual.min()), int(usual.max()))
