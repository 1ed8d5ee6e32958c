"""Decides when to leave out the rest of a loop, and projects what that would have taken."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from workbench.outline.parts import STALLS
from workbench.outline.whole_run import Activity, Count, Event, Growth, Lines
from workbench.runtime.whole.ledger import Ledger, Mark

MARK_SECONDS = 0.02  # quicker turns share a mark
# Shares of the run's allowance, for which a loop is watched before it is cut.
WATCHED, WATCHED_WHEN_LATE = 0.1, 0.04
SHORTEST_WATCH = 0.2  # seconds, which hold enough samples to say where they went
MUCH_SECONDS = 10
DRIFT = 0.15  # by which a machine's speed may change over a run
SLOWING = 1.4  # the last third of the turns, against the first
SURE_SECONDS = 2  # of that third's excess. Less may be other load on the machine
GROWING_BYTES = 100_000_000
FEWEST_FOR_A_TREND = 6  # turns
MOST_RESTARTS = 2  # TensorFlow traces again for a second shape, and then for any


class Turn(NamedTuple):
    done: int
    mark: Mark
    memory: int


class Repeat:
    """The turns of one loop: the steps of a pass, the epochs, or any other `for`.

    The first turn is no guide to the others, so the marks begin at its end.
    """

    def __init__(
        self, ledger: Ledger, length: float | None, memory: Callable[[], int] = lambda: 0
    ) -> None:
        self.length, self.done, self._restarts = length, 0, 0
        self.turns: list[Turn] = []
        self._ledger, self._memory = ledger, memory

    def turn(self) -> bool:
        """Count a turn that has ended, and tell whether it got a mark."""
        self.done += 1
        if self.turns and self._ledger.now() - self.turns[-1].mark.real < MARK_SECONDS:
            return False
        self.turns.append(Turn(self.done, self._ledger.mark(), self._memory()))
        return True

    def watch_afresh(self) -> None:
        """Forget the turns so far, since this one traced, unless the loop keeps doing so."""
        if self.turns and self._restarts < MOST_RESTARTS:
            self.turns, self._restarts = [], self._restarts + 1

    @property
    def watched(self) -> int:
        return self.done - self.turns[0].done + 1

    @property
    def left(self) -> float:
        return max(0.0, (self.length or 0) - self.done)

    @property
    def watched_seconds(self) -> float:
        return self.turns[-1].mark.real - self.turns[0].mark.real

    @property
    def turn_seconds(self) -> float:
        """The mean of the later turns, had nothing in them been skipped."""
        return _mean(self._steady, self.turns[-1])

    @property
    def variance(self) -> float:
        """That of the seconds of all the turns, without tf.data's stalls.

        It compares neighbours, so a trend is no noise.
        """
        spans = [_unstalled(*pair) for pair in pairwise(self.turns)]
        if len(spans) < 2:
            return 0.0
        each = fmean((later - earlier) ** 2 for earlier, later in pairwise(spans)) / 2
        return each * len(spans)

    def project(self, skipped: float, may_stop_early: bool = False) -> None:
        """Add so many turns to the ledger, like the later ones that ran."""
        start, end = self._steady, self.turns[-1]
        seconds = flat = skipped * self.turn_seconds
        thirds = [_mean(*pair) for pair in pairwise(self._thirds())]
        spread = max(thirds[1:]) / min(thirds[1:]) - 1 if thirds else DRIFT
        doubt = min(max(DRIFT, spread), 0.5)
        most = flat
        if self._slows(by=0):
            first, _, last = self._trend()
            slope = (last - first) / (2 / 3 * (self.done - 1))
            most = skipped * (thirds[2] + slope * (self.done / 6 + skipped / 2))
            seconds = most if self._slows() else flat
        times, share = (skipped / (end.done - each.done) for each in (start, self.turns[0]))
        inner = self._ledger.totals(start.mark, end.mark)[Count(Event.VARIANCE)]
        self._ledger.repeat(start.mark, end.mark, seconds, times)
        # A few turns show no scatter of their own, and still have that of what they projected.
        variance = max(self.variance * share * (share + 2), inner * times * (times + 1))
        self._ledger.add(Count(Event.VARIANCE), variance)
        least = 0.0 if may_stop_early else flat * (1 - doubt)
        self._ledger.add(Count(Event.TOO_LONG), seconds - least)
        self._ledger.add(Count(Event.TOO_SHORT), most * (1 + doubt) - seconds)

    def growth(self, loop: Lines, turn: str) -> Growth | None:
        """Say how time and memory have grown from turn to turn, if either has all along."""
        if not (thirds := self._thirds()):
            return None
        steps = [later.memory - earlier.memory for earlier, later in pairwise(thirds)]
        leaks = sum(steps[1:]) > GROWING_BYTES and min(steps[1:]) > max(steps[1:]) / 3
        each = sum(steps[1:]) // (thirds[3].done - thirds[1].done) if leaks else None
        if not self._slows():
            return Growth(loop, turn, None, (), each) if leaks else None
        more = self._by_line(*thirds[2:])
        more.subtract(self._by_line(*thirds[:2]))
        first, _, last = self._trend()
        return Growth(loop, turn, (first, last), max(more, key=more.__getitem__, default=()), each)

    @property
    def _steady(self) -> Turn:
        """The turn after which the loop is steady. Early ones may drain a buffer, or compile."""
        return self.turns[(len(self.turns) - 1) // 3]

    def _thirds(self) -> Sequence[Turn]:
        if (count := len(self.turns) - 1) < FEWEST_FOR_A_TREND:
            return ()
        return [self.turns[round(count * third / 3)] for third in range(4)]

    def _trend(self) -> list[float]:
        """Return a turn's seconds in each third, without stalls, which can hide or fake a trend."""
        return [_unstalled(a, b) / (b.done - a.done) for a, b in pairwise(self._thirds())]

    def _slows(self, by: float = SURE_SECONDS) -> bool:
        if not (thirds := self._thirds()):
            return False
        first, middle, last = self._trend()
        excess = (last - first) * (thirds[3].done - thirds[2].done)
        evenly = min(middle - first, last - middle) > (last - first) / 4  # unlike a busy spell
        return last > SLOWING * first and excess > by and evenly

    def _by_line(self, start: Turn, end: Turn) -> Counter[Lines]:
        lines = Counter[Lines]()
        for key, seconds in self._ledger.totals(start.mark, end.mark).items():
            if isinstance(key, Activity) and key.part != STALLS:
                lines[key.lines] += seconds / (end.done - start.done)  # type: ignore[assignment]
        return lines


class Allowance:
    """The seconds within which a script is run to its end. A longer one has its loops cut."""

    def __init__(self, seconds: float, now: Callable[[], float]) -> None:
        self._seconds, self._now, self._began = seconds, now, now()

    @property
    def is_spent(self) -> bool:
        return self._now() - self._began > self._seconds

    @property
    def is_left(self) -> bool:
        """Whether it has an end, which has not yet come."""
        return math.isfinite(self._seconds) and not self.is_spent

    def is_much(self, seconds: float) -> bool:
        return seconds > max(self._seconds / 2, MUCH_SECONDS)

    def cuts(self, repeat: Repeat, again: float = 0, may_stop_early: bool = False) -> bool:
        """Tell whether to leave out the rest of a loop that is to run so many times `again`."""
        if math.isinf(self._seconds) or not repeat.length or len(repeat.turns) < 2:
            return False
        share = WATCHED_WHEN_LATE if self.is_spent else WATCHED
        watch = max(share * self._seconds, SHORTEST_WATCH)
        if repeat.watched_seconds < watch or repeat.left * repeat.turn_seconds < watch:
            return False
        ahead = 0.0 if may_stop_early else (repeat.left + again * repeat.length)
        return self._now() - self._began + ahead * repeat.turn_seconds > self._seconds


def _mean(start: Turn, end: Turn) -> float:
    return (end.mark.clock - start.mark.clock) / (end.done - start.done)


def _unstalled(start: Turn, end: Turn) -> float:
    return end.mark.clock - start.mark.clock - (end.mark.stalled - start.mark.stalled)
