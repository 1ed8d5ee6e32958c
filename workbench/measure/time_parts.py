"""The parts of a run's time as they are shown. Every table, bar and chart of them starts here."""

from typing import TYPE_CHECKING

from workbench.outline.parts import EPOCH_START, INPUT, STEPS, regrouped

if TYPE_CHECKING:
    from workbench.measure.results import Run

PIPELINE, BETWEEN, REST = "input pipeline", "between epochs", "the rest"
SMALLEST_PART = 0.01  # of a run


def every_part(run: "Run", with_profile: bool = True) -> dict[str, float]:
    """Return `run.breakdown`, with the input as one part, and the time between epochs as one.

    A pipeline that shares the model's cores slows the steps, and keeps none of them waiting. Only
    a profile shows that.
    """
    breakdown = run.breakdown or {}
    waited, steps = breakdown.get(INPUT, 0.0), breakdown.get(STEPS, 0.0)
    first, pipeline = 0.0, waited
    if with_profile and run.profile and (diagnosis := run.profile.diagnosis):
        first = min(diagnosis.first_batch_seconds, waited)
        waited -= first
        cost = diagnosis.input_seconds if run.lines else diagnosis.input_cost * (waited + steps)
        pipeline = min(max(waited, cost or 0.0), waited + steps)
    names, seconds = {INPUT: PIPELINE, EPOCH_START: BETWEEN}, regrouped(breakdown, first, pipeline)
    return {names.get(part, part): spent for part, spent in seconds.items() if spent > 0}


def largest_parts(run: "Run", most: int = 9) -> dict[str, float]:
    """Return up to `most` parts, the largest first, which add up to the whole run."""
    seconds = every_part(run)
    least = SMALLEST_PART * sum(seconds.values())
    names = sorted((x for x in seconds if seconds[x] >= least), key=lambda name: -seconds[name])
    shown = {name: seconds[name] for name in names[: most - (len(seconds) > most)]}
    rest = sum(spent for name, spent in seconds.items() if name not in shown)
    return shown | {REST: rest} if rest else shown
