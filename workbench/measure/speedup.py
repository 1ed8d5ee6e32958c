"""The speed-up between whole runs of two versions of a program, with their luck made equal."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from workbench.diagnostics.program_time import ProgramTime
from workbench.measure.sentences import duration
from workbench.measure.statistics import SAME_WITHIN
from workbench.outline.whole_run import Event

# Two runs of one program differ by about this much, so a ratio this near to 1 is run again.
IN_DOUBT = 1.15
PROJECTED_WITHIN = 0.1
SURE_ERRORS = 2  # standard errors, beyond which a ratio is not due to a few slow epochs
NOTABLE = 0.02  # of the ratio


@dataclass(frozen=True)
class Speedup:
    """Compares runs as written with patched ones.

    Neither gets credit for fewer of tf.data's stalls. Nor for stopping sooner, unless the edits are
    `for_learning`.
    """

    old: Sequence[ProgramTime]
    new: Sequence[ProgramTime]
    for_learning: bool

    @cached_property
    def ratio(self) -> float:
        share = stall_share((*self.old, *self.new))
        epochs = {} if self.for_learning else self.old[0].epochs_a_run()
        old, new = (fmean(x.with_luck(epochs, share).total for x in runs) for runs in self._sides)
        return old / new

    @property
    def verdict(self) -> str:
        """It is "same" unless the clock agrees with the ratio."""
        ratio, timed = self.ratio, self._timed_ratio
        if abs(ratio - 1) <= self._margin or (ratio > 1) != (timed > 1):
            return "same"
        return "faster" if ratio > 1 else "slower"

    @property
    def is_in_doubt(self) -> bool:
        """Whether more runs could turn it into a gain, or out of one."""
        return self.ratio > 1 - SAME_WITHIN and (self.ratio < IN_DOUBT or self.verdict == "same")

    def notes(self) -> Iterator[str]:
        """Yield why the ratio is not that of the times."""
        if abs(self.ratio / self._timed_ratio - 1) < NOTABLE:
            return
        old, new = (fmean(each.stalled for each in runs) for runs in self._sides)
        if max(old, new) > NOTABLE * self.new[0].total:
            yield (
                f"tf.data stalled by chance, for {duration(old)} as written and {duration(new)} "
                "patched. The speed-up takes both to stall equally."
            )
        patched = {} if self.for_learning else self.new[0].epochs_a_run()
        for loop, epochs in self.old[0].epochs_a_run().items():
            if (first := round(epochs)) != (second := round(patched.get(loop, epochs))):
                yield (
                    f"The loop at {self.old[0].place(loop)} ran {first} epochs as written, and "
                    f"{second} patched. The speed-up is for {first} in both."
                )

    @property
    def _sides(self) -> tuple[Sequence[ProgramTime], ...]:
        return self.old, self.new

    @property
    def _timed_ratio(self) -> float:
        return fmean(each.total for each in self.old) / fmean(each.total for each in self.new)

    @property
    def _margin(self) -> float:
        variance = sum(
            fmean(each.count(Event.VARIANCE) / each.total**2 for each in runs) / len(runs)
            for runs in self._sides
        )
        is_projected = any(each.is_projected for each in (*self.old, *self.new))
        least = PROJECTED_WITHIN if is_projected else SAME_WITHIN
        return math.hypot(least, SURE_ERRORS * math.sqrt(variance))


def stall_share(times: Sequence[ProgramTime]) -> float:
    """Return the share of an iterator's age, by the real clock, for which tf.data has stalled."""
    ages = sum(
        (x.count(Event.ITERATOR_AGE) if x.is_projected else x.exposed)
        * (x.count(Event.STRETCH) or 1)
        for x in times
    )
    return sum(each.stalled for each in times) / ages if ages else 0.0


def with_equal_stalls(
    old: Sequence[ProgramTime], new: Sequence[ProgramTime]
) -> tuple[list[ProgramTime], list[ProgramTime]]:
    """Share tf.data's stalls out. A projection repeats one that it saw for every epoch."""
    share = stall_share((*old, *new))

    def evened(time: ProgramTime) -> ProgramTime:
        sheet = time.with_luck({}, share).sheet
        counts = {key: x for key, x in sheet.counts.items() if key.event is not Event.STRETCH}
        return replace(time, sheet=replace(sheet, counts=counts))

    return list(map(evened, old)), list(map(evened, new))


def stopping_alike(
    old: list[ProgramTime], new: list[ProgramTime]
) -> tuple[list[ProgramTime], list[ProgramTime]] | None:
    """Return both versions' times for the same work, or None if only one may stop early."""
    # A run that was seen to stop early tells the others how far to project.
    if seen := next((each for each in (*old, *new) if not each.sheet.stops_early), None):
        old, new = ([each.stopping_as(seen) for each in times] for times in (old, new))
    return (old, new) if len({bool(each.sheet.stops_early) for each in (*old, *new)}) == 1 else None
