"""The speed-up between two versions of a program, and its interval, from rounds of whole runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import NamedTuple

from workbench.diagnostics.program_time import IMPORT, ProgramTime
from workbench.measure.statistics import SAME_WITHIN
from workbench.outline import parts
from workbench.outline.whole_run import Event

ERRORS = 2.5  # standard errors on each side, since every round is a chance to stop
# Shares by which two runs of one program differ, beyond the scatter of their own epochs.
IN_TURNS, ONE_AFTER_THE_OTHER, PROJECTED = 0.02, 0.06, 0.03
WATCHED = 2  # seconds of epochs, with fewer of which a projection is less sure still
ONCE = 0.05  # of what is done only once, and so shows no scatter


class Round(NamedTuple):
    """One run of each version."""

    old: ProgramTime
    new: ProgramTime

    @property
    def log_ratio(self) -> float:
        return math.log(self.old.total / self.new.total)

    @property
    def variance(self) -> float:
        """That of `log_ratio`."""
        processes = IN_TURNS if self.old.count(Event.STRETCH) else ONE_AFTER_THE_OTHER
        watched = (max(x.sheet.ran_seconds - _once(x), 0.1) for x in self if x.is_projected)
        projection = max((PROJECTED * math.sqrt(max(1, WATCHED / x)) for x in watched), default=0)
        own = ((x.count(Event.VARIANCE) + (ONCE * _once(x)) ** 2) / x.total**2 for x in self)
        return processes**2 + projection**2 + sum(own)


@dataclass(frozen=True)
class VersionGain:
    speedup: float
    low: float
    high: float

    @classmethod
    def of(cls, rounds: Sequence[Round]) -> "VersionGain":
        speedup = sum(each.old.total for each in rounds) / sum(each.new.total for each in rounds)
        expected = math.sqrt(fmean(each.variance for each in rounds))
        seen = stdev(each.log_ratio for each in rounds) if rounds[1:] else 0.0
        width = math.exp(ERRORS * max(expected, seen) / math.sqrt(len(rounds)))
        return cls(speedup, speedup / width, speedup * width)

    @property
    def verdict(self) -> str:
        if self.low >= 1 - SAME_WITHIN and self.high <= 1 + SAME_WITHIN:
            return "same"
        if self.low <= 1 <= self.high:
            return "unresolved"
        return "faster" if self.speedup > 1 else "slower"


def _once(time: ProgramTime) -> float:
    """Return the seconds outside the epochs. Both versions are given one time for the import."""
    return time.seconds(lambda each: not parts.is_in_epochs(each.part) and each.call != IMPORT)
