"""Turns a batch into arrays that another process can read, and back into a step's input."""

from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.util import nest

from workbench.runtime.fetching import is_array

Parts = dict[tuple, Any]  # a batch's arrays, by their place in its structure


def gathered(batch: Any) -> Any:
    """Return a batch whole, where each replica has a part of it."""

    def whole(part: Any) -> Any:
        is_split = isinstance(part, tf.distribute.DistributedValues)
        return tf.concat(part.values, 0) if is_split else part

    return tf.nest.map_structure(whole, batch)


def parts_of(batch: Any) -> Parts:
    """Return a batch's arrays. Ragged and sparse ones stay tensors, which can be pickled."""
    places = nest.flatten_with_tuple_paths(batch)
    return {place: _plain(part) for place, part in places if is_array(part)}


def _plain(part: Any) -> Any:
    return np.asarray(part) if isinstance(part, tf.Tensor) else part


def in_place_of(own: Any, parts: Parts, spec: Any = None) -> Any:
    """Return a batch like `own` that holds these arrays, or None if they are of another form.

    Without a `spec`, each must have the rank of the one that it replaces.
    """
    places = nest.flatten_with_tuple_paths(own)
    if [place for place, part in places if is_array(part)] != list(parts):
        return None
    shapes = {p: getattr(x, "shape", None) for p, x in nest.flatten_with_tuple_paths(spec)}
    flat = []
    for place, part in places:
        if is_array(part):
            given, shape = parts[place], shapes.get(place)
            if len(given.shape) != len(part.shape) or _kind(given) != _kind(part):
                return None
            if shape is not None and not shape.is_compatible_with(given.shape):
                return None
            part = _like(part, given)
        flat.append(part)
    return tf.nest.pack_sequence_as(own, flat)


def _kind(part: Any) -> str:
    if not isinstance(part, np.ndarray | tf.Tensor):
        return type(part).__name__
    return np.dtype(getattr(part.dtype, "as_numpy_dtype", part.dtype)).kind.replace("u", "i")


def _like(own: Any, given: Any) -> Any:
    if isinstance(own, np.ndarray):
        return given.astype(own.dtype) if own.dtype.kind in "fiu" else given.copy()
    return tf.cast(tf.constant(given), own.dtype) if isinstance(own, tf.Tensor) else given


def spec_of(iterator: Any) -> Any:
    """Return the spec of an iterator's batches, with all replicas' parts together."""

    def whole(spec: Any) -> Any:
        spec = getattr(spec, "_value_specs", [spec])[0]
        is_split = isinstance(spec, tf.TensorSpec) and spec.shape.rank
        return tf.TensorSpec([None, *spec.shape[1:]], spec.dtype) if is_split else spec

    is_plain = isinstance(iterator, tf.data.Iterator)
    return (
        iterator.element_spec if is_plain else tf.nest.map_structure(whole, iterator.element_spec)
    )


def dataset_of(batch: Any, spec: Any, strategy: Any) -> Any:
    """Return a dataset of one batch, which a step cannot tell from the loop's own."""
    with tf.device("CPU:0"):
        dataset = tf.data.Dataset.from_tensors(batch)
    dataset._structure = spec  # or its static shapes would give another trace than a real run has
    return strategy.experimental_distribute_dataset(dataset)


def rebatched(batches: list[Parts], size: int) -> list[Parts]:
    """Return the same examples in batches of this size, if they can be joined."""
    try:
        joined = {place: np.concatenate([each[place] for each in batches]) for place in batches[0]}
    except ValueError:
        return batches
    starts = range(0, size_of(joined), size)
    return [{place: rows[at : at + size] for place, rows in joined.items()} for at in starts]


def example_shapes(parts: Parts) -> list[tuple]:
    return [tuple(part.shape[1:]) for part in parts.values()]


def size_of(parts: Parts) -> int:
    return next((int(part.shape[0]) for part in parts.values() if len(part.shape)), 0)
