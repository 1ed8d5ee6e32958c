"""Runs a program as written and with its edits, both from start to exit, and compares them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.common.drawing import Result
from workbench.diagnostics.program_time import ProgramTime
from workbench.errors import Failure, FailureKind, WorkbenchError, format_bytes
from workbench.jobs.job import Job
from workbench.jobs.plan import Plan
from workbench.knobs.checklist import any_changes_learning, changes_between
from workbench.knobs.knob import Config
from workbench.measure import sentences
from workbench.measure.context import RunContext
from workbench.measure.results import Run
from workbench.measure.rounds import run_round
from workbench.measure.speedup import Speedup, stopping_alike, with_equal_stalls
from workbench.measure.whole_run import time_program, whole_run

MEMORY = {"peak memory": "peak_memory", "peak GPU memory": "peak_gpu_memory"}
QUICK_SECONDS = 240.0  # for both versions, up to which a doubt is worth a second round


@dataclass(frozen=True, repr=False)
class Verification(Result):
    """Whole runs of a program as written (`before`) and with its edits (`after`).

    Each has its `run_seconds`, `peak_memory`, final `metrics` and last `output`. `run_speedup` is
    the ratio of their times, had both had the same luck. The verdict is "same" unless that is more
    than 5% from 1, or 10% for projections, and more than the scatter of their epochs explains.
    """

    before: Run
    after: Run
    verdict: str = "failed"  # or faster, slower or same; unresolved if an end was not seen
    run_speedup: float | None = None
    changes: Mapping[str, tuple[Any, Any]] = field(default_factory=dict)
    rounds: int = 0  # of the patched version. The times are means
    error: str | None = None
    error_kind: FailureKind | None = None

    @property
    def is_projected(self) -> bool:
        return bool(self.before.run_high or self.after.run_high)

    @property
    def outcome(self) -> str:
        """The verdict with both times, as a clause."""
        if self.run_speedup is None:
            return "not timed, since a run did not reach its end"
        old, new = (sentences.duration(run.run_seconds or 0) for run in (self.before, self.after))
        ratio, verdict = self.run_speedup, "no clear difference"
        if self.verdict != "same":
            verdict = f"{sentences.factor(max(ratio, 1 / ratio))}x {self.verdict}"
        how = "in real runs"
        if self.is_projected:
            ends = [(x.run_low or x.run_seconds, x.run_high or x.run_seconds) for x in self._runs]
            new, old = (
                f"{text} ({' to '.join(sentences.duration(x or 0) for x in end)})"
                if end[0] != end[1]
                else text
                for text, end in ((new, ends[1]), (old, ends[0]))
            )
            how = "projected"
        why = sentences.unlike_times(ratio, *(run.run_seconds or 1.0 for run in self._runs))
        return f"{verdict} {sentences.span(self.before)}, {how}: {new} against {old}{why}"

    @property
    def _runs(self) -> tuple[Run, Run]:
        return self.before, self.after

    def table(self) -> list[str]:
        """Return rows with the peak memory and the final metrics of both versions."""
        rows = [("", "as written", "patched")]
        for name, key in MEMORY.items():
            old, new = (getattr(run, key) for run in self._runs)
            if old and new:
                rows.append((name, format_bytes(old), format_bytes(new)))
        for name in {**self.before.metrics, **self.after.metrics}:
            old, new = (f"{x.metrics[name]:.5g}" if name in x.metrics else "" for x in self._runs)
            rows.append((name, old, new))
        width = max(len(name) for name, _, _ in rows)
        lines = [f"  {name:{width}}  {old:>10}  {new:>10}" for name, old, new in rows]
        for name, run in zip(("As written", "Patched"), self._runs, strict=True):
            if run.output.strip():
                lines.append(f"{name}, it printed last: {run.output.strip().splitlines()[-1]}")
        return lines

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"before": self.before.to_dict(), "after": self.after.to_dict()}

    def __str__(self) -> str:
        if self.error:
            return str(self.error) if self.error_kind == "stopped" else f"Failed: {self.error}"
        head = f"{sentences.subject(self.changes)}: {self.outcome}."
        notes = dict.fromkeys((*self.before.notes, *self.after.notes))
        return "\n".join([head, *self.table(), *notes])


def verify_edits(job: Job, knobs: Config, context: RunContext) -> Verification:
    """Run the user's text and the edited one to their ends, and tell the job what that showed."""
    before, after = job.plan(job.as_written(), context), job.plan(knobs, context)
    if before.script.same_code(after.script):
        raise WorkbenchError("There are no edits to verify. Toggle a knob, or tune, first.")
    assert before.program
    original = time_program(context, before.program, math.inf)
    for_learning = any_changes_learning(changes_between(before.config, after.config))
    try:
        result = run_both(context, before, after, for_learning, known=original)
    except Failure as failure:
        job.mark_verified(
            knobs, f"verify() failed, so there is no patch with these edits. {failure}"
        )
        raise
    objection = (
        f"verify() found {result.outcome}.\nSo there is no patch with these edits. Turn them "
        "off, or verify again."
    )
    job.mark_verified(knobs, None if result.verdict == "faster" or for_learning else objection)
    return result


def run_both(
    context: RunContext,
    before: Plan,
    after: Plan,
    for_learning: bool,
    seconds: float = math.inf,
    known: ProgramTime | None = None,
    spare_seconds: float | None = None,
) -> Verification:
    """Run both versions, each cut short if it would take longer than `seconds`.

    A run of the first that is `known` already counts. A result in doubt gets a second round, if
    that fits in the `spare_seconds` that are there for all of this. Otherwise those go to running
    the first again, since the machine's speed may have changed since.
    """
    assert before.program and after.program
    began = context.monitor.clock.now()
    old = [known or time_program(context, before.program, seconds)]
    new = [time_program(context, after.program, seconds)]
    if not (alike := _on_equal_terms(old, new)):
        return _unresolved(before, after, old[0], new[0])
    left = QUICK_SECONDS
    if spare_seconds is not None:
        left = min(left, spare_seconds - (context.monitor.clock.now() - began))
    first, second = (times[0].sheet.ran_seconds for times in (old, new))
    if in_doubt := Speedup(*alike, for_learning).is_in_doubt and first + second < left:
        new.append(time_program(context, after.program, seconds))
    if in_doubt or (known and spare_seconds is not None and first < left):
        old.append(time_program(context, before.program, seconds))
    return _compared(before, after, *(_on_equal_terms(old, new) or alike), for_learning)


def project_both(
    context: RunContext,
    before: Plan,
    after: Plan,
    for_learning: bool,
    seconds: float,
    spare_seconds: float,
    known: ProgramTime | None = None,
) -> Verification:
    """Compare runs that are cut short. They take turns, since so little of each is watched.

    A run of the first that is `known` is used, and not made again.
    """
    assert before.program and after.program
    programs, now = (before.program.recalling, after.program.recalling), context.monitor.clock.now
    old, new, began = list[ProgramTime](), list[ProgramTime](), now()
    for _ in range(2):
        if known:
            first, second = known, time_program(context, programs[1], seconds)
        else:
            (first, second), _ = run_round(context, programs, seconds)
        old, new = [*old, first], [*new, second]
        if not (alike := _on_equal_terms(old, new)):
            return _unresolved(before, after, first, second)
        alike = with_equal_stalls(*alike)
        if not Speedup(*alike, for_learning).is_in_doubt or 2 * (now() - began) > spare_seconds:
            break
    assert alike
    return _compared(before, after, *alike, for_learning)


def _unresolved(before: Plan, after: Plan, old: ProgramTime, new: ProgramTime) -> Verification:
    runs, changes = (
        (whole_run(before, old), whole_run(after, new)),
        changes_between(before.config, after.config),
    )
    return Verification(*runs, "unresolved", changes=changes, rounds=1)


def _compared(
    before: Plan, after: Plan, old: list[ProgramTime], new: list[ProgramTime], for_learning: bool
) -> Verification:
    changes = changes_between(before.config, after.config)
    gain, patched = Speedup(old, new, for_learning), whole_run(after, ProgramTime.mean_of(new))
    patched = replace(patched, notes=(*patched.notes, *gain.notes()))
    runs = whole_run(before, ProgramTime.mean_of(old)), patched
    return Verification(*runs, gain.verdict, gain.ratio, changes, len(new))


def _on_equal_terms(
    old: list[ProgramTime], new: list[ProgramTime]
) -> tuple[list[ProgramTime], list[ProgramTime]] | None:
    """Return both versions' times for the same work, or None if an end was not seen.

    Raises if they end in different ways.
    """
    every = [*old, *new]
    if any(each.is_open_ended for each in every):
        return None
    ends = {(x.sheet.ending, x.sheet.ended_at if x.sheet.error else ()) for x in every}
    if len(ends) > 1:
        if error := next((each.sheet.error for each in new if each.sheet.error), None):
            raise Failure(f"The patched program fails.\n{error}")
        notes = dict.fromkeys(note for each in every for note in each.notes())
        raise Failure(" ".join(["The two versions did not end alike.", *notes]))
    return stopping_alike(old, new)
