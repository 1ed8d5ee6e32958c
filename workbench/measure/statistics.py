"""Turns pairs of timed blocks into a speed-up, an interval and a verdict.

The interval is a confidence sequence: it holds at all looks together, so the comparison may stop
whenever the answer is known. docs/measuring.md explains it.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

Timing = tuple[float, float]  # examples, seconds

SAME_WITHIN = 0.05
FALSE_VERDICT_RATE = 0.01
INTERVAL_MISS_RATE = 0.05
FEWEST_PAIRS = 5
UNBOUNDED = 100  # an interval wider than this factor says nothing
# Two processes running one script differ by about this much, however long they are timed.
PROCESS_SPREAD = 0.008
# Precisions of the priors on effect / noise: sharp for huge, clear and faint effects in turn.
PRIORS = (0.02, 0.5, 8.0)
PRESUMED_CORRELATION = 3.0  # over the number of pairs
DRIFT_PAIRS, DRIFT_SCORE, DRIFT_SIZE = 12, 4.0, 0.08


@dataclass(frozen=True)
class Estimate:
    log_ratio: float
    noise: float  # the standard deviation of one pair, allowing for correlation
    pairs: int
    dropped: int = 0  # early pairs left out, because the ratio had not settled
    drifting: bool = False

    @property
    def speedup(self) -> float:
        return math.exp(self.log_ratio)

    @property
    def low(self) -> float:
        return math.exp(self.log_ratio - self.half_width())

    @property
    def high(self) -> float:
        return math.exp(min(self.log_ratio + self.half_width(), 700))

    def half_width(self, miss_rate: float = INTERVAL_MISS_RATE) -> float:
        radius = _radius(self.pairs, miss_rate)
        if math.isinf(radius):
            return math.inf
        processes = NormalDist().inv_cdf(1 - miss_rate / 2) * PROCESS_SPREAD
        return math.hypot(radius * self.noise, processes)

    @property
    def verdict(self) -> str:
        if self.pairs < FEWEST_PAIRS or self.drifting:
            return "unresolved"
        if self.low >= 1 - SAME_WITHIN and self.high <= 1 + SAME_WITHIN:
            return "same"
        if abs(self.log_ratio) > self.half_width(FALSE_VERDICT_RATE):
            return "faster" if self.log_ratio > 0 else "slower"
        return "unresolved"

    def after_more(self, factor: float) -> "Estimate":
        """Predict the estimate after `factor` times as many pairs, if it and the noise held."""
        return replace(self, pairs=math.ceil(self.pairs * factor), drifting=False)


def estimate(before: Sequence[Timing], after: Sequence[Timing]) -> Estimate:
    """Estimate the speed-up. `before[i]` and `after[i]` were timed next to each other."""
    (rate_before, off_before), (rate_after, off_after) = _rate(before), _rate(after)
    differences = off_after - off_before
    whole = Estimate(math.log(rate_after / rate_before), _noise(differences), len(differences))
    if not _has_trend(differences):
        return whole
    half = len(differences) // 2
    later = estimate(before[half:], after[half:])
    return replace(later, dropped=half + later.dropped, drifting=later.dropped > 0)


def throughput(blocks: Sequence[Timing]) -> tuple[float, float, float]:
    """Return the examples per second, with the low and high end of their interval."""
    rate, deviations = _rate(blocks)
    spread = Estimate(math.log(rate), _noise(deviations), len(blocks))
    return rate, spread.low, spread.high


def bounded(low: float | None, high: float | None) -> tuple[float, float] | tuple[None, None]:
    return (low, high) if low and high and high / low < UNBOUNDED else (None, None)


def deciding_interval(speedup: float, low: float, pairs: int) -> tuple[float, float]:
    """Return the wider interval that must leave out 1 for a verdict.

    `low` is the low end of the usual one.
    """
    width = min(_estimate_behind(speedup, low, pairs).half_width(FALSE_VERDICT_RATE), 700)
    return speedup / math.exp(width), speedup * math.exp(width)


def standard_error(speedup: float, low: float, pairs: int) -> float:
    """Return the standard error of the speed-up's logarithm.

    It is enough to bet on a change, but not for a verdict at any look.
    """
    return _estimate_behind(speedup, low, pairs).noise / math.sqrt(pairs)


def _estimate_behind(speedup: float, low: float, pairs: int) -> Estimate:
    unit = Estimate(math.log(speedup), 0.0, pairs)
    of_noise = math.sqrt(max(0.0, math.log(speedup / low) ** 2 - unit.half_width() ** 2))
    return replace(unit, noise=of_noise / _radius(pairs, INTERVAL_MISS_RATE) if of_noise else 0.0)


def drift(blocks: Sequence[Timing]) -> float | None:
    """Return the later half's throughput over the earlier half's, if they clearly differ."""
    if not _has_trend(_rate(blocks)[1]):
        return None
    half = len(blocks) // 2
    return _rate(blocks[half:])[0] / _rate(blocks[:half])[0]


def _rate(blocks: Sequence[Timing]) -> tuple[float, np.ndarray]:
    """Return the throughput, and each block's pull on its logarithm.

    It is total over total, so that a rare stall counts in full.
    """
    table = np.asarray(blocks, dtype=float)
    examples, seconds = table.mean(axis=0)
    return float(examples / seconds), table[:, 0] / examples - table[:, 1] / seconds


def _noise(deviations: np.ndarray) -> float:
    """Return the spread of the deviations, widened where neighbours are correlated."""
    squares = float(deviations @ deviations)
    if squares == 0:
        return 0.0
    correlation = float(deviations[1:] @ deviations[:-1]) / squares
    # A short series hides its correlation, so it is presumed to have some.
    correlation += PRESUMED_CORRELATION / len(deviations)
    correlation = min(max(correlation, 0.0), 0.8)
    return math.sqrt(squares / len(deviations) * (1 + correlation) / (1 - correlation))


def _has_trend(deviations: np.ndarray) -> bool:
    if len(deviations) < DRIFT_PAIRS:
        return False
    early, late = np.array_split(deviations, 2)
    shift = abs(float(late.mean() - early.mean()))
    error = math.sqrt(early.var(ddof=1) / len(early) + late.var(ddof=1) / len(late))
    return shift > DRIFT_SIZE and shift > DRIFT_SCORE * error


@functools.cache
def _radius(count: int, miss_rate: float) -> float:
    """Return the half-width, in standard deviations, where the t-test martingale is 1/miss_rate."""

    def evidence(radius: float) -> float:
        share = radius**2 / (1 + radius**2)
        logs = (
            math.log(prior / (count + prior)) / 2
            - count / 2 * math.log1p(-share * count / (count + prior))
            for prior in PRIORS
        )
        return sum(math.exp(min(each, 700)) for each in logs) / len(PRIORS)

    low, high = 0.0, 1000.0
    if evidence(high) < 1 / miss_rate:
        return math.inf
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (middle, high) if evidence(middle) < 1 / miss_rate else (low, middle)
    return high
