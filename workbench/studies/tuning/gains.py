"""Decides whether a measured change is worth keeping, with its one-off costs counted."""

import math
from collections.abc import Sequence

from workbench.diagnostics.program_time import ProgramTime
from workbench.measure import sentences, statistics
from workbench.measure.paired import is_plain
from workbench.measure.results import Comparison, Run
from workbench.outline.parts import COMPILING, is_in_epochs
from workbench.outline.whole_run import Event, Lines

WORTH_KEEPING = 1.03
WORTHLESS = 1.02
LIKELY_ERRORS, CLEAR_ERRORS = 1.3, 2.5
HEAVY_LOSS = 0.9
LEAST_RUN_GAIN = 1.03
HELPER_GAIN = 1 / 0.9  # a function that the user has to keep must take 10% off the program
LEAST_AVOIDED = 0.03  # of a program
GAIN_PER_LINE = 0.001  # of the run, for each line that the user would have to read and keep


def is_a_gain(result: Comparison) -> bool:
    """Whether a change is likely faster. Each knob must prove its worth again at the end."""
    if result._rounds:
        return _has_shortened_the_program(result)
    if result.speedup is None or result.low is None:
        return is_plain(result)
    likely = is_plain(result) or result.low > 0.95 or errors_above(result, 1.0) > LIKELY_ERRORS
    return result.verdict == "faster" or (result.speedup > WORTH_KEEPING and likely)


def _has_shortened_the_program(result: Comparison) -> bool:
    """One run of each is too noisy for a small gain, but shows well whether its cause has gone."""
    if result.verdict in ("faster", "slower"):
        return result.verdict == "faster"
    before, after = result.before._avoidable, result.after._avoidable
    return any(x >= LEAST_AVOIDED and after.get(key, 0.0) < x / 4 for key, x in before.items())


def errors_above(result: Comparison, ratio: float) -> float:
    """Return by how many standard errors the speed-up exceeds `ratio`; 0 with too few pairs."""
    if not (result.speedup and result.low and result.pairs >= statistics.FEWEST_PAIRS - 1):
        return 0.0
    error = statistics.standard_error(result.speedup, result.low, result.pairs)
    return math.log(result.speedup / ratio) / max(error, statistics.PROCESS_SPREAD)


def is_worth_it(result: Comparison) -> bool:
    if (ratio := _program_ratio(result)) is not None:
        return holds_up(result) and ratio >= _least_gain(result)
    return result.verdict == "faster" or (result.speedup or 1.0) > WORTHLESS


def holds_up(result: Comparison) -> bool:
    """Whether a fresh measurement confirms a gain. It is made once, so a plain test will do."""
    if result._rounds:
        return _has_shortened_the_program(result)
    bounds = (result.low or 0.0) > 1 or result.verdict == "faster"
    return bounds or is_plain(result) or errors_above(result, 1.0) > CLEAR_ERRORS


def still_holds(trial: Comparison, gains: Sequence[Comparison]) -> bool:
    """Whether a clear gain is too large for those that were kept after it to have made it idle."""
    at = next(at for at, each in enumerate(gains) if each is trial)
    later = math.prod(each.speedup or 1.0 for each in gains[at + 1 :])
    return holds_up(trial) and (bool(trial._rounds) or (trial.speedup or 1.0) >= later**2)


def epochs_share(run: Run | None) -> float:
    """Return the share of a program that goes to the epochs of its loops."""
    if not (run and run.lines and run.breakdown):
        return 1.0
    return _in_epochs(run) / sum(run.breakdown.values())


def unpaid(result: Comparison) -> str:
    """Say why a faster epoch does not shorten the program, or return "" if it does."""
    ratio = _program_ratio(result)
    if ratio is None or result._rounds or not is_a_gain(result) or ratio >= _least_gain(result):
        return ""
    before, after = result.before, result.after
    saved = _in_epochs(before) - _in_epochs(after)
    extra = _whole(after) - _whole(before) + saved
    text = f"It saves {sentences.duration(max(0.0, saved))} over all epochs"
    if extra > saved / 2:
        return f"{text}, and costs {sentences.duration(extra)} to compile and to set up."
    run = sentences.duration(_whole(before))
    added = "helper function" if _adds_helper(result) else "lines"
    return f"{text} in a program that takes {run}: too small a gain for the {added} that it adds."


def needed_speedup(result: Comparison, time: ProgramTime, loop: Lines, adds_helper: bool) -> float:
    """Return the speed-up of epochs at which a change pays, with what it adds to compiling."""
    old, new = ((run.breakdown or {}).get(COMPILING, 0.0) for run in (result.before, result.after))
    compiling = max(0.0, new - old) * max(1.0, time.count(Event.COMPILATION, loop))
    to_save = time.total * (1 - 1 / (HELPER_GAIN if adds_helper else LEAST_RUN_GAIN)) + compiling
    return 1 / (1 - min(to_save / time.seconds(lambda each: is_in_epochs(each.part)), 0.9))


def _program_ratio(result: Comparison) -> float | None:
    """Return the speed-up of a program, as far as that was followed."""
    return _whole(result.before) / _whole(result.after) if result.before.lines else None


def _least_gain(result: Comparison) -> float:
    if _adds_helper(result):
        return HELPER_GAIN
    lines = sum(line.startswith("+") for line in result.diff.splitlines()[2:])
    return LEAST_RUN_GAIN + GAIN_PER_LINE * lines


def _adds_helper(result: Comparison) -> bool:
    sizes = [plan.script.helper_size for plan in result._plans]
    return bool(sizes) and sizes[1] > sizes[0]


def _whole(run: Run) -> float:
    return sum((run.breakdown or {}).values())


def _in_epochs(run: Run) -> float:
    return sum(seconds for part, seconds in (run.breakdown or {}).items() if is_in_epochs(part))
