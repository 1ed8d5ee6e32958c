"""Projecting the rest of a loop, on a made-up clock."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.outline.whole_run import Activity, Count, Event
from workbench.runtime.whole.ledger import Ledger
from workbench.runtime.whole.repeats import Allowance, Repeat

STEP, OTHER = (Activity((("train.py", line),), "training steps") for line in (1, 2))


class Machine:
    def __init__(self, allowance):
        self.time, self.memory = 0.0, 0
        self.ledger = Ledger(lambda: self.time)
        self.allowance = Allowance(allowance, self.ledger.now)

    def work(self, seconds, activity=STEP):
        self.time += seconds
        self.ledger.add(activity, seconds)
        self.ledger.add(Count(Event.STEP))

    def stall(self, seconds):
        since = self.ledger.mark()
        self.work(seconds)
        self.ledger.count_as_stall(since)

    def loop(self, length, body, may_stop_early=False):
        repeat = Repeat(self.ledger, length, lambda: self.memory)
        for turn in range(length):
            body(turn)
            if repeat.turn() and self.allowance.cuts(repeat, may_stop_early=may_stop_early):
                repeat.project(repeat.left, may_stop_early)
                break
        return repeat

    def total(self, key=None):
        totals = self.ledger.totals()
        return totals[key] if key else sum(totals[each] for each in (STEP, OTHER))


@given(st.integers(1, 30), st.integers(1, 300), st.floats(0.001, 2), st.floats(1, 100))
def test_nested_loops_add_up_however_they_are_cut(epochs, steps, seconds, allowance):
    machine = Machine(allowance)

    def epoch(number):
        machine.loop(steps, lambda step: machine.work(seconds + 9 * (step == number == 0)))
        machine.work(1, OTHER)

    machine.loop(epochs, epoch)
    assert machine.total(STEP) == pytest.approx(9 + epochs * steps * seconds)
    assert machine.total(OTHER) == pytest.approx(epochs)
    assert machine.total(Count(Event.STEP)) == pytest.approx(epochs * (steps + 1))
    if machine.total() <= allowance:
        assert machine.ledger.projected == 0


def test_stalls_count_as_noise_and_a_trend_does_not():
    def variance(seconds):
        machine = Machine(math.inf)
        return machine.loop(401, lambda turn: machine.work(seconds(turn))).variance

    draws = random.Random(0)
    assert variance(lambda turn: 1 + (draws.random() < 0.5)) == pytest.approx(100, rel=0.2)
    assert variance(lambda turn: 1 + turn / 400) < 0.01


def test_a_long_loop_is_cut_early_unless_it_may_stop_by_itself():
    certain, uncertain = Machine(60), Machine(60)
    certain.loop(1000, lambda _: certain.work(1))
    uncertain.loop(1000, lambda _: uncertain.work(1), may_stop_early=True)
    assert certain.time < 10 and 60 < uncertain.time < 63
    assert certain.total(Count(Event.TOO_LONG)) < 200
    assert uncertain.total() - uncertain.total(Count(Event.TOO_LONG)) == uncertain.time


def test_turns_that_grow_slower_are_projected_so_and_their_line_is_found():
    machine = Machine(100)

    def turn(number):
        machine.work(0.2)
        machine.work(0.05 * number, OTHER)

    growth = machine.loop(200, turn).growth((), "epoch")
    assert machine.time < 30
    assert machine.total() == pytest.approx(200 * 0.2 + 0.05 * 199 * 100, rel=0.1)
    assert growth.growing == OTHER.lines and growth.bytes_a_turn is None


@pytest.mark.parametrize(
    ("seconds", "grows", "expected"),
    [
        (lambda n: 1, lambda n: 20_000_000, 20_000_000),
        (lambda n: 1, lambda n: 900_000_000 * (n == 20), None),
        (lambda n: 1 + (n > 21), lambda n: 0, None),
    ],
    ids=["a leak", "one allocation", "a busy spell"],
)
def test_only_steady_growth_is_a_finding(seconds, grows, expected):
    machine = Machine(math.inf)

    def turn(number):
        machine.memory += grows(number)
        machine.work(seconds(number))

    growth = machine.loop(31, turn).growth((), "epoch")
    assert (growth and growth.bytes_a_turn) == expected and not (growth and growth.seconds)


@given(st.sampled_from([0, 0.15]), st.dictionaries(st.integers(0, 13), st.floats(0.1, 5)))
def test_stalls_neither_hide_a_trend_nor_make_one(slope, stalls):
    machine = Machine(math.inf)

    def turn(number):
        machine.work(0.1)
        machine.work(slope * number, OTHER)
        machine.stall(stalls.get(number, 0))

    growth = machine.loop(14, turn).growth((), "epoch")
    assert (growth and growth.growing) == (OTHER.lines if slope else None)
