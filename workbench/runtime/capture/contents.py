"""Looks at what a `fit`'s data holds: how much is padding, and how much labels."""

import math
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from workbench.outline.job import Padding, PipelineFacts
from workbench.runtime import keras_internals
from workbench.runtime.capture import sampling

ROWS, BATCHES = 2000, 8
USUAL = 95  # percent of the sequences
_OVER_TIME = (keras.layers.RNN, keras.layers.Conv1D, keras.layers.MultiHeadAttention)
_TAKE_PADDING = (keras.layers.Embedding, keras.layers.Masking)


def with_contents(facts: PipelineFacts, model: Any, inputs: Any, labels: Any) -> PipelineFacts:
    layers = keras_internals.all_layers(model)
    if all(any(isinstance(x, kinds) for x in layers) for kinds in (_OVER_TIME, _TAKE_PADDING)):
        facts = replace(facts, padding=_padding(_first_inputs(inputs)))
    if not isinstance(labels, np.ndarray):
        return facts
    rows = labels[:8]
    is_one_hot = rows.ndim > 1 and ((rows == 1).sum(-1) == 1).all() and np.isin(rows, (0, 1)).all()
    return replace(
        facts,
        input_bytes=sum(map(_bytes_of, keras.tree.flatten(inputs))),
        label_bytes=labels.nbytes,
        one_hot=labels.shape[-1] if is_one_hot else None,
    )


def _bytes_of(array: Any) -> int:
    """Return an input's size without reading it. One that does not tell is taken as float32."""
    values = math.prod(each or 1 for each in getattr(array, "shape", ()))
    return getattr(array, "nbytes", 4 * values)


def _first_inputs(data: Any) -> list[Any]:
    """Return some batches of the model's first input."""
    if isinstance(data, tf.data.Dataset):
        return [tf.nest.flatten(batch)[0] for batch in sampling.elements(data, BATCHES)]
    first = keras.tree.flatten(data)[0]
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
