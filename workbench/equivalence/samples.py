"""Tests on samples of examples. Each raises a false alarm far less than once in a thousand."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

KS_LIMIT = 2.7  # Kolmogorov's, for a chance of one in a million
OUTLIERS = 12  # that all come from one of two equal samples, with a chance of 2**-12


def batch_numbers(sizes: Sequence[int]) -> np.ndarray:
    return np.repeat(np.arange(len(sizes)), sizes)


def independent_count(values: np.ndarray, sizes: Sequence[int]) -> float:
    """Return how many independent values these are worth. A batch may share one draw."""
    if not values.var():
        return len(values)
    counts = np.maximum(sizes, 1)
    means = np.bincount(batch_numbers(sizes), values, len(sizes)) / counts
    between = (counts * (means - values.mean()) ** 2).sum() / max(len(sizes) - 1, 1)
    return len(values) / max(1.0, between / values.var())


def are_unlike(old: np.ndarray, new: np.ndarray, counts: tuple[float, float]) -> bool:
    """Tell whether two samples, worth so many independent values, have other distributions."""
    points = np.concatenate([old, new])
    below = [np.searchsorted(np.sort(each), points, "right") / len(each) for each in (old, new)]
    return bool(
        abs(below[0] - below[1]).max() > KS_LIMIT * math.sqrt(1 / counts[0] + 1 / counts[1])
    )


def are_kept(earlier: Sequence[object], later: Sequence[object]) -> np.ndarray:
    """Return, for each of the later entries, whether an earlier one is left that equals it."""
    left, kept = Counter(earlier), np.zeros(len(later))
    for at, each in enumerate(later):
        if left[each]:
            left[each] -= 1
            kept[at] = 1
    return kept


def positions(first: Sequence[int], second: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return where each entry that comes just once in both stands, in the order of the second."""
    found = [np.unique(each, return_index=True, return_counts=True) for each in (first, second)]
    (a, at_a), (b, at_b) = ((values[n == 1], at[n == 1]) for values, at, n in found)
    _, in_a, in_b = np.intersect1d(a, b, assume_unique=True, return_indices=True)
    order = np.argsort(at_b[in_b])
    return at_a[in_a][order], at_b[in_b][order]


def pairs_within(*groups: np.ndarray) -> int:
    """Return the number of pairs of entries that agree in each of these columns."""
    counts = np.unique(np.stack(groups), axis=1, return_counts=True)[1]
    return int((counts * (counts - 1)).sum() // 2)
