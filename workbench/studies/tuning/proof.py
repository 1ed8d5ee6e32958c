"""The last step of a program's tuning: both versions are run from start to exit."""

from workbench.diagnostics.program_time import ProgramTime
from workbench.jobs.plan import Plan
from workbench.measure.context import RunContext
from workbench.studies.tuning.budget import LIKELY_SHARE, Budget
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

    `known` is this tuning's run of the first, and `expected` the likely speed-up. The least is
    one run of the second. That has no deadline, since no patch is handed over without it.
    """
    left = budget.seconds - budget.spent
    if known is None:
        return project_both(context, before, after, for_learning, budget.short_seconds, left)
    sheet = known.sheet
    both = known.total * (1 + 1 / (expected or 1.0)) - 2 * sheet.import_seconds
    if known.is_projected and both > REAL_SHARE * left:
        seconds = budget.short_seconds
        if (1 + LIKELY_SHARE) * sheet.ran_seconds > left:
            return project_both(context, before, after, for_learning, seconds, left, known)
        if (expected or 1.0) < EASILY_SEEN or sheet.stops_early:  # it may end in that time
            # A run goes on past its allowance, by as much as the first one did.
            past = max(0.0, sheet.ran_seconds + sheet.import_seconds - seconds)
            seconds = max(seconds, REAL_SHARE * left / 2 + sheet.import_seconds - past)
        return project_both(context, before, after, for_learning, seconds, left)
    # An edit that makes a short program endless must not do the same to the tuning.
    real = None if known.is_projected else known
    return run_both(context, before, after, for_learning, max(left, 2 * known.total), real, left)
