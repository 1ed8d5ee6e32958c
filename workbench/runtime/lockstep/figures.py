"""Folds arrays into figures that are small enough to keep for every step."""

import functools
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.outline.recording import Figure, FigureKind

WIDTH = 32
_BLOCK = 2**16


def figure(kind: FigureKind, name: str, values: Any, slack: float = 0.0) -> Figure:
    flat = np.asarray(values, "float64").ravel()
    folded = flat if flat.size <= WIDTH else fold(flat[None], WIDTH)[0]
    return Figure(kind, name, tuple(folded.tolist()), flat.size, zlib.crc32(flat.data), slack)


def figures_of_logs(logs: Any) -> dict[str, Figure]:
    named = logs.items() if isinstance(logs, Mapping) else ()
    arrays = ((str(name), np.asarray(value)) for name, value in named)
    return {name: figure("log", name, value) for name, value in arrays if is_numeric(value)}


def is_numeric(array: np.ndarray) -> bool:
    return array.dtype.kind in "biuf" or array.dtype.name == "bfloat16"


def fold(rows: np.ndarray, width: int) -> np.ndarray:
    """Return `width` sums of each row's entries under random signs: a count sketch.

    Unlike a sample, it shows a change in any few entries, as of an embedding.
    """
    sums = np.zeros((len(rows), width))
    for number, start in enumerate(range(0, rows.shape[1], _BLOCK)):
        block = rows[:, start : start + _BLOCK]
        signed = block * signs(block.shape[1], offset=number)
        padded = np.pad(signed, ((0, 0), (0, -block.shape[1] % width)))
        sums += padded.reshape(len(rows), -1, width).sum(1)
    return sums


def signs(count: int, offset: int = 0) -> np.ndarray:
    """Return ones with random signs, which are the same in every process."""
    start = offset % _BLOCK
    return _signs()[start : start + count] if count <= _BLOCK else np.resize(_signs()[1:], count)


@functools.cache
def _signs() -> np.ndarray:
    return np.random.RandomState(0).choice(np.array([-1, 1], "float32"), 2 * _BLOCK)
