"""One change of knobs, from the values that the user gave to the result that they see."""

from dataclasses import dataclass, field, replace
from typing import Any

from workbench.errors import WorkbenchError
from workbench.jobs.job import Job
from workbench.jobs.plan import Plan
from workbench.knobs.checklist import held_for, names_with
from workbench.knobs.knob import Config, Purpose, Trait
from workbench.measure.comparing import JobComparison
from workbench.measure.context import RunContext
from workbench.measure.paired import lasting, unchanged_comparison
from workbench.measure.profiling import Profiler
from workbench.measure.results import Comparison, Run
from workbench.runtime.protocol import Failure, Stopped
from workbench.studies import learning_rate
from workbench.studies.learning_rate import RangeTest

TOTAL_SECONDS = 5


@dataclass(frozen=True)
class Settings:
    """The knobs that the user has set, on top of the job's start."""

    chosen: Config = field(default_factory=dict)
    range_test: RangeTest | None = None  # the one whose suggestion lr_finder has adopted

    @property
    def knobs(self) -> dict[str, Any]:
        found = {"learning_rate": self.range_test.suggestion} if self.range_test else {}
        return {**self.chosen, **found}

    @property
    def needs_range_test(self) -> bool:
        return bool(self.chosen.get("lr_finder")) and not self.range_test

    def changed(self, knobs: Config) -> "Settings":
        if knobs.get("lr_finder") and "learning_rate" in knobs:
            raise WorkbenchError("lr_finder=True sets learning_rate itself. Give one of the two.")
        chosen = {**self.chosen, **knobs}
        if "learning_rate" in knobs:
            chosen["lr_finder"] = False
        changed = {name for name in knobs if knobs[name] != self.chosen.get(name)}
        other_model = any(name.startswith("model.") for name in changed)
        outdated = other_model or changed & names_with(Trait.SETS_THE_RATE)
        holds = chosen.get("lr_finder") and not outdated
        return Settings(chosen, self.range_test if holds else None)


def with_found_rate(settings: Settings, job: Job, context: RunContext) -> Settings:
    """Run the range test, if lr_finder is on and has not run yet."""
    if not settings.needs_range_test:
        return settings
    job.check(settings.knobs)
    held = held_for(Purpose.RANGE_TEST, job.config(settings.knobs))
    test = learning_rate.range_test(context, job.plan(settings.knobs | held, context))
    if test.error:
        raise Failure(str(test), test.error_kind or "error")
    return replace(settings, range_test=test)


def compare_plans(
    before: Plan,
    after: Plan,
    job: Job,
    profiler: Profiler,
    context: RunContext,
    seconds: float | None = None,
    earlier: Comparison | None = None,
) -> Comparison:
    def explained(result: Comparison) -> Comparison:
        cautions = (
            job.checklist[name].caution(job.facts)
            for name, (_, value) in result.changes.items()
            if value and result.verdict in ("slower", "same")
        )
        return replace(result, remark=next(filter(None, cautions), result.remark))

    return JobComparison(context, before, after, earlier).measure(seconds, profiler, explained)


def compare_settings(
    before: Settings,
    after: Settings,
    job: Job,
    profiler: Profiler,
    context: RunContext,
    seconds: float | None = None,
    skip_if_unchanged: bool = False,
) -> tuple[Comparison, Settings]:
    """Compare two settings. Also return `after`, with any learning rate found for it."""
    job.check(before.knobs)
    job.check(after.knobs)
    before = with_found_rate(before, job, context)
    after = with_found_rate(after, job, context)
    plans = job.plan(before.knobs, context), job.plan(after.knobs, context)
    if skip_if_unchanged and plans[0].script.same_code(plans[1].script):
        return unchanged_comparison(*plans), after
    result = compare_plans(*plans, job, profiler, context, seconds)
    if after.range_test and not before.range_test and result.verdict != "failed":
        try:
            result = learning_rate.with_loss_curves(context, result, after.range_test)
        except Stopped:
            pass
        except Failure as failure:
            result = replace(result, warnings=(*result.warnings, f"No loss curves: {failure}"))
    return result, after


def continued(
    earlier: Comparison, job: Job, profiler: Profiler, context: RunContext, seconds: float | None
) -> Comparison:
    """Add pairs to a comparison, and return the new result."""
    before, after = earlier._plans
    if any(job.plan(p.config, context).script != p.script for p in (before, after)):
        raise WorkbenchError("The job has changed since then. Compare it anew.")
    result = compare_plans(before, after, job, profiler, context, seconds, earlier)
    if result.verdict == "failed":
        return result
    sides = ((result.before, earlier.before), (result.after, earlier.after))
    old, new = (_with_profile_of(first, run) for run, first in sides)
    return learning_rate.keeping_curves(replace(result, before=old, after=new), earlier)


def compare_with_start(
    start: Settings, now: Settings, job: Job, context: RunContext, seconds: float | None
) -> Comparison:
    plans = [job.plan(with_found_rate(each, job, context).knobs, context) for each in (start, now)]
    if plans[0].script.same_code(plans[1].script):
        return unchanged_comparison(*plans)
    enough = lasting(seconds or TOTAL_SECONDS)
    return JobComparison(context, plans[0], plans[1], enough=enough).measure(seconds)


def _with_profile_of(earlier: Run, run: Run) -> Run:
    """Give the run the earlier profile, if Stop left no time for a new one."""
    if run.profile:
        return run
    names = ("profile", "gpu_utilization", "peak_memory", "peak_gpu_memory")
    return replace(run, **{name: getattr(earlier, name) for name in names})
