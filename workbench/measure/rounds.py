"""Compares two programs in rounds, in each of which both run from start to exit."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from workbench.diagnostics.program_time import ProgramTime
from workbench.equivalence.judge import failure_in
from workbench.errors import Failure
from workbench.jobs.plan import Program
from workbench.knobs.checklist import any_has
from workbench.knobs.knob import Trait
from workbench.measure.context import RunContext
from workbench.measure.results import Comparison
from workbench.measure.speedup import stall_share, stopping_alike
from workbench.measure.turns import time_in_turns
from workbench.measure.version_gain import Round, VersionGain
from workbench.measure.whole_run import SHORT_SECONDS, time_program, whole_run
from workbench.outline.whole_run import Event

RUN_SECONDS = 20  # a longer run is cut short, and the rest projected
LEAST_RUN_SECONDS = 10  # with less, a loop is watched so briefly that one hiccup decides
USUAL_SECONDS, USUAL_ROUNDS = 90, 4
ONE_AT_A_TIME = (
    "The two versions could not be loaded together, so they ran one after the other. The interval "
    "is wider for that."
)
END_UNSEEN = "One version was not seen to reach its end. Pass a larger seconds=, or --seconds."
LEFT_OUT = f"A further run of both versions is left out. {END_UNSEEN}"
C = TypeVar("C", bound=Comparison)


def in_rounds(
    result: C, context: RunContext, seconds: float | None, learn_alike: bool
) -> Iterator[C]:
    """Yield the comparison of its two plans after each further round, while there is time."""
    now, in_turns = context.monitor.clock.now, True
    programs = [plan.program for plan in result._plans if plan.program]
    # A run that is cut short cannot show where training stops.
    usual = SHORT_SECONDS if any_has(Trait.STOPS_EARLY, result.changes) else RUN_SECONDS
    allowance = max(seconds / 4, LEAST_RUN_SECONDS) if seconds else usual
    began = now()
    for done in itertools.count(1):
        context.monitor.report("timing", "Running both versions", None, result)
        last, order = now(), -1 if len(result._rounds) % 2 else 1  # so that neither is always first
        times, in_turns = run_round(context, programs[::order], allowance, in_turns)
        took, pairs = now() - last, result.pairs
        result = with_round(result, Round(*times[::order]), took, learn_alike)
        if not in_turns:
            result = replace(result, notes=tuple(dict.fromkeys((*result.notes, ONE_AT_A_TIME))))
        yield result
        if result.pairs == pairs:  # the next would be left out too
            return
        is_late = now() - began + took > (seconds or USUAL_SECONDS)
        if is_late if seconds else (done >= USUAL_ROUNDS or (is_late and done > 1)):
            return


def run_round(
    context: RunContext, programs: Sequence[Program], seconds: float, in_turns: bool = True
) -> tuple[list[ProgramTime], bool]:
    """Run each program, and tell whether that was in turns.

    It is not if they cannot be loaded together, or may have collided as over a port.
    """
    if in_turns and context.may_run_together(2):
        with contextlib.suppress(Failure):
            times = time_in_turns(context, programs, seconds)
            if not any(each.sheet.error for each in times):
                return times, True
    return [time_program(context, each, seconds) for each in programs], False


def with_round(result: C, latest: Round, seconds: float, learn_alike: bool) -> C:
    """Return the comparison with one more round, which took so many seconds.

    A round that gives no speed-up is left out, if earlier ones gave one.
    """
    _check_endings(latest)
    rounds = (*result._rounds, latest)
    old, new = (list(side) for side in zip(*rounds, strict=True))
    alike = None if any(x.is_open_ended for x in (*old, *new)) else stopping_alike(old, new)
    may_stop = any(each.sheet.stops_early for each in (*old, *new))
    if may_stop and any_has(Trait.STOPS_EARLY, result.changes):
        alike = None  # where it stops is the very question
    if result.speedup and not alike:
        return replace(result, notes=tuple(dict.fromkeys((*result.notes, LEFT_OUT))))
    old, new = alike or (old, new)
    old, new, notes = _with_equal_luck(old, new, learn_alike)
    means = ProgramTime.mean_of(old), ProgramTime.mean_of(new)
    before, after = (whole_run(*each) for each in zip(result._plans, means, strict=True))
    result = replace(
        result, before=before, after=after, seconds=result.seconds + seconds, pairs=len(rounds),
        remark="", notes=tuple(dict.fromkeys((*result.notes, *after.notes, *notes))),
        _rounds=rounds, _means=Round(*means),
    )  # fmt: skip
    if not alike:
        return replace(result, verdict="unresolved", remark=END_UNSEEN)
    gain = VersionGain.of(list(map(Round, old, new)))
    return replace(
        result, verdict=gain.verdict, speedup=gain.speedup, low=gain.low, high=gain.high,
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
        raise Failure(" ".join(["The two versions do not end in the same way.", *notes]))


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
                    f"{count:.0f} before the change. That difference is chance, so both times are "
                    f"given for {count:.0f} epochs."
                )
    before, after = (
        [x.with_luck({x.loop_like(first, k): n for k, n in epochs.items()}, share) for x in side]
        for side in (old, new)
    )
    return before, after, notes
