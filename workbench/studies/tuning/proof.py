"""The last step of a program's tuning: both versions are run from start to exit."""

import math

from workbench.diagnostics.program_time import ProgramTime
from workbench.jobs.job import Job
from workbench.knobs.knob import Config
from workbench.measure.context import RunContext
from workbench.studies.tuning.budget import Budget
from workbench.studies.verification import Verification, run_both


def prove(
    job: Job, knobs: Config, expected: float | None, budget: Budget, context: RunContext
) -> Verification:
    """Compare the patch with the user's own text: in real runs if those fit, and else projected.

    This has no deadline, since no patch is handed over without it.
    """
    context = context.part("Tuning: running the program from start to exit", budget.share)
    before, after = job.plan(job.as_written(), context), job.plan(knobs, context)
    assert before.program
    known = context.programs.get(before.program.key)
    known = None if known is None or known.estimated else known
    left = budget.seconds - budget.spent
    if known and (not known.is_projected or _real_seconds(known, expected) < left):
        real = None if known.is_projected else known
        # An edit that makes a short program endless must not do the same to the tuning.
        return run_both(context, before, after, max(left, 2 * known.total), real, left)
    return run_both(context, before, after, budget.short_seconds, known, left)


def _real_seconds(time: ProgramTime, speedup: float | None) -> float:
    if time.is_open_ended:
        return math.inf
    return time.total * (1 + 1 / (speedup or 1.0)) - 2 * time.sheet.import_seconds
