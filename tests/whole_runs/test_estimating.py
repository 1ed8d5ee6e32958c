"""A changed program's time, from comparisons of its loops. The timings are made up."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.diagnostics.program_time import ProgramTime
from workbench.measure.estimating import estimate_gain
from workbench.measure.results import Comparison, Run
from workbench.outline.parts import COMPILING, PREDICT, SET_UP, STEPS
from workbench.outline.whole_run import Activity, Count, Event, Timesheet, Unknown
from workbench.studies.verification import _on_equal_terms

FIRST, SECOND = (("train.py", 10),), (("train.py", 20),)


def program(first=6.0, second=0.0, rest=10.0, runs=1):
    seconds = {
        Activity(FIRST, STEPS, FIRST): first,
        Activity(FIRST, COMPILING, FIRST): 1.0 * runs,
        Activity(SECOND, STEPS, SECOND): second,
        Activity((("train.py", 30),), PREDICT): rest,
    }
    counts = {Count(Event.COMPILATION, FIRST): runs}
    return ProgramTime(Timesheet(seconds, counts, 0.0, 0.0), None)


def loop(speedup, compiling=1.0, set_up=5.0):
    def run(compiling, set_up):
        return Run({}, breakdown={SET_UP: set_up, COMPILING: compiling, STEPS: 1.0})

    verdict = "faster" if speedup > 1.05 else "slower" if speedup < 0.95 else "same"
    sides = run(1.0, 5.0), run(compiling, set_up)
    return Comparison(*sides, verdict, speedup, speedup / 1.03, speedup * 1.03, pairs=9)


@pytest.mark.parametrize(("runs", "verdict", "seconds"), [(1, "faster", 16), (3, "slower", 24)])
def test_compiling_is_paid_in_every_fold(runs, verdict, seconds):
    gain = estimate_gain(program(9, rest=9, runs=runs), None, [(FIRST, loop(3, compiling=4))])
    assert (gain.verdict, gain.after.total) == (verdict, pytest.approx(seconds))


def test_a_fast_loop_in_a_slow_program_gains_nothing():
    gain = estimate_gain(program(first=2, rest=100), None, [(FIRST, loop(3.6))])
    assert gain.verdict == "same" and gain.speedup < 1.02


def test_a_loss_in_one_loop_is_set_against_a_gain_in_another():
    loops = [(FIRST, loop(2)), (SECOND, loop(0.5))]
    gain = estimate_gain(program(first=10, second=10), None, loops)
    assert gain.verdict == "slower" and gain.after.total == pytest.approx(5 + 1 + 20 + 10)


def test_what_an_earlier_loop_costs_once_is_not_counted_again_as_set_up():
    loops = [(FIRST, loop(1, compiling=5)), (SECOND, loop(1, set_up=9))]
    before = program(second=5)
    assert estimate_gain(before, None, loops).after.total == pytest.approx(before.total + 4)


def test_larger_batches_of_the_same_number_are_more_work():
    result = loop(2)
    before = replace(result.before, examples_per_second=100, epoch_seconds=1)
    after = replace(result.after, examples_per_second=200, epoch_seconds=2)
    gain = estimate_gain(program(), None, [(FIRST, replace(result, before=before, after=after))])
    assert gain.verdict == "slower" and gain.after.total == pytest.approx(12 + 1 + 10)


def test_a_projection_is_cut_to_where_the_other_version_stopped_early():
    def lasting(seconds, epochs, *unknowns):
        time = program(seconds)
        counts = {Count(Event.EPOCH, FIRST): epochs}
        unknowns = tuple((FIRST, each) for each in unknowns)
        return [replace(time, sheet=replace(time.sheet, counts=counts, unknowns=unknowns))]

    real = lasting(35, 70)
    (old,), (new,) = _on_equal_terms(lasting(1000, 1000, Unknown.EARLY_STOPPING), real)
    assert (old.total, new.total) == pytest.approx((70 + 11, 35 + 11))
    assert _on_equal_terms(lasting(1000, 1000, Unknown.EARLY_BREAK), real) is None


@given(st.floats(0.1, 100), st.floats(0.1, 100), st.floats(0.05, 50), st.floats(0.9, 1.1))
def test_the_program_changes_less_than_its_loop_and_the_same_way(first, rest, speedup, noise):
    gain = estimate_gain(program(first, rest=rest), None, [(FIRST, loop(speedup, noise))])
    assert min(1, speedup) - 1e-9 <= gain.speedup <= max(1, speedup) + 1e-9
    assert gain.low <= gain.speedup <= gain.high
    low, high = gain.after.range
    assert low <= gain.after.total <= high
