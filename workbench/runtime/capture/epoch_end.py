"""Finds out whether a Sequence only shuffles when an epoch ends, or may choose other examples."""

import itertools
import pickle
from typing import Any

import numpy as np

from workbench.runtime.adapter import adapter, is_keras
from workbench.runtime.capture import sampling

TELLING_LENGTH = 32  # in a shorter list, chance keeps many neighbours together


def reordered_unit(sequence: Any) -> str:
    """Return "examples" or "batches" if all that changes is their order, and else "".

    Each attribute that changes must keep its items, and have one for each example or batch.
    """
    if type(sequence).__name__ == "CachedBatches":
        sequence = sequence.source
    if hasattr(sequence, "image_data_generator") and _is_inherited(sequence):
        return "examples" if sequence.shuffle else ""
    states = []
    for _ in range(4):  # a short list may come out in the same order
        sequence.on_epoch_end()
        getattr(sequence, "on_epoch_begin", lambda: None)()
        states.append({name: _items(value) for name, value in vars(sequence).items()})
    batches, size = adapter.batches_in(sequence) or 0, sampling.leading_size(sequence[0]) or 0
    units = set()
    for before, after in itertools.pairwise(states):
        for old, new in ((before.get(x, []), after[x]) for x in after if after[x] != before.get(x)):
            if sorted(old) != sorted(new) or _keeps_neighbours(old, new):
                return ""
            all_are_read = (batches - 1) * size < len(new) <= batches * size
            units.add("examples" if all_are_read else "batches" if len(new) == batches else "")
    return units.pop() if len(units) == 1 else ""


def _is_inherited(sequence: Any) -> bool:
    return is_keras(type(sequence).on_epoch_end)


def _items(value: Any) -> list[int]:
    """Return a digest of each item of a list, an array or a table, or of a plain value."""
    value = value.to_numpy() if hasattr(value, "to_numpy") else value
    if isinstance(value, int | float | str):
        return [hash(value)]
    if isinstance(value, dict):
        return [hash(tuple(_items(each))) for each in value.values()]
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return list(map(_digest, value))
    return []


def _digest(item: Any) -> int:
    if isinstance(item, np.ndarray | np.generic) and item.dtype != object:
        return hash(item.tobytes())
    try:
        return hash(pickle.dumps(item))
    except (pickle.PicklingError, TypeError, AttributeError):
        return id(item)


def _keeps_neighbours(old: list[int], new: list[int]) -> bool:
    """Tell whether items move in groups, such as pairs, which a plain shuffle would part."""
    if len(set(old)) < max(len(old), TELLING_LENGTH):
        return False
    before, after = ({*map(frozenset, itertools.pairwise(each))} for each in (old, new))
    return len(before & after) > 0.4 * len(old)
