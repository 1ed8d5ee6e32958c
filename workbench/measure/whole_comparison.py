"""Compares two sets of knobs by whole runs, where an epoch would not show the difference."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

from workbench.errors import Failure
from workbench.jobs.plan import Plan
from workbench.knobs.checklist import any_changes_learning, any_has, changes_between, names_with
from workbench.knobs.knob import Trait
from workbench.measure.context import RunContext
from workbench.measure.profiling import Profiler
from workbench.measure.results import Comparison, Run, not_measured
from workbench.measure.rounds import LEAST_RUN_SECONDS, RUN_SECONDS, in_rounds, with_round
from workbench.measure.single import run_alone
from workbench.measure.version_gain import Round
from workbench.measure.whole_run import SHORT_SECONDS, time_program, with_program
from workbench.runtime.protocol import Stopped

PROFILE_SECONDS = 1.0


def needs_whole_runs(before: Plan, after: Plan) -> bool:
    changes = changes_between(before.config, after.config)
    has_other_loop = any(before.config.get(name) for name in names_with(Trait.REWRITES_LOOP))
    return has_other_loop or any_has(Trait.WHOLE_PROGRAM, changes)


def compare_whole(
    context: RunContext,
    before: Plan,
    after: Plan,
    earlier: Comparison | None,
    seconds: float | None,
    enough: Callable[[Comparison], bool],
) -> Comparison:
    """Add rounds until there are `enough`. A run of the first that is at hand serves for one."""
    changes = changes_between(before.config, after.config)
    learn_alike = not any_changes_learning(changes)
    plans = tuple(replace(x, program=x.program and x.program.recalling) for x in (before, after))
    result = earlier or Comparison(
        Run(before.config), Run(after.config), "unresolved", changes=changes,
        diff=after.script.diff_from(before.script), _plans=plans,
    )  # fmt: skip
    try:
        if not earlier:
            result = _with_known_run(result, context, learn_alike)
        if earlier or not (result.pairs and enough(result)):
            rounds = in_rounds(result, context, seconds, learn_alike)
            for result in rounds:
                if not result.speedup or enough(result):
                    break
    except Stopped:
        if not result.pairs:
            raise
    except Failure as failure:
        failed = not_measured(before.config, after.config, context.explained(failure))
        return replace(failed, diff=result.diff)
    for time in result._means or ():
        context.programs[time.program.key] = time
    return result


def with_profiles(result: Comparison, context: RunContext, profiler: Profiler) -> Comparison:
    """Add the throughput and the profile of each side's costliest loop."""
    runs = [result.before, result.after]
    with contextlib.suppress(Stopped, Failure):  # the verdict stands without them
        for at, time in enumerate(result._means or ()):
            loop = time.costliest_first()[0]
            run = run_alone(context, loop.plan, profiler, PROFILE_SECONDS)
            runs[at] = with_program(run, time, loop.line)
    return replace(result, before=runs[0], after=runs[1])


def _with_known_run(result: Comparison, context: RunContext, learn_alike: bool) -> Comparison:
    old, new = (plan.program for plan in result._plans)
    assert old and new
    if not (known := context.programs.get(old.key)) or known.estimated:
        return result
    seconds = known.sheet.ran_seconds + known.sheet.import_seconds
    allowance = min(max(seconds, LEAST_RUN_SECONDS), RUN_SECONDS if learn_alike else SHORT_SECONDS)
    time = time_program(context, new, allowance)
    return with_round(result, Round(known, time), time.sheet.ran_seconds, learn_alike)
