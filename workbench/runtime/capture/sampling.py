"""Takes a few elements from a stage of tf.data, and sizes them, without filling its buffers."""

import itertools
import math
import time
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.data.util import structure

SAMPLE = 4
SAMPLE_SECONDS = 0.15
_SAME_ELEMENTS = ("Shuffle", "Repeat", "Prefetch", "Options", "Cache", "Take", "Skip")


def inputs_of(dataset: Any) -> list[Any]:
    # A reader such as TextLineDataset calls itself a source, even over a dataset of names.
    return list(getattr(dataset, "_impl", dataset)._inputs())


def is_map(dataset: Any) -> bool:
    return type(dataset).__name__.lstrip("_") in ("MapDataset", "ParallelMapDataset")


def elements(dataset: Any, count: int | None = None) -> list[Any]:
    """That many, or as many as come quickly."""
    if any(word in type(dataset).__name__ for word in _SAME_ELEMENTS):
        return elements(inputs_of(dataset)[0], count)
    if is_map(dataset):
        inputs = elements(inputs_of(dataset)[0], count)
        return _first((apply_map(dataset, each) for each in inputs), count)
    # Destroying an iterator waits for its autotuning thread, which can sleep for seconds.
    options = tf.data.Options()
    options.autotune.enabled = False
    return _first(dataset.take(count or SAMPLE).with_options(options), count)


def apply_map(dataset: Any, element: Any) -> Any:
    tensors = structure.to_tensor_list(inputs_of(dataset)[0].element_spec, element)
    results = dataset._map_func.function(*tensors)
    return structure.from_compatible_tensor_list(dataset.element_spec, tf.nest.flatten(results))


def static_bytes(dataset: Any) -> int | None:
    """The size of one element, where its type says so."""
    total = 0
    for spec in tf.nest.flatten(dataset.element_spec):
        if not isinstance(spec, tf.TensorSpec) or spec.dtype == tf.string:
            return None
        if not spec.shape.is_fully_defined():
            return None
        total += math.prod(spec.shape) * spec.dtype.size
    return total


def mean_bytes(sample: list[Any]) -> int | None:
    return sum(map(size_of, sample)) // len(sample) if sample else None


def size_of(element: Any) -> int:
    total = 0
    for part in tf.nest.flatten(element, expand_composites=True):
        if isinstance(part, tf.Tensor) and part.dtype == tf.variant:
            continue
        array = np.asarray(part)
        is_text = array.dtype == object and all(isinstance(x, bytes) for x in array.flat)
        total += sum(map(len, array.flat)) if is_text else array.nbytes
    return total


def leading_size(batch: Any) -> int | None:
    parts = tf.nest.flatten(batch)
    shape = list(np.shape(parts[0])) if parts else []
    size = next(iter(shape), None)
    return None if size is None else int(size)


def _first(values: Any, count: int | None) -> list[Any]:
    if count is not None:
        return list(itertools.islice(values, count))
    taken, deadline = [], time.monotonic() + SAMPLE_SECONDS
    for value in itertools.islice(values, SAMPLE):
        taken.append(value)
        if time.monotonic() > deadline:
            break
    return taken
