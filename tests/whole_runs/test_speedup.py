"""The speed-up between whole runs. The timings are made up."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.diagnostics.program_time import ProgramTime
from workbench.measure.speedup import Speedup
from workbench.outline.parts import SET_UP, STALLS, STEPS
from workbench.outline.whole_run import Activity, Count, Event, Timesheet

LOOP = (("train.py", 10),)


def ran(steps, epochs=10, variance=0.0, stalled=0.0):
    seconds = {
        Activity((), SET_UP): 10.0,
        Activity(LOOP, STEPS, LOOP): steps,
        Activity(LOOP, STALLS, LOOP): stalled,
    }
    counts = {
        Count(Event.RUN, LOOP): 1,
        Count(Event.EPOCH, LOOP): epochs,
        Count(Event.VARIANCE): variance,
        Count(Event.ITERATOR_AGE): steps,
    }
    return [ProgramTime(Timesheet(seconds, counts, 0.0, 0.0), None)]


def test_a_gain_that_a_few_slow_epochs_explain_needs_more_runs():
    assert Speedup(ran(25), ran(20), False).verdict == "faster"
    old, new = ran(25, variance=4), ran(20, variance=4)
    once = Speedup(old, new, False)
    assert once.verdict == "same" and once.is_in_doubt
    assert Speedup(2 * old, 2 * new, False).verdict == "faster"


def test_stopping_sooner_is_a_gain_only_for_edits_that_change_learning():
    runs = ran(40, epochs=40), ran(20, epochs=20)
    assert Speedup(*runs, False).ratio == pytest.approx(1)
    assert Speedup(*runs, True).ratio == pytest.approx(50 / 30)


@given(st.floats(1, 100), st.floats(0, 50), st.floats(0, 50))
def test_stalls_make_no_difference_between_equals(steps, first, second):
    gain = Speedup(ran(steps, stalled=first), ran(steps, stalled=second), False)
    assert gain.ratio == pytest.approx(1) and gain.verdict == "same"


def test_a_stall_does_not_hide_a_gain_but_the_clock_must_show_one():
    gain = Speedup(ran(40), ran(20, stalled=15), False)
    assert (gain.verdict, gain.ratio) == ("faster", pytest.approx(60 / 35))
    assert "15 s patched" in next(gain.notes())
    unlucky = Speedup(ran(40), ran(20, stalled=21), False)
    assert unlucky.verdict == "same" and unlucky.is_in_doubt
