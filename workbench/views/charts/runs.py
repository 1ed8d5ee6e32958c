"""Charts of runs and comparisons."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from workbench.errors import format_bytes
from workbench.measure import sentences
from workbench.measure.results import Comparison, Run
from workbench.measure.statistics import SAME_WITHIN, deciding_interval
from workbench.views.charts import chart

WIDTH, HEIGHT = 7.0, 2.3
VERDICT_COLOURS = {"faster": chart.GREEN, "slower": chart.ORANGE}
TICKS = (
    0.01,
    0.02,
    0.05,
    0.1,
    0.2,
    0.3,
    0.5,
    0.7,
    0.8,
    0.9,
    1,
    1.1,
    1.25,
    1.5,
    2,
    3,
    5,
    10,
    20,
    50,
)
Bar = tuple[str, Run, str]  # label, run, colour


def run_figure(run: Run) -> Figure:
    figure = chart.new_figure(WIDTH, HEIGHT)
    draw_runs(figure.subplots(1, 2, width_ratios=(2, 3)), [("this run", run, chart.AFTER)])
    return figure


def comparison_figure(result: Comparison) -> Figure:
    figure = chart.new_figure(WIDTH, 2.7)
    grid = figure.add_gridspec(2, 2, width_ratios=(2, 3), height_ratios=(1, 4))
    draw_runs([figure.add_subplot(grid[1, column]) for column in (0, 1)], bars_of(result))
    draw_change(figure.add_subplot(grid[0, :]), result)
    return figure


def bars_of(result: Comparison) -> list[Bar]:
    return [("before", result.before, chart.BEFORE), ("after", result.after, chart.AFTER)]


def draw_change(axes: Axes, result: Comparison) -> None:
    colour, title = VERDICT_COLOURS.get(result.verdict, chart.GREY), "Speed-up"
    speedup, low, high, level = result.speedup or 1.0, result.low, result.high, " at 95%"
    interval = "no interval yet"
    if result.run_speedup:
        speedup, low, high, level = result.run_speedup, result.run_low, result.run_high, ""
        title = "Speed-up from start to exit"
        if result.verdict != "unresolved":
            is_projected = result.before.run_high or result.after.run_high
            interval = "projected" if is_projected else "in real runs"
    elif result.before.lines:
        title = "Speed-up of an epoch"
    elif result.verdict == "unresolved" and low and sentences.is_bounded(low, high):
        low, high = deciding_interval(speedup, low, result.pairs)  # as in its sentence
        level = " at 99%"
    if low and high and sentences.is_bounded(low, high):
        interval = f"{sentences.factor_range(low, high)}{level}"
    else:
        low = high = speedup
    left, right = min(low, 1 - 2 * SAME_WITHIN), max(high, 1 + 2 * SAME_WITHIN)
    margin = (right / left) ** 0.08
    axes.axvspan(1 - SAME_WITHIN, 1 + SAME_WITHIN, color=chart.GREY, alpha=0.25, linewidth=0)
    axes.axvline(1, color=chart.INK, linewidth=0.8)
    axes.plot([low, high], [0, 0], "|-", color=colour, linewidth=2, markersize=9)
    axes.plot(speedup, 0, "o", color=colour, markersize=8)
    ticks = [1.0]
    for tick in sorted(TICKS, key=lambda tick: abs(math.log(tick))):
        if min(abs(math.log(tick / other)) for other in ticks) > math.log(margin):
            ticks.append(tick)
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlim=(left / margin, right * margin), yticks=[])
    chart.style(axes, f"{title}: {sentences.factor(speedup)}x ({interval})")
    axes.spines["left"].set_visible(False)


def draw_runs(axes: Sequence[Axes], bars: Sequence[Bar]) -> None:
    """Draw throughput and utilisation, or what was measured in their place."""
    if all(run.examples_per_second for _, run, _ in bars):
        _draw_throughput(axes[0], bars)
        _draw_utilisation(axes[1], bars)
        return
    _draw_figure(axes[0], bars, "Start to exit", lambda x: x.run_seconds, sentences.duration)
    _draw_figure(axes[1], bars, "Peak memory", lambda x: x.peak_memory, format_bytes)


def _draw_figure(
    axes: Axes,
    bars: Sequence[Bar],
    title: str,
    figure_of: Callable[[Run], Any],
    in_words: Callable[[Any], str],
) -> None:
    values = [figure_of(run) for _, run, _ in bars]
    if not all(values):
        axes.set_visible(False)
        return
    for position, ((_, _, colour), value) in enumerate(zip(bars, values, strict=True)):
        axes.bar(position, value, width=0.55, color=colour)
        chart.label_above(axes, position, value, in_words(value))
    axes.set_xticks(range(len(bars)), [label for label, _, _ in bars])
    axes.set(ylim=(0, 1.18 * max(values)), xlim=(-0.7, len(bars) - 0.3), yticks=[])
    chart.style(axes, title, grid=None)


def _draw_throughput(axes: Axes, bars: Sequence[Bar]) -> None:
    top, title = 0.0, "Throughput"
    for position, (_, run, colour) in enumerate(bars):
        rate = reach = run.examples_per_second or 0.0
        axes.bar(position, rate, width=0.55, color=colour)
        # Two sides share the machine's drift, so their own intervals would overlap misleadingly.
        if len(bars) == 1 and run.low and run.high and run.high < 3 * rate:
            spread, reach = [[rate - run.low], [run.high - rate]], run.high
            title = "Throughput, 95% interval"
            axes.errorbar(position, rate, spread, color=chart.INK, capsize=4, linewidth=1)
        chart.label_above(axes, position, reach, sentences.rate(rate))
        top = max(top, reach)
    axes.set_xticks(range(len(bars)), [label for label, _, _ in bars])
    axes.set(ylim=(0, 1.18 * top), xlim=(-0.7, len(bars) - 0.3))
    axes.yaxis.set_major_locator(MaxNLocator(4))
    chart.style(axes, title, ylabel=f"{bars[0][1].unit}/s", grid="y")


def _on_gpu(runs: Sequence[Run]) -> bool:
    evidence = (run.profile.evidence for run in runs if run.profile)
    measured = any(run.gpu_utilization is not None for run in runs)
    return measured or any(each and each.has_gpu for each in evidence)


def shares_of(runs: Sequence[Run]) -> dict[str, list[float | None]]:
    """Each measure of utilisation, with its value in each run."""
    profiles = [run.profile for run in runs]
    if _on_gpu(runs):
        shares = {
            "GPU kernels\n(trace)": [run.gpu_utilization for run in runs],
            "GPU\n(NVML)": [p.nvml_utilization if p else None for p in profiles],
        }
    else:
        shares = {"step spent\ncomputing": [p.compute_share if p else None for p in profiles]}
    shares["waiting\nfor input"] = [run.input_wait for run in runs]
    shares["CPU use"] = [run.cpu_utilization for run in runs]
    return shares


def _draw_utilisation(axes: Axes, bars: Sequence[Bar]) -> None:
    runs = [run for _, run, _ in bars]
    shares, known = shares_of(runs), any(run.profile for run in runs)
    title = "Utilisation (no GPU)" if known and not _on_gpu(runs) else "Utilisation"
    width = 0.86 / max(2, len(bars))
    size = chart.FONT_SIZE if len(shares) * len(bars) <= 6 else chart.FONT_SIZE - 1.5
    for group, values in enumerate(shares.values()):
        for index, ((label, _, colour), value) in enumerate(zip(bars, values, strict=True)):
            position = group + (index - (len(bars) - 1) / 2) * width
            axes.bar(
                position, value or 0, 0.92 * width, color=colour, label=None if group else label
            )
            chart.label_above(
                axes, position, value or 0, "n/a" if value is None else f"{value:.0%}", size
            )
    axes.set_xticks(range(len(shares)), list(shares))
    axes.set(ylim=(0, 1.5), yticks=(0, 0.5, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    chart.style(axes, title, grid="y")
    if len(bars) > 1:
        chart.legend(axes, loc="upper right", ncols=2, borderaxespad=0, borderpad=0)
