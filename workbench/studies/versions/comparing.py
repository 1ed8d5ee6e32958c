"""Judges two versions of a program, and times them in rounds until there is a verdict."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from workbench.equivalence.findings import Equivalence
from workbench.errors import Failure, WorkbenchError
from workbench.jobs.job import Differences
from workbench.measure.context import RunContext
from workbench.measure.paired import has_verdict
from workbench.measure.results import Comparison, Run, with_cause
from workbench.measure.rounds import RUN_SECONDS, in_rounds
from workbench.measure.whole_run import time_program, whole_run
from workbench.runtime.protocol import Stopped
from workbench.studies.versions.lines import line_changes
from workbench.studies.versions.result import Side, VersionComparison

MOST_NAMED = 4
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
    enough: Enough = has_verdict,
) -> VersionComparison:
    """Add rounds to a comparison until there are `enough`. After Stop, those so far count."""
    (before, after), result = start._sides, start
    differences = after.job.differences_from(before.job, *start._plans)
    try:
        if differences.only_layout:
            return _of_one_program(start, context)
        if not result.equivalence:
            result = _judged(result, context)
        are_same = bool(result.equivalence and result.equivalence.verdict == "same")
        for timed in in_rounds(result, context, seconds, are_same):
            result = timed
            if not (timed.speedup and timed._means):
                break
            result = replace(timed, line_changes=line_changes(*timed._means))
            if enough(result):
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


def _on_other_files(differences: Differences) -> list[str]:
    if not (names := differences.other_files):
        return []
    more = f" and {len(names) - MOST_NAMED:,} more" if names[MOST_NAMED:] else ""
    return [f"Each version also ran with its own copy of {', '.join(names[:MOST_NAMED])}{more}."]
