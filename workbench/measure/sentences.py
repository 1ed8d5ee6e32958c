"""Puts results into words."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from workbench.measure.statistics import SAME_WITHIN, Estimate, bounded, deciding_interval
from workbench.outline.parts import CACHE_FILL, COMPILING, SET_UP

if TYPE_CHECKING:
    from workbench.measure.results import Comparison, Run

SMALLEST_PART = 0.005  # of a run
SMALLEST_ONE_OFF = 0.5  # seconds. One start of a script differs from the next by about this much.
ONE_OFF_PURPOSES = {COMPILING: "to compile", CACHE_FILL: "to fill the cache", SET_UP: "to set up"}

STOPPED = "Stopped before anything was measured."


def of_run(run: "Run") -> str:
    if run.error:
        return f"Failed: {run.error}"
    if run.examples_per_second is None:
        return "Not measured."
    speed = f"{rate(run.examples_per_second)} {run.unit}/s"
    if is_bounded(run.low, run.high):
        speed += f" ({rate(run.low or 0)} to {rate(run.high or 0)})"
    text = f"{speed}."
    if run.input_wait is not None:
        text += f" The step waits {run.input_wait:.0%} of its time for input."
    return "\n".join([*of_breakdown(run), text])


def of_breakdown(run: "Run") -> list[str]:
    """Return lines that say where the run's time goes, the largest part first."""
    if not (run.breakdown and run.epoch_seconds):
        return []
    total = sum(run.breakdown.values())
    head = f"An epoch takes {duration(run.epoch_seconds)}"
    if run.run_seconds:
        head = (
            f"The run takes {duration(run.run_seconds)}, and an epoch {duration(run.epoch_seconds)}"
        )
    shown = {name: s for name, s in run.breakdown.items() if s >= SMALLEST_PART * total}
    width = max(map(len, shown))
    return [
        f"{head}:",
        *(
            f"  {name:{width}}  {duration(seconds):>8}  {seconds / total:4.0%}"
            for name, seconds in sorted(shown.items(), key=lambda part: -part[1])
        ),
    ]


def of_epochs(before: "Run", after: "Run") -> str:
    """Say what a change saves in each epoch, against what it costs once."""
    if not (before.epoch_seconds and after.epoch_seconds and before.breakdown and after.breakdown):
        return ""
    saved = before.epoch_seconds - after.epoch_seconds
    text = f"{duration(abs(saved))} an epoch {'sooner' if saved > 0 else 'later'}"
    extras = {p: after.breakdown.get(p, 0) - before.breakdown.get(p, 0) for p in ONE_OFF_PURPOSES}
    once = sum(extras.values())
    if 0 < saved < once and once > SMALLEST_ONE_OFF:
        purpose = ONE_OFF_PURPOSES[max(extras, key=extras.__getitem__)]
        text += f", {duration(once)} {purpose}, pays from epoch {math.ceil(once / saved)}"
    if before.run_seconds and after.run_seconds:
        text += f". The run takes {duration(after.run_seconds)}, not {duration(before.run_seconds)}"
    return f"{text}."


def duration(seconds: float) -> str:
    if seconds >= 7200:
        return f"{seconds / 3600:.1f} h"
    if seconds >= 600:
        return f"{seconds / 60:.0f} min"
    return f"{seconds:.{0 if seconds >= 10 else 1 if seconds >= 1 else 2}f} s"


def of_comparison(result: "Comparison") -> str:
    return f"{subject(result.changes)}: {outcome(result)}. {explanation(result)}".strip()


def subject(changes: Mapping[str, tuple[Any, Any]]) -> str:
    def one(name: str, old: Any, new: Any) -> str:
        if (old is False or old is None) and (new is True or new == "auto"):
            return name
        return f"{name} off" if new is False else f"{name}={new!r}"

    return ", ".join(one(name, *values) for name, values in changes.items()) or "no change"


def outcome(result: "Comparison") -> str:
    speedup, low, high = result.speedup, result.low, result.high
    if result.verdict == "failed":
        return "failed"
    if speedup is None:
        return "not measured"
    if result.pairs == 0:
        return "the script is unchanged"
    if low is None or high is None or not is_bounded(low, high):
        return f"{result.verdict} at {factor(speedup)}x (no interval yet)"
    if result.verdict == "slower":
        return f"{factor(1 / speedup)}x slower ({factor_range(1 / high, 1 / low)})"
    interval = factor_range(low, high)
    if result.verdict == "faster":
        return f"{factor(speedup)}x faster ({interval})"
    if result.verdict == "same":
        return f"no difference above {SAME_WITHIN:.0%} ({interval})"
    low, high = deciding_interval(speedup, low, result.pairs)
    interval = f"{factor_range(low, high)} at 99%"
    if not (is_bounded(low, high) and low <= 1 <= high):
        interval = "too few steady pairs to tell"
    return f"unresolved at {factor(speedup)}x ({interval})"


def explanation(result: "Comparison") -> str:
    if result.error or result.remark:
        return result.error or result.remark
    differs = result.verdict in ("faster", "slower")
    epochs = of_epochs(result.before, result.after) if differs else ""
    before, after = result.before.input_wait, result.after.input_wait
    if before is None or after is None or (epochs and result.after.run_seconds):
        return epochs
    if abs(after - before) < 0.05:
        return f"The step waits {after:.0%} of its time for input, much as before."
    direction = "down" if after < before else "up"
    return f"The step now waits {after:.0%} of its time for input, {direction} from {before:.0%}."


def what_more_time_buys(estimate: Estimate, seconds: float) -> str:
    for times in (1.5, 2, 3, 4, 6, 8):
        later = estimate.after_more(times)
        if later.verdict != "unresolved" and estimate.pairs > 2:
            return (
                f"About {math.ceil(seconds * (times - 1))} s more would narrow it to "
                f"±{later.half_width():.0%}, enough for a verdict if the estimate holds."
            )
    if estimate.pairs <= 2:
        return f"A verdict needs about {math.ceil(seconds * (6 / estimate.pairs - 1))} s more."
    return (
        f"Another {math.ceil(3 * seconds)} s would narrow it to "
        f"±{estimate.after_more(4).half_width():.0%}, which may still not settle it."
    )


def is_bounded(low: float | None, high: float | None) -> bool:
    return bounded(low, high)[0] is not None


def factor(value: float) -> str:
    return f"{value:.2f}" if value < 2 else f"{value:.1f}"


def factor_range(low: float, high: float) -> str:
    return f"{factor(low)} to {factor(high)}"


def rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}"
