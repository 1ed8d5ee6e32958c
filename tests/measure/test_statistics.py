"""The stopping rule, on simulated timings whose truth is known."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.measure import statistics
from workbench.measure.statistics import estimate

TIMINGS = st.lists(st.tuples(st.integers(1, 4096), st.floats(1e-3, 100)), min_size=1, max_size=40)


def simulate(
    random, speedup=1.0, pairs=120, noise=0.1, correlation=0.0, drift=0.0, tails=False, bursts=0.0
):
    """Blocks in the order AB BA AB BA, from two processes that differ slightly by chance."""
    shocks = (
        random.standard_t(3, 2 * pairs) / math.sqrt(3) if tails else random.normal(size=2 * pairs)
    )
    machine = np.cumsum(random.normal(0, drift, 2 * pairs)) + drift * np.arange(2 * pairs) / 10
    if bursts:  # a neighbour that comes and goes, and slows whichever side is running
        machine += bursts * (np.cumsum(random.random(2 * pairs) < 0.1) % 2)
    is_after = np.tile([False, True, True, False], pairs // 2)
    sides = []
    for chosen, speed in ((~is_after, 1.0), (is_after, speedup)):
        own = shocks[chosen] * noise
        for index in range(1, pairs):
            own[index] = correlation * own[index - 1] + math.sqrt(1 - correlation**2) * own[index]
        luck = random.normal(0, statistics.PROCESS_SPREAD / math.sqrt(2))
        sides.append([(32, 0.08 / speed * math.exp(log + luck)) for log in own + machine[chosen]])
    return sides


def run_until_known(before, after):
    for pairs in range(1, len(before) + 1):
        if (result := estimate(before[:pairs], after[:pairs])).verdict != "unresolved":
            break
    return result


@pytest.mark.parametrize(
    "world",
    [
        {"bursts": 0.3},
        {"noise": 0.002},
        *(pytest.param(x, marks=pytest.mark.long) for x in ({}, {"drift": 0.03}, {"tails": True})),
    ],
    ids=str,
)
def test_identical_jobs_are_rarely_called_different_however_often_one_looks(world):
    random = np.random.default_rng(0)
    results = [run_until_known(*simulate(random, **world)) for _ in range(400)]
    # 1% by design. More than 9 of 400 would happen by chance once in a hundred seeds.
    assert sum(result.verdict in ("faster", "slower") for result in results) <= 9


def test_noise_that_clings_to_one_side_is_allowed_for():
    """A short series cannot show this fully, so the rate is 2%."""
    random = np.random.default_rng(0)
    results = [run_until_known(*simulate(random, correlation=0.3)) for _ in range(400)]
    assert sum(result.verdict in ("faster", "slower") for result in results) <= 15


def test_a_repeated_t_test_fails_that_same_check():
    from scipy.stats import t

    random, wrong = np.random.default_rng(0), 0
    for _ in range(400):
        before, after = np.log(simulate(random))[..., 1]
        counts, logs = np.arange(1, len(before) + 1), after - before
        means = np.cumsum(logs) / counts
        errors = np.sqrt((np.cumsum(logs**2) / counts - means**2)[4:] / (counts[4:] - 1))
        wrong += any(abs(means[4:]) > t.ppf(0.995, counts[4:] - 1) * errors)
    assert wrong > 9


@pytest.mark.parametrize("speedup", [0.9, 1.3])
def test_an_effect_is_found_and_its_interval_holds_at_the_stop(speedup):
    random = np.random.default_rng(1)
    worlds = (simulate(random, speedup, drift=0.02, tails=True) for _ in range(300))
    results = [run_until_known(*world) for world in worlds]
    right, wrong = ("faster", "slower") if speedup > 1 else ("slower", "faster")
    assert sum(result.verdict == right for result in results) >= 280
    assert not any(result.verdict == wrong for result in results)
    assert sum(result.low <= speedup <= result.high for result in results) >= 0.93 * 300


def test_same_wins_over_a_small_but_certain_gain():
    result = estimate(*simulate(np.random.default_rng(2), 1.03, noise=0.002))
    assert result.low > 1 and result.verdict == "same"


def test_a_slow_warm_up_is_left_out():
    before, after = simulate(np.random.default_rng(3), pairs=40, noise=0.02)
    after[:16] = [(examples, 2 * seconds) for examples, seconds in after[:16]]
    result = estimate(before, after)
    assert result.dropped == 20 and result.verdict == "same"
    assert statistics.drift(after) > 1.5 and statistics.drift(before) is None


@given(TIMINGS, st.randoms(use_true_random=False), st.floats(0.01, 100))
def test_swapping_sides_inverts_and_units_do_not_matter(before, random, scale):
    after = random.sample(before, len(before))
    after = [(examples + 1, seconds) for examples, seconds in after]
    forth, back = estimate(before, after), estimate(after, before)
    assert forth.log_ratio == pytest.approx(-back.log_ratio, abs=1e-9)
    assert forth.low <= forth.speedup <= forth.high
    scaled = estimate(*([(n, s * scale) for n, s in side] for side in (before, after)))
    assert scaled.log_ratio == pytest.approx(forth.log_ratio, abs=1e-9)
