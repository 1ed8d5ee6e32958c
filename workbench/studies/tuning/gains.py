"""Decides whether a measured change is worth keeping, with its one-off costs counted."""

import math

from workbench.measure import sentences, statistics
from workbench.measure.results import Comparison, Run
from workbench.outline.parts import COMPILING, ONE_OFF

WORTH_KEEPING = 1.03
WORTHLESS = 1.02
LIKELY_ERRORS, CLEAR_ERRORS = 1.3, 2.5
HEAVY_LOSS, PLAIN_GAIN = 0.9, 2.0
LEAST_RUN_GAIN = 1.01
GAIN_PER_LINE = 0.001  # of the run, for each line that the user would have to read and keep


def is_a_gain(result: Comparison) -> bool:
    """Whether a change is likely faster. Each knob must prove its worth again at the end."""
    if result.speedup is None or result.low is None:
        return is_plain(result)
    likely = is_plain(result) or result.low > 0.95 or errors_above(result, 1.0) > LIKELY_ERRORS
    return result.verdict == "faster" or (result.speedup > WORTH_KEEPING and likely)


def is_plain(result: Comparison) -> bool:
    """Whether a gain is beyond any noise, before there are pairs enough for an interval."""
    return result.pairs >= 3 and (result.speedup or 1.0) > PLAIN_GAIN


def errors_above(result: Comparison, ratio: float) -> float:
    """Return by how many standard errors the speed-up exceeds `ratio`; 0 with too few pairs."""
    if not (result.speedup and result.low and result.pairs >= statistics.FEWEST_PAIRS - 1):
        return 0.0
    error = statistics.standard_error(result.speedup, result.low, result.pairs)
    return math.log(result.speedup / ratio) / max(error, statistics.PROCESS_SPREAD)


def is_worth_it(result: Comparison) -> bool:
    faster = result.verdict == "faster" or (result.speedup or 1.0) > WORTHLESS
    return (faster and not unpaid(result)) or _starts_sooner(result)


def holds_up(result: Comparison) -> bool:
    """Whether a fresh measurement confirms a gain. It is made once, so a plain test will do."""
    return (result.low or 0.0) > 1 or is_plain(result) or errors_above(result, 1.0) > CLEAR_ERRORS


def _starts_sooner(result: Comparison) -> bool:
    """Whether a change clearly shortens what is done once, such as computing features."""
    before, after = result.before, result.after
    if not (before.run_seconds and after.run_seconds):
        return False
    least = max(2 * sentences.SMALLEST_ONE_OFF, 0.07 * before.run_seconds)
    return min(_once(before) - _once(after), before.run_seconds - after.run_seconds) > least


def run_speedup(result: Comparison) -> float | None:
    """Return the speed-up of the whole run, where the job says how many epochs that has."""
    before, after = result.before.run_seconds, result.after.run_seconds
    return before / after if before and after else None


def epochs_share(run: Run | None) -> float:
    """Return the share of the whole run that is left without its one-off costs."""
    return 1 - _once(run) / run.run_seconds if run and run.run_seconds else 1.0


def unpaid(result: Comparison) -> str:
    """Say why a faster epoch does not shorten the run, or return "" if it does."""
    before, after = result.before, result.after
    if not (is_a_gain(result) and before.run_seconds and after.run_seconds):
        return ""
    extra = _once(after) - _once(before)
    if abs(extra) < sentences.SMALLEST_ONE_OFF:  # noise, unless there is more to compile
        old, new = ((run.breakdown or {}).get(COMPILING, 0.0) for run in (before, after))
        extra = max(0.0, min(extra, new - old))
    saved = (before.run_seconds - _once(before)) - (after.run_seconds - _once(after))
    lines = sum(line.startswith("+") for line in result.diff.splitlines()[2:])
    least = LEAST_RUN_GAIN + GAIN_PER_LINE * lines
    if before.run_seconds / (before.run_seconds - saved + extra) >= least:
        return ""
    text = f"It saves {sentences.duration(saved)} over all epochs"
    if extra > saved / 2:
        return f"{text}, and costs {sentences.duration(extra)} once."
    run = sentences.duration(before.run_seconds)
    return f"{text} of a run of {run}: too small a gain for the lines that it adds."


def _once(run: Run) -> float:
    return sum(seconds for part, seconds in (run.breakdown or {}).items() if part in ONE_OFF)
