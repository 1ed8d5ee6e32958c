"""The toggles so far, and the gain since the start."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from workbench.common.drawing import Result
from workbench.knobs.knob import Config
from workbench.measure import sentences
from workbench.measure.results import Comparison, Run

MOST_GAIN = 1e6  # thousands of ratios, multiplied, would overflow


@dataclass(frozen=True)
class Gain:
    """A speed-up since the start. Only one that was measured as a whole has an interval."""

    speedup: float = 1.0
    low: float | None = 1.0
    high: float | None = 1.0
    known: bool = True  # or else a change since then has no figure, and `speedup` is from before it

    @property
    def measured(self) -> bool:
        return self.low is not None

    def __str__(self) -> str:
        if not self.known:
            return "not measured"
        text = f"{sentences.factor(self.speedup)}x"
        if self.low is None or self.high is None:
            return f"about {text}"
        if self.low == self.high:
            return text
        return f"{text} ({sentences.factor_range(self.low, self.high)})"


def gains_since_start(
    history: Sequence[Comparison], totals: Sequence[Comparison] = ()
) -> list[Gain]:
    """Return the gain after each toggle. `totals` compare the start with later configs.

    Where there is none, it is an estimate: the product of the clear ratios. A toggle that is
    unresolved may have done anything, so after one the gain is not known.
    """
    if not history:
        return []
    key_of = _keys_in(history)
    start = key_of(history[0].before)
    measured = {
        key_of(total.after): total
        for total in totals
        if key_of(total.before) == start and _gain_of(total)
    }
    gains, gain, at_start = [], Gain(), True
    estimate: float | None = 1.0
    for result in history:
        if result.is_in_force:
            key = key_of(result.after)
            total = measured.get(key) or (result if at_start else None)
            if at_start := key == start:
                gain, estimate = Gain(), 1.0
            elif total and (whole := _gain_of(total)):
                gain, estimate, measured[key] = whole, _clear_ratio(total), total
            elif result.pairs or result.verdict != "same":  # or else the script is unchanged
                ratio = _clear_ratio(result)
                estimate = min(estimate * ratio, MOST_GAIN) if estimate and ratio else None
                gain = Gain(estimate or gain.speedup, None, None, known=estimate is not None)
        gains.append(gain)
    return gains


def _clear_ratio(result: Comparison) -> float | None:
    """Return the ratio that others may be multiplied by. A tie's own would only add its noise."""
    if result.verdict == "same":
        return 1.0
    return result._gain[0] if result.verdict in ("faster", "slower") else None


def measured_total(
    history: Sequence[Comparison], totals: Sequence[Comparison]
) -> Comparison | None:
    """Return the latest comparison of the start with where the history ends, if there is one."""
    standing = [row for row in history if row.is_in_force]
    if not standing:
        return None
    last = standing[-2:] if "apply" in standing[-1].changes else standing[-1:]  # one program
    key_of = _keys_in(history)
    start, ends = key_of(history[0].before), {key_of(row.after) for row in last}
    found = (
        x for x in (*standing, *totals) if key_of(x.before) == start and key_of(x.after) in ends
    )
    return next(reversed([each for each in found if _gain_of(each)]), None)


def _keys_in(history: Sequence[Comparison]) -> Callable[[Run], object]:
    """Return a function that keys a run by its knobs, and by its version if there are several."""
    later = {row.after.source for row in history if row.is_of_versions}
    return lambda run: (run.source if run.source in later else "", config_key(run.config))


def latest_run(results: Sequence[Result], config: Config, source: str = "") -> Run | None:
    """Return the latest profiled run of this configuration, whatever it was a part of.

    Runs of another version than `source` are left out, where both are known.
    """
    key = config_key(config)
    for result in reversed(results):
        for run in (result.after, result.before) if isinstance(result, Comparison) else (result,):
            if not (isinstance(run, Run) and run.profile and config_key(run.config) == key):
                continue
            if not source or run.source in ("", source):
                return run
    return None


def alike(one: Config, other: Config) -> bool:
    return config_key(one) == config_key(other)


def config_key(config: Config) -> frozenset[tuple[str, object]]:
    """Return a hashable key for the knobs, the same for a saved study's lists as for tuples."""
    return frozenset((name, _key_of(value)) for name, value in config.items() if value is not None)


def _key_of(value: object) -> object:
    if isinstance(value, (list, tuple)):
        return tuple(map(_key_of, value))
    return value if type(value) in (int, float) else repr(value)  # which tells True from 1


def _gain_of(result: Comparison) -> Gain | None:
    speedup, low, high = result._gain
    if speedup and sentences.is_bounded(low, high):
        return Gain(speedup, low, high)
    if speedup and result.run_speedup and result.verdict != "unresolved":
        return Gain(speedup, speedup, speedup)  # whole runs give no interval
    return None
