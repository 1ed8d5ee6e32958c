import pytest

from workbench.measure.history import gains_since_start
from workbench.measure.results import Comparison, Run


def toggle(old, new, speedup, verdict="faster", spread=1.1):
    interval = (speedup / spread, speedup * spread) if speedup else ()
    verdict = verdict if speedup else "failed"
    return Comparison(Run({"k": old}), Run({"k": new}), verdict, speedup, *interval, pairs=5)


def test_gains_are_estimated_skip_failures_and_return_with_the_knobs():
    history = [toggle(0, 1, 2.0), toggle(1, 9, None), toggle(1, 2, 1.5), toggle(2, 0, 0.4)]
    gains = gains_since_start(history)
    assert [gain.speedup for gain in gains] == pytest.approx([2, 2, 3, 1])
    assert [str(gain) for gain in gains[1:]] == ["2.0x (1.82 to 2.2)", "about 3.0x", "1.00x"]


def test_a_ratio_without_a_clear_verdict_adds_no_noise():
    history = [toggle(0, 1, 2.0), toggle(1, 2, 1.04, "same"), toggle(2, 3, 1.7, "unresolved", 99)]
    gains = gains_since_start(history)
    assert [str(gain) for gain in gains[1:]] == ["about 2.0x", "not measured"]


def test_a_total_measured_against_the_start_stands_whatever_came_before():
    history = [toggle(0, 1, 1.7, "unresolved", 1e9), toggle(1, 2, 2.0), toggle(2, 3, 2.0)]
    gains = gains_since_start(history, [toggle(0, 2, 2.5), toggle(1, 3, 9.0)])
    assert [str(gain) for gain in gains] == ["not measured", "2.5x (2.3 to 2.8)", "about 5.0x"]
