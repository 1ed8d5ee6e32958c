"""The last step of a program's tuning: both versions are run from start to exit."""

from workbench.diagnostics.program_time import ProgramTime
from workbench.jobs.plan import Plan
from workbench.measure.context import RunContext
from workbench.studies.tuning.budget import Budget
from workbench.studies.verification import Verification, project_both, run_both

REAL_SHARE = 0.85  # of the time left, since a projection may be too short
EASILY_SEEN = 1.6  # a smaller speed-up gets all the time that is left, to be watched for longer


def prove(
    context: RunContext,
    before: Plan,
    after: Plan,
    for_learning: bool,
    budget: Budget,
    known: ProgramTime | None = None,
    expected: float | None = None,
) -> Verification:
    """Compare two versions: in real runs if those fit the budget, and else in projected ones.

    `known` is this tuning's run of the first, and `expected` the likely speed-up. There is no
    deadline, since no patch is handed over without this.
    """
    left = budget.seconds - budget.spent
    if known is None:
        return project_both(context, before, after, for_learning, budget.short_seconds, left)
    runs = 1 + 1 / (expected or 1.0)  # both, in units of the first
    both = known.total * runs - 2 * known.sheet.import_seconds
    if known.is_projected and both > REAL_SHARE * left:
        seconds = budget.short_seconds
        if (expected or 1.0) < EASILY_SEEN or known.sheet.stops_early:  # it may end in that time
            seconds = max(seconds, REAL_SHARE * left / runs)
        return project_both(context, before, after, for_learning, seconds, left)
    # An edit that makes a short program endless must not do the same to the tuning.
    real = None if known.is_projected else known
    return run_both(context, before, after, for_learning, max(left, 2 * known.total), real, left)
