"""Puts results into words."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from workbench.common.masking import mask
from workbench.measure.statistics import SAME_WITHIN, Estimate, bounded, deciding_interval
from workbench.measure.time_parts import largest_parts
from workbench.outline import parts
from workbench.outline.parts import CACHE_FILL, COMPILING, SET_UP

if TYPE_CHECKING:
    from workbench.diagnostics.program_time import Line, LoopTime
    from workbench.equivalence.findings import Equivalence
    from workbench.measure.results import Comparison, Run

LINES_SHOWN, LONGEST_SOURCE = 5, 60
UNEQUAL = 0.03  # between a speed-up and the ratio of the two times beside it
SMALLEST_ONE_OFF = 0.5  # seconds. One start of a script differs from the next by about this much.
ONE_OFF_PURPOSES = {COMPILING: "to compile", CACHE_FILL: "to fill the cache", SET_UP: "to set up"}

MOST_REASONS = 3
# The keys of `changes` that name two versions of the user's files, and no knob.
VERSIONS = {"against": "{1} against {0}", "edit": "Your edit of {1}", "apply": "Applied to {1}"}
JUDGED = {
    "same": "It trains the same model.",
    "differs": "Training differs.",
    "unchecked": "Whether it trains the same model could not be checked in full.",
}

# What a line does, where nothing says why that takes so long.
LINE_PARTS = {
    SET_UP: "Set-up, before any training starts.",
    parts.STEPS: "The training steps.",
    parts.INPUT: "Preparing batches, while the training waits for them.",
    parts.VALIDATION: "Validating, in each epoch.",
    parts.EPOCH_START: "Starting and ending each epoch.",
    parts.PREDICT: "Predicting.",
    parts.EVALUATE: "Evaluating the model.",
    parts.SAVING: "Saving the model.",
    parts.OTHER: "Your own code, outside the training loops.",
}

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
    if not (run.breakdown and (run.epoch_seconds or run.lines)):
        return []
    shown = largest_parts(run)
    total, width = sum(shown.values()), max(map(len, shown))
    rows = [
        f"  {name:{width}}  {duration(seconds):>8}  {seconds / total:4.0%}"
        for name, seconds in shown.items()
    ]
    if run.lines:
        return [*of_lines(run), "By part:", *rows, *of_loops(run)]
    if run.run_seconds:  # in a study from before programs were run whole
        return [f"The run takes {duration(total)} to the end of its loop:", *rows]
    return [f"{of_short_run(run)}:", *rows]


def of_short_run(run: "Run") -> str:
    """Say what the breakdown of a job covers, which is no program of the user's."""
    assert run.breakdown
    total = sum(run.breakdown.values())
    epochs = sum(s for part, s in run.breakdown.items() if parts.is_in_epochs(part))
    count = round(epochs / run.epoch_seconds) if run.epoch_seconds else 1
    what = f"{count:,} epochs" if count > 1 else "one epoch"
    return f"Starting up and training for {what} takes {duration(total)}"


def of_program(run: "Run") -> str:
    """Say how long a program takes, and whether that is a projection."""
    if not run.run_seconds:
        return f"The program takes over {duration(sum((run.breakdown or {}).values()))}."
    if run.run_low and run.run_high:
        return (
            f"The program is projected to take {duration(run.run_seconds)} {span(run)} "
            f"({duration(run.run_low)} to {duration(run.run_high)})."
        )
    return f"The program takes {duration(run.run_seconds)} {span(run)}."


def span(run: "Run") -> str:
    """Say what a program's time covers."""
    return "from start to exit" if run.to_exit else "from start to where it fails or waits"


def of_lines(run: "Run") -> list[str]:
    total, rows = sum((run.breakdown or {}).values()), []
    for line in run.lines[:LINES_SHOWN]:
        source = shortened(mask(line.text))
        rows.append(
            f"{duration(line.seconds):>8} {line.seconds / total:4.0%}  {line.place}  {source}"
        )
        rows += [f"{'':15}{text}" for text in (cause_of(line, run), line.advice) if text]
    return [f"{of_program(run)} Its costliest lines:", *rows]


def cause_of(line: "Line", run: "Run") -> str | None:
    """Give a line's cause, or refer to a costlier line with the same one."""
    first = next(each for each in run.lines if each.cause == line.cause)
    return line.cause and (line.cause if first is line else f"The same cause as at {first.place}.")


def part_of(line: "Line") -> str:
    """Say what a line spends its time on."""
    return line.part and LINE_PARTS.get(line.part, f"Most of this is: {line.part}.")


def shortened(source: str) -> str:
    return f"{source[: LONGEST_SOURCE - 3]}..." if len(source) > LONGEST_SOURCE else source


def of_loops(run: "Run") -> list[str]:
    def one(loop: "LoopTime") -> str:
        runs = f" runs {loop.runs:,} times, and" if loop.runs > 1 else ""
        return f"The loop at {loop.place}{runs} takes {duration(loop.seconds)}."

    return [" ".join(map(one, run.loops))] if run.loops else []


def of_epochs(before: "Run", after: "Run") -> str:
    """Say what a change saves in each epoch, against what it costs once."""
    if not (before.epoch_seconds and after.epoch_seconds and before.breakdown and after.breakdown):
        return ""
    saved = before.epoch_seconds - after.epoch_seconds
    extras = {p: after.breakdown.get(p, 0) - before.breakdown.get(p, 0) for p in ONE_OFF_PURPOSES}
    once, purpose = sum(extras.values()), ONE_OFF_PURPOSES[max(extras, key=extras.__getitem__)]
    text = f"An epoch takes {duration(after.epoch_seconds)}, not {duration(before.epoch_seconds)}"
    if before.lines and once > SMALLEST_ONE_OFF:
        text += f", and the program needs {duration(once)} more {purpose}"
    elif 0 < saved < once and once > SMALLEST_ONE_OFF:
        text += (
            f". It needs {duration(once)} more {purpose}, which is won back by epoch "
            f"{math.ceil(once / saved)}"
        )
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
        if name in VERSIONS:
            return VERSIONS[name].format(old, new)
        if (old is False or old is None) and (new is True or new == "auto"):
            return name
        return f"{name} off" if new is False else f"{name}={new!r}"

    return ", ".join(one(name, *values) for name, values in changes.items()) or "no change"


def outcome(result: "Comparison") -> str:
    """Give the verdict with its figures, which for a program are from its start to its exit."""
    before, after = result.before.run_seconds, result.after.run_seconds
    if result.is_of_versions and result.verdict == "same" and not result.pairs:
        return "the same code runs" + (
            f", in {duration(after)} {span(result.after)}" if after else ""
        )
    if not (result.before.lines and result.speedup):
        return of_ratio(result)
    if not (result.run_speedup and before and after):
        return f"{result.verdict} in the part that was timed, which did not reach the exit"
    speedup, low, high = result.run_speedup, result.run_low, result.run_high
    text = f"unresolved, at about {factor(speedup)}x"
    if result.verdict == "same":
        text = f"no difference above {SAME_WITHIN:.0%}"
    elif result.verdict == "faster":
        text = f"{factor(speedup)}x faster"
    elif result.verdict == "slower":
        text, low, high = f"{factor(1 / speedup)}x slower", high and 1 / high, low and 1 / low
    text += f" {span(result.before)}" + (f" ({factor_range(low, high)})" if low and high else "")
    how = "projected" if result.before.run_high or result.after.run_high else "in real runs"
    times = f"{duration(after)} against {duration(before)}"
    return f"{text}, {how}: {times}{unlike_times(speedup, before, after)}"


def unlike_times(speedup: float, before: float, after: float) -> str:
    """Return a clause on why a speed-up is not the ratio of two times, if it is not."""
    if abs(before / after / speedup - 1) < UNEQUAL:
        return ""
    return " (the speed-up leaves out what differed by chance between these runs)"


def of_ratio(result: "Comparison") -> str:
    """Give the verdict on the timed blocks alone."""
    speedup, low, high = result.speedup, result.low, result.high
    if result.verdict == "failed":
        return "failed"
    if speedup is None:
        return "not measured"
    if result.pairs == 0:
        return "the script is unchanged"
    if low is None or high is None or not is_bounded(low, high):
        return f"{result.verdict}, at about {factor(speedup)}x (no interval yet)"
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
        interval = "too few steady timings to tell"
    return f"unresolved, at about {factor(speedup)}x ({interval})"


def explanation(result: "Comparison") -> str:
    if result.is_of_versions and not result.error:
        judged = of_equivalence(result.equivalence) if result.equivalence else ""
        return f"{result.remark} {judged}".strip()
    if result.error or result.remark:
        return result.error or result.remark
    in_epochs = result.before.lines and result.low and not result.low <= 1 <= (result.high or 1)
    differs = result.verdict in ("faster", "slower") or in_epochs
    epochs = (
        of_epochs(result.before, result.after)
        if differs and result.speedup != result.run_speedup
        else ""
    )
    before, after = result.before.input_wait, result.after.input_wait
    if before is None or after is None or (epochs and result.before.lines):
        return epochs
    if abs(after - before) < 0.05:
        return f"The step waits {after:.0%} of its time for input, much as before."
    direction = "down" if after < before else "up"
    return f"The step now waits {after:.0%} of its time for input, {direction} from {before:.0%}."


def of_equivalence(equivalence: "Equivalence") -> str:
    """Give the judge's verdict, with its first reason."""
    return " ".join([JUDGED[equivalence.verdict], *equivalence.reasons[:1]])


def what_more_time_buys(estimate: Estimate, seconds: float) -> str:
    """Say how long a verdict may take. It gives no range, as a program's is not its epochs'."""
    if estimate.pairs <= 2:
        return f"A verdict needs about {math.ceil(seconds * (6 / estimate.pairs - 1))} s more."
    for times in (1.5, 2, 3, 4, 6, 8):
        if estimate.after_more(times).verdict != "unresolved":
            more = math.ceil(seconds * (times - 1))
            return f"About {more} s more would give a verdict, if the estimate holds."
    return f"Even {math.ceil(7 * seconds)} s more may not give a verdict."


def is_bounded(low: float | None, high: float | None) -> bool:
    return bounded(low, high)[0] is not None


def factor(value: float) -> str:
    return f"{value:.2f}" if value < 2 else f"{value:.1f}"


def factor_range(low: float, high: float) -> str:
    return f"{factor(low)} to {factor(high)}"


def rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}"
