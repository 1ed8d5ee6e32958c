"""Comparisons in rounds of whole runs. The timings are made up."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

import workbench as wb
from tests.whole_runs.test_speedup import LOOP, ran
from workbench.jobs.plan import Plan, Program
from workbench.measure import rounds
from workbench.measure.monitor import Monitor
from workbench.outline.whole_run import Unknown

PROGRAM = Program(None, (), None, lambda file, line: (file, line, ""), LOOP)
PLANS = tuple(Plan({"early_stopping": x}, None, program=replace(PROGRAM)) for x in (False, True))
START = wb.Comparison(
    wb.Run({}), wb.Run({}), "unresolved", changes={"early_stopping": (False, True)}, _plans=PLANS
)
CONTEXT = SimpleNamespace(monitor=Monitor())


@pytest.fixture(autouse=True)
def programs(monkeypatch):
    """The second stops early after 25 s, which a briefer run does not see."""

    def run_round(context, programs, seconds, in_turns):
        [old], [new] = ran(40, epochs=40), ran(15, epochs=15)
        if seconds < new.total:
            new = replace(old, sheet=replace(old.sheet, unknowns=((LOOP, Unknown.EARLY_STOPPING),)))
        times = (new, old) if programs[0] is PLANS[1].program else (old, new)
        return [replace(each, program=PROGRAM) for each in times], True

    monkeypatch.setattr(rounds, "run_round", run_round)


def test_early_stopping_is_given_the_time_to_stop():
    first = next(rounds.in_rounds(START, CONTEXT, None, False))
    assert (first.verdict, first.run_speedup) == ("faster", 2)


def test_a_round_that_misses_the_end_gives_no_figure_and_takes_none_away():
    alone = next(rounds.in_rounds(START, CONTEXT, 8, False))
    assert (alone.verdict, alone.run_speedup) == ("unresolved", None)
    first = next(rounds.in_rounds(START, CONTEXT, None, False))
    [later] = rounds.in_rounds(first, CONTEXT, 8, False)
    assert (later.sentence, later.pairs) == (first.sentence, 1) and rounds.LEFT_OUT in later.notes
