"""Judges two versions of a program, and times them in rounds until there is a verdict."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from workbench.diagnostics.program_time import ProgramTime
from workbench.equivalence.findings import Equivalence
from workbench.equivalence.judge import failure_in
from workbench.errors import Failure, WorkbenchError
from workbench.jobs.job import Differences
from workbench.jobs.plan import Program
from workbench.measure.context import RunContext
from workbench.measure.results import Comparison, Run, with_cause
from workbench.measure.turns import time_in_turns
from workbench.measure.whole_run import time_program, whole_run
from workbench.outline.whole_run import Event
from workbench.runtime.protocol import Stopped
from workbench.studies.speedup import stall_share, stopping_alike
from workbench.studies.versions.gain import Round, VersionGain
from workbench.studies.versions.lines import line_changes
from workbench.studies.versions.result import Side, VersionComparison

RUN_SECONDS = 20  # a longer run is cut short, and the rest projected
LEAST_RUN_SECONDS = 10  # with less, a loop is watched so briefly that one hiccup decides
USUAL_SECONDS, USUAL_ROUNDS = 90, 4
MOST_NAMED = 4
ONE_AT_A_TIME = (
    "The two versions could not be loaded together, so they ran one after the other. The interval "
    "is wider for that."
)
NOT_TIMED = "Stopped before it was timed."
Enough = Callable[[Comparison], bool]


def unmeasured(
    before: Side, after: Side, changes: Mapping[str, Any], context: RunContext
) -> VersionComparison:
    """Return the comparison with its diff, and no figures yet."""
    plans = before.job.plan(before.knobs, context), after.job.plan(after.knobs, context)
    old, new = (Run(plan.config, unit=plan.unit, source=plan.source) for plan in plans)
    diff = after.job.differences_from(before.job, *plans).diff
    return VersionComparison(
        old, new, "unresolved", changes=changes, diff=diff, _plans=plans, _sides=(before, after)
    )


def look_at(side: Side, context: RunContext) -> None:
    """Survey the earlier version, and name it in whatever goes wrong."""
    try:
        side.job.refresh(context)
    except Failure as failure:
        raise Failure(f"{side.job.version.name} fails. {failure}", failure.kind) from None
    except WorkbenchError as refusal:
        raise WorkbenchError(f"In {side.job.version.name}: {refusal}") from None


def measured(
    start: VersionComparison,
    context: RunContext,
    seconds: float | None = None,
    enough: Enough = lambda result: result.verdict != "unresolved",
) -> VersionComparison:
    """Add rounds to a comparison until there are `enough`. After Stop, those so far count."""
    (before, after), result = start._sides, start
    differences = after.job.differences_from(before.job, *start._plans)
    try:
        if differences.only_layout:
            return _of_one_program(start, context)
        if not result.equivalence:
            result = _judged(result, context)
        rounds = _timed(result, context, seconds)
        for result in rounds:
            if not result.speedup or enough(result):
                break
    except Stopped:
        result = replace(result, remark=result.remark if result.speedup else NOT_TIMED)
    except Failure as failure:
        blank = unmeasured(before, after, start.changes, context)
        blank = replace(
            blank, verdict="failed", command=start.command, equivalence=result.equivalence
        )
        return with_cause(blank, context.explained(failure))
    notes = (*result.notes, *_on_other_files(differences))
    result = replace(result, notes=tuple(dict.fromkeys(notes)), warnings=tuple(context.warnings))
    context.monitor.report("verdict", result.sentence, 1.0, result)
    return result


def _timed(
    result: VersionComparison, context: RunContext, seconds: float | None
) -> Iterator[VersionComparison]:
    """Yield the comparison after each further round, while there is time for one."""
    now, in_turns = context.monitor.clock.now, True
    began = now()
    for done in itertools.count(1):
        context.monitor.report("timing", "Running both versions", None, result)
        last = now()
        one, in_turns = _round(result, context, seconds, in_turns, len(result._rounds))
        took = now() - last
        result = _with_rounds(result, (*result._rounds, one), result.seconds + took)
        yield result
        is_late = now() - began + took > (seconds or USUAL_SECONDS)
        if is_late if seconds else (done >= USUAL_ROUNDS or (is_late and done > 1)):
            return


def _of_one_program(start: VersionComparison, context: RunContext) -> VersionComparison:
    plan = start._plans[1]
    assert plan.program
    run = whole_run(plan, time_program(context, plan.program, RUN_SECONDS))
    before = replace(run, config=start.before.config, source=start.before.source)
    result = replace(start, before=before, after=run, notes=run.notes)
    return as_same(result, Equivalence("same"))


def as_same(result: VersionComparison, equivalence: Equivalence | None) -> VersionComparison:
    """Return the comparison of two versions that run the same code."""
    names = ("speedup", "low", "high", "run_speedup", "run_low", "run_high")
    figures: dict[str, Any] = dict.fromkeys(names, 1.0)
    return replace(result, verdict="same", remark="", equivalence=equivalence, **figures)


def _judged(result: VersionComparison, context: RunContext) -> VersionComparison:
    (before, after), (old, new) = result._sides, result._plans
    try:
        review = after.job.review_against(before.job, old, new, context)
    except Failure as failure:  # the times may still be had
        return replace(result, equivalence=Equivalence("unchecked", (str(failure),)))
    return replace(result, equivalence=review.equivalence, notes=review.notes)


def _round(
    start: VersionComparison, context: RunContext, seconds: float | None, in_turns: bool, done: int
) -> tuple[Round, bool]:
    """Run each version once. Also tell whether they can take turns."""
    order = -1 if done % 2 else 1  # so that neither is always first
    programs: list[Program] = [plan.program for plan in start._plans if plan.program][::order]
    allowance = max(seconds / 4, LEAST_RUN_SECONDS) if seconds else RUN_SECONDS
    if in_turns and context.may_run_together(2):
        with contextlib.suppress(Failure):  # they may collide, as over memory or a port
            times = time_in_turns(context, programs, allowance)
            if not any(each.sheet.error for each in times):
                return Round(*times[::order]), True
    return Round(*[time_program(context, each, allowance) for each in programs][::order]), False


def _with_rounds(
    result: VersionComparison, rounds: Sequence[Round], seconds: float
) -> VersionComparison:
    old, new = (list(side) for side in zip(*rounds, strict=True))
    _check_endings(rounds[-1])
    alike = None if any(x.is_open_ended for x in (*old, *new)) else stopping_alike(old, new)
    same = bool(result.equivalence and result.equivalence.verdict == "same")
    old, new = alike or (old, new)
    old, new, notes = _with_equal_luck(old, new, same)
    means = ProgramTime.mean_of(old), ProgramTime.mean_of(new)
    before, after = (whole_run(*each) for each in zip(result._plans, means, strict=True))
    if not rounds[-1].old.count(Event.STRETCH):
        notes.append(ONE_AT_A_TIME)
    result = replace(
        result, before=before, after=after, seconds=seconds, pairs=len(rounds), remark="",
        notes=tuple(dict.fromkeys((*result.notes, *after.notes, *notes))), _rounds=tuple(rounds),
    )  # fmt: skip
    if not alike:
        remark = "The end of one version was not seen. Give it more seconds."
        return replace(result, verdict="unresolved", remark=remark)
    gain = VersionGain.of(list(map(Round, old, new)))
    return replace(
        result, verdict=gain.verdict, line_changes=line_changes(*means),
        speedup=gain.speedup, low=gain.low, high=gain.high,
        run_speedup=gain.speedup, run_low=gain.low, run_high=gain.high,
    )  # fmt: skip


def _check_endings(times: Round) -> None:
    """Raise unless both end alike, since one that fails would look the faster for that."""
    old, new = (each.sheet for each in times)
    if failure_in(old.error) != failure_in(new.error):
        which = "edited" if new.error else "earlier"
        raise Failure(f"The {which} version fails.\n{new.error or old.error}")
    if old.ending is not new.ending and not any(each.is_open_ended for each in times):
        notes = (note for each in times for note in each.notes())
        raise Failure(" ".join(["The two versions do not end alike.", *notes]))


def _with_equal_luck(
    old: list[ProgramTime], new: list[ProgramTime], learn_alike: bool
) -> tuple[list[ProgramTime], list[ProgramTime], list[str]]:
    """Give both the same stalls. Versions that learn alike also get the same early stops."""
    share, first, epochs, notes = stall_share((*old, *new)), old[0], {}, []
    for loop, count in first.epochs_a_run().items() if learn_alike else ():
        other = new[0].loop_like(first, loop)
        if first.count(Event.RUN, loop) == new[0].count(Event.RUN, other):
            epochs[loop] = count
            if round(count) != round(own := new[0].epochs_a_run().get(other, count)):
                notes.append(
                    f"The loop at {new[0].place(other)} stopped after {own:.0f} epochs, and after "
                    f"{count:.0f} before. That is chance, so both times are for {count:.0f}."
                )
    before, after = (
        [x.with_luck({x.loop_like(first, k): n for k, n in epochs.items()}, share) for x in side]
        for side in (old, new)
    )
    return before, after, notes


def _on_other_files(differences: Differences) -> list[str]:
    if not (names := differences.other_files):
        return []
    more = f" and {len(names) - MOST_NAMED:,} more" if names[MOST_NAMED:] else ""
    return [f"Each version also had its own {', '.join(names[:MOST_NAMED])}{more}."]
