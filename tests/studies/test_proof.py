"""How a tuning's last runs are fitted into the time that is left. The timings are made up."""

from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.measure.results import Comparison, Run, inverse_of
from workbench.studies.tuning import proof
from workbench.studies.tuning.budget import Budget
from workbench.studies.tuning.gains import is_worth_it

IMPORT = 6.0


def projected_with(left, ran):
    """Return the allowance of each run, and whether the first run serves as one of them."""
    now = [0.0]
    budget = Budget(120, lambda: now[0])
    now[0] = 120 - left
    sheet = mock.Mock(ran_seconds=ran, import_seconds=IMPORT, stops_early=True)
    known = mock.Mock(total=1000.0, is_projected=True, sheet=sheet)
    with mock.patch.object(proof, "project_both") as project:
        proof.prove(None, None, None, False, budget, known, expected=2.5)
    return project.call_args.args[4], known in project.call_args.args


@given(st.floats(0, 100), st.floats(9, 40))
def test_both_versions_run_again_only_in_the_time_that_is_left(left, ran):
    seconds, reuses = projected_with(left, ran)
    longer = seconds - Budget(120, lambda: 0.0).short_seconds
    assert reuses == (1.8 * ran > left) and longer >= 0
    assert not longer or 2 * (ran + longer) <= left


@pytest.mark.parametrize(("run", "kept"), [(10, 18), (30, 24)])
def test_a_slow_program_keeps_time_for_one_last_run(run, kept):
    budget = Budget(120, lambda: 0.0)
    budget.keep_for_proof(run, is_projected=True)
    assert budget.whole_seconds == pytest.approx(kept)


def program(seconds):
    return Run({}, breakdown={"training steps": seconds}, lines=(mock.Mock(),))


@pytest.mark.parametrize(("low", "high", "kept"), [(0.92, 1.22, False), (1.01, 1.11, True)])
def test_a_gain_that_is_only_likely_is_not_worth_an_edit(low, high, kept):
    result = Comparison(program(106), program(100), "unresolved", 1.06, low, high, pairs=12)
    assert is_worth_it(result) == kept


def test_the_inverse_of_a_loss_is_a_gain():
    loss = Comparison(
        program(1), program(2), "slower", 0.5, 0.4, 0.8, changes={"xla": (True, False)},
        run_speedup=0.8,
    )  # fmt: skip
    gain = inverse_of(loss)
    assert (gain.verdict, gain.speedup, gain.low, gain.high) == ("faster", 2, 1.25, 2.5)
    assert (gain.run_speedup, gain.run_low, gain.changes) == (1.25, None, {"xla": (False, True)})
    assert gain.before is loss.after and inverse_of(gain) == loss
