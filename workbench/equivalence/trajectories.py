"""Compares the weights of two runs that nothing has steered, update by update.

Nothing keeps their shuffling alike, and rounding compounds. So weights that part prove nothing.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from workbench.equivalence import effects
from workbench.equivalence.findings import Aspect, Finding, Kind
from workbench.outline.recording import Recording, Trajectory

APART = 0.01  # of the way that the weights have come
ROUNDING = 1e-5  # of their length
ENOUGH_UPDATES, MANY_UPDATES = 16, 500
WHY = "the loops are written differently, so the versions could not be compared step by step"


def in_trajectories(old: Trajectory, new: Trajectory, is_even: bool = False) -> Iterator[Finding]:
    """`is_even` is for an edit that is known to treat late steps as it does early ones."""
    if new.error and not old.error:
        yield Finding(Aspect.RUN, f"the script fails.\n{new.error}")
        return
    yield from effects.in_callbacks(old.callbacks, new.callbacks)
    ended = old.ended and new.ended and not old.error
    before, after = (max(each.weights, default=0) for each in (old, new))
    if ended and before and after and before != after:
        yield Finding(Aspect.RUN, f"the weights get {after:,} updates, and not {before:,}.")
    if not (counts := sorted(old.weights.keys() & new.weights.keys())):
        yield Finding(Aspect.STEP, f"{WHY}. They have no update in common.", Kind.UNCHECKED)
    elif (a := old.weights[counts[0]].size) != (b := new.weights[counts[0]].size):
        yield Finding(Aspect.SHAPES, f"{b:,} weights are trained, and not {a:,}.")
    elif parted := next((n for n in counts if _are_apart(old, new, n, counts[0])), None):
        yield _why_apart(old.optimizers.get(parted, {}), new.optimizers.get(parted, {}), parted)
    elif not ended:
        text = f"{WHY}. They agree up to update {counts[-1]:,}, and the rest was not reached."
        is_enough = is_even and counts[-1] >= ENOUGH_UPDATES
        yield Finding(Aspect.STEP, text, Kind.UNCHECKED_ASIDE if is_enough else Kind.UNCHECKED)
    if ended:
        files = effects.in_files(Recording(files=old.files), Recording(files=new.files), None)
        for each in files:  # how far rounding has compounded by then is not known
            yield replace(each, kind=Kind.UNCHECKED) if each.kind is Kind.MAY_BE_ROUNDING else each
    text = f"Validation figures and predictions were not compared: {WHY}."
    yield Finding(Aspect.STEP, text, Kind.REMARK)


def keeps_its_rows(run: Trajectory) -> bool:
    """Tell whether the batches were seen not to grow: more rows would be more steps of `fit`."""
    is_far = (run.ended and not run.error) or max(run.weights, default=0) >= MANY_UPDATES
    return run.rows == (1,) or (is_far and len(run.rows) == 1)


def _why_apart(old: Mapping[str, str], new: Mapping[str, str], count: int) -> Finding:
    part = f"weights differ by update {count:,}"
    for name in (each for each in old if each in new and old[each] != new[each]):
        return Finding(
            Aspect.STEP, f"the {part}, where {name} is {new[name]}, and not {old[name]}."
        )
    text = f"{WHY}. Their {part}, as they would with different shuffling."
    return Finding(Aspect.STEP, text, Kind.UNCHECKED)


def _are_apart(old: Trajectory, new: Trajectory, count: int, first: int) -> bool:
    own, other, start = old.weights[count], new.weights[count], old.weights[first]
    if own.size != other.size:
        return True
    moved = math.dist(own.values, start.values) if own.size == start.size else 0.0
    limit = APART * moved + ROUNDING * math.hypot(*own.values)
    return not math.dist(own.values, other.values) <= limit
