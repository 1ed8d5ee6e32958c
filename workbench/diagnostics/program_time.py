"""Where a program's time goes, from its start to its exit: by line, by loop and by part."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TypeVar

from workbench.jobs.plan import Program, ProgramLoop
from workbench.outline import parts
from workbench.outline.whole_run import Activity, Count, Ending, Event, Lines, Timesheet, Unknown

IMPORT = "import"  # as an activity's call
K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class Line:
    """A line of the user's code, and the seconds that the program spends on it.

    Those leave out the user's other lines that it calls. In a notebook, `file` names the cell, and
    `line` counts within that. `cause` is None where the workbench does not know it. `knobs` names
    the suggestions that are for this line, and `advice` is what to change by hand.
    """

    file: str
    line: int
    seconds: float
    cause: str | None = None
    text: str = ""  # the source
    part: str = ""  # of the run's breakdown, in which most of its seconds are
    knobs: tuple[str, ...] = ()
    advice: str | None = None

    @property
    def place(self) -> str:
        is_cell = re.search(r"(\bcell \d+|^In \[\d+\])$", self.file)
        return f"{self.file}, line {self.line}" if is_cell else f"{self.file}:{self.line}"


@dataclass(frozen=True)
class LoopTime:
    """A training loop, how often it runs, and the seconds of all those runs."""

    place: str
    runs: int
    seconds: float


@dataclass(frozen=True)
class ProgramTime:
    """One version's timesheet, with its import and exit, and with the lines as the user has them.

    A loop is known by one line.
    """

    sheet: Timesheet
    program: Program
    estimated: bool = False  # from another version's, by comparing their loops

    @classmethod
    def of(cls, sheet: Timesheet, exit_seconds: float, program: Program) -> "ProgramTime":
        written = program.as_written
        made = {
            (loop.line, parts.callback_part(each.name)): ((each.site.file, each.site.line),)
            for loop in program.loops
            for each in loop.facts.callbacks
            if each.site
        }
        seconds: dict[Activity, float] = defaultdict(float)
        for activity, spent in sheet.seconds.items():
            lines, loop = written(activity.lines), written(activity.loop)[:1]
            if lines[:1] == loop:  # a library's callback has no line but the one that made it
                lines = made.get((loop, activity.part), lines)
            seconds[activity._replace(lines=lines, loop=loop)] += spent
        seconds[Activity(program.import_line, parts.SET_UP, call=IMPORT)] = sheet.import_seconds
        seconds[Activity((), parts.EXIT)] += exit_seconds
        counts: dict[Count, float] = defaultdict(float)
        for (event, lines), count in sheet.counts.items():
            counts[Count(event, written(lines)[:1])] += count
        renumbered = replace(
            sheet,
            seconds=dict(seconds),
            counts=dict(counts),
            ran_seconds=sheet.ran_seconds + exit_seconds,
            ended_at=written(sheet.ended_at)[:1],
            unknowns=tuple((written(lines)[:1], what) for lines, what in sheet.unknowns),
            traced={written(lines)[:1]: each for lines, each in sheet.traced.items()},
            growth=tuple(
                each._replace(loop=written(each.loop)[:1], growing=written(each.growing)[:1])
                for each in sheet.growth
            ),
        )
        return cls(renumbered, program)

    @property
    def total(self) -> float:
        """The seconds that are accounted for, which is all of them unless `is_open_ended`."""
        return sum(self.sheet.seconds.values())

    @property
    def is_open_ended(self) -> bool:
        return self.sheet.ending is Ending.UNFINISHED

    @property
    def has_exited(self) -> bool:
        return self.sheet.ending is Ending.EXITED

    @property
    def is_projected(self) -> bool:
        return self.estimated or Count(Event.TOO_SHORT) in self.sheet.counts

    @property
    def range(self) -> tuple[float, float]:
        least = self.total - self.count(Event.TOO_LONG)
        if not self.estimated:
            least = max(least, min(self.total, self.sheet.ran_seconds + self.sheet.import_seconds))
        return max(least, self.sheet.import_seconds), self.total + self.count(Event.TOO_SHORT)

    def stopping_as(self, other: "ProgramTime") -> "ProgramTime":
        """Return the time with each loop that may stop early as long as it was in another run."""
        sheet = self.sheet
        shares = {
            loop: epochs / self.count(Event.EPOCH, loop)
            for loop, what in sheet.unknowns
            if what is Unknown.EARLY_STOPPING
            and (epochs := other.count(Event.EPOCH, other.loop_like(self, loop)))
        }
        if not shares:
            return self
        seconds = {
            each: spent * (shares.get(each.loop, 1.0) if parts.is_in_epochs(each.part) else 1.0)
            for each, spent in sheet.seconds.items()
        }
        share = sum(seconds.values()) / self.total
        doubt = share * self.count(Event.TOO_SHORT)
        counts = {**sheet.counts, Count(Event.TOO_LONG): doubt, Count(Event.TOO_SHORT): doubt}
        counts[Count(Event.ITERATOR_AGE)] = share * self.count(Event.ITERATOR_AGE)
        counts[Count(Event.VARIANCE)] = share**2 * self.count(Event.VARIANCE)
        counts |= {
            Count(Event.EPOCH, x): by * self.count(Event.EPOCH, x) for x, by in shares.items()
        }
        unknowns = tuple(each for each in sheet.unknowns if each[1] is not Unknown.EARLY_STOPPING)
        return replace(
            self, sheet=replace(sheet, seconds=seconds, counts=counts, unknowns=unknowns)
        )

    def loop_like(self, other: "ProgramTime", loop: Lines) -> Lines:
        """Return the loop that stands for one of another version, whose lines may have moved."""
        own, theirs = (
            [lines for event, lines in each.sheet.counts if event is Event.RUN]
            for each in (self, other)
        )
        return own[theirs.index(loop)] if len(own) == len(theirs) and loop in theirs else loop

    def epochs_a_run(self) -> dict[Lines, float]:
        """Return the mean number of epochs of each loop."""
        return {
            loop: self.count(Event.EPOCH, loop) / runs
            for (event, loop), runs in self.sheet.counts.items()
            if event is Event.RUN and runs and self.count(Event.EPOCH, loop)
        }

    @property
    def stalled(self) -> float:
        return self.seconds(lambda each: each.part == parts.STALLS)

    @property
    def exposed(self) -> float:
        """The seconds with which stalls grow: iterators' ages, up to the time of the epochs.

        An age may hold compiling or another stall, which a projection then repeats.
        """
        in_epochs = self.seconds(lambda each: parts.is_in_epochs(each.part)) - self.stalled
        return min(self.count(Event.ITERATOR_AGE), in_epochs)

    def with_luck(self, epochs: Mapping[Lines, float], stall_share: float) -> "ProgramTime":
        """Return the time with other luck.

        These loops run so many epochs each time, and stalls take this share of `exposed`.
        """
        times = {loop: epochs.get(loop, own) / own for loop, own in self.epochs_a_run().items()}
        seconds = {
            each: spent * (times.get(each.loop, 1.0) if parts.is_in_epochs(each.part) else 1.0)
            for each, spent in self.sheet.seconds.items()
            if each.part != parts.STALLS
        }
        growth = sum(seconds.values()) / (self.total - self.stalled)
        if stalls := stall_share * self.exposed * growth:
            seen = {x: s for x, s in self.sheet.seconds.items() if x.part == parts.STALLS and s}
            costliest = max((x for x in seconds if x.loop), key=seconds.__getitem__, default=None)
            seen = seen or {(costliest or Activity((), ""))._replace(part=parts.STALLS): 1.0}
            seconds |= {each: spent / sum(seen.values()) * stalls for each, spent in seen.items()}
        return replace(self, sheet=replace(self.sheet, seconds=seconds))

    @classmethod
    def mean_of(cls, times: Sequence["ProgramTime"]) -> "ProgramTime":
        """Return several runs of one version as one."""
        activities = dict.fromkeys(each for time in times for each in time.sheet.seconds)
        seconds = {x: fmean(time.sheet.seconds.get(x, 0.0) for time in times) for x in activities}
        last = max(times, key=lambda each: each.is_projected)
        return replace(last, sheet=replace(last.sheet, seconds=seconds))

    def count(self, event: Event, lines: Lines = ()) -> float:
        return self.sheet.counts.get(Count(event, lines), 0.0)

    def seconds(self, wanted: Callable[[Activity], object]) -> float:
        return sum(seconds for each, seconds in self.sheet.seconds.items() if wanted(each))

    def by(self, key: Callable[[Activity], K]) -> dict[K, float]:
        """Return the seconds for each value of `key`, the largest first."""
        sums: dict[K, float] = defaultdict(float)
        for activity, seconds in self.sheet.seconds.items():
            sums[key(activity)] += seconds
        return dict(sorted(sums.items(), key=lambda item: -item[1]))

    @functools.cached_property
    def by_line(self) -> Mapping[Lines, float]:
        """The seconds of each innermost line, the largest first."""
        return self.by(lambda each: each.lines[:1])

    def in_epochs(self, loop: Lines) -> float:
        """Return the seconds of all of a loop's epochs, without what it spends once in a run."""
        return self.seconds(lambda each: each.loop == loop and parts.is_in_epochs(each.part))

    def costliest_first(self) -> list[ProgramLoop]:
        """Return the loops that can be timed and edited."""
        return sorted(self.program.loops, key=lambda loop: -self.in_epochs(loop.line))

    def loops(self) -> tuple[LoopTime, ...]:
        """Return the training loops, in the order in which they first run."""
        seconds = self.by(lambda each: each.loop)
        return tuple(
            LoopTime(self.place(lines), round(runs), seconds.get(lines, 0.0))
            for (event, lines), runs in self.sheet.counts.items()
            if event is Event.RUN
        )

    def line(self, lines: Lines, seconds: float = 0.0, cause: str | None = None) -> Line:
        file, number, text = self.program.locate(*(lines or self.program.import_line)[0])
        return Line(file, number, seconds, cause, text)

    def place(self, lines: Lines) -> str:
        return self.line(lines).place

    def notes(self) -> Iterator[str]:
        """Yield what the figures leave out, or cannot know."""
        sheet, where = self.sheet, self.place(self.sheet.ended_at)
        for lines, what in sheet.unknowns:
            yield f"The loop at {self.place(lines)} {what.value}."
        if sheet.ending is Ending.WAITS:
            yield f"The program then waits at {where}, and did not exit. It is timed up to there."
        elif sheet.ending is Ending.UNFINISHED:
            yield f"The program was still at work at {where}, and nothing says how much is left."
        elif sheet.ending is Ending.FAILED:
            after = ", perhaps as its loops were cut short" if self.is_projected else ""
            lines_said = (sheet.error or "").splitlines()
            cause = next((x for x in lines_said if not x.startswith((" ", "Traceback"))), "")
            yield f"The program failed at {where}{after}, so the time is up to there: {cause}"
