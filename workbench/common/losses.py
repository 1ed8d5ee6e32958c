"""Tells whether two runs had the same loss."""

import enum
import math
from collections.abc import Sequence
from statistics import fmean


class Tolerance(enum.Enum):
    """The share by which two mean losses may differ, by what the runs had in common."""

    ONE_STEP = 0.002  # from the same weights, on the same batch
    SAME_BATCHES = 0.02  # rounding compounds over some steps
    OTHER_DRAWS = 0.1  # as where XLA makes other dropout masks
    OTHER_BATCHES = 0.25


def losses_agree(old: Sequence[float], new: Sequence[float], tolerance: Tolerance) -> bool:
    """Whether the mean losses of two runs are as close as expected. Only finite losses agree."""
    if not all(map(math.isfinite, (*old, *new))):
        return False
    share = tolerance.value
    return math.isclose(fmean(old), fmean(new), rel_tol=share, abs_tol=share / 100)
