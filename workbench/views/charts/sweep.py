"""Charts of sweeps: a line for one knob, a heat map for two, and bars for alignment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from workbench.measure import sentences
from workbench.studies.sweep import Point, Sweep
from workbench.views.charts import chart, runs

ErrorBar = tuple[float | None, float | None, float | None]  # a value, and its interval

GPU_USE, CPU_USE = "GPU utilisation", "CPU use (no GPU)"


def sweep_figure(sweep: Sweep) -> Figure:
    if len(sweep.knobs) == 2:
        return _heat_map(sweep)
    return _alignment(sweep) if sweep.knobs == ("width",) else _lines(sweep)


def _lines(sweep: Sweep) -> Figure:
    points, (knob,) = sweep.points, sweep.knobs
    on_gpu = any(point.gpu_utilization is not None for point in points)
    memory = [(point.peak_gpu_memory if on_gpu else point.peak_memory) for point in points]
    panels: dict[str, list[ErrorBar]] = {
        f"{sweep.unit.capitalize()}/s": [(p.examples_per_second, p.low, p.high) for p in points],
        "Seconds per epoch": [_epoch(point) for point in points],
        GPU_USE: [(point.gpu_utilization, None, None) for point in points],
        CPU_USE: [(p.cpu_utilization, p.cpu_low, p.cpu_high) for p in points],
        "Peak GPU memory, GB" if on_gpu else "Peak memory, GB": [
            (size and size / 1e9, None, None) for size in memory
        ],
    }
    del panels[CPU_USE if on_gpu else GPU_USE]
    if knob != "batch_size" or not sweep.measured[0].seconds_per_epoch:
        del panels["Seconds per epoch"]
    rows = 2 if len(panels) == 4 else 1
    figure = chart.new_figure(runs.WIDTH, 0.5 + 1.8 * rows)
    labels = [
        chart.plain(str(p.values[knob]), 16) + ("\nfailed" if p.error else "") for p in points
    ]
    every = np.ravel(figure.subplots(rows, len(panels) // rows))
    for axes, (title, spans) in zip(every, panels.items(), strict=True):
        _draw_spans(axes, spans, joined=all(type(p.values[knob]) in (int, float) for p in points))
        crowded = sum(map(len, labels)) > 20 * rows
        axes.set_xticks(range(len(points)), labels, rotation=35 if crowded else 0)
        if title in (GPU_USE, CPU_USE):
            axes.set_ylim(0, 1.08)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        chart.style(axes, title, chart.plain(knob), grid="y")
    return figure


def _epoch(point: Point) -> ErrorBar:
    seconds = point.seconds_per_epoch
    if not (seconds and point.examples_per_second and point.low and point.high):
        return seconds, None, None
    examples = seconds * point.examples_per_second
    return seconds, examples / point.high, examples / point.low


def _draw_spans(axes: Axes, spans: Sequence[ErrorBar], joined: bool) -> None:
    values, lows, highs = np.array(spans, dtype=float).T
    axes.plot(values, "o-" if joined else "o", color=chart.BLUE, markersize=4, linewidth=1)
    axes.vlines(range(len(spans)), lows, highs, color=chart.INK, linewidth=1)
    top = np.nan_to_num([values, np.minimum(highs, 2 * values)]).max() or 1
    axes.set(xlim=(-0.5, len(spans) - 0.5), ylim=(0, 1.15 * top))


def _heat_map(sweep: Sweep) -> Figure:
    def steps(knob: str) -> list[str]:
        return list(dict.fromkeys(str(point.values[knob]) for point in sweep.points))

    (down, across), text = (
        sweep.knobs,
        dict[str, Any](ha="center", va="center", fontsize=chart.FONT_SIZE),
    )
    rows, columns = steps(down), steps(across)
    figure = chart.new_figure(runs.WIDTH, 1 + 0.55 * len(rows))
    axes, rates = figure.subplots(), np.full((len(rows), len(columns)), np.nan)
    best = max(point.examples_per_second or 0 for point in sweep.points)
    for point in sweep.points:
        row, column = rows.index(str(point.values[down])), columns.index(str(point.values[across]))
        label, colour = "failed", chart.INK
        if rate := point.examples_per_second:
            rates[row, column], label = rate, sentences.rate(rate) + (" ★" if rate == best else "")
            colour = "black" if rate < 0.8 * best else "white"
        if point.low and point.high:
            label += f"\n{sentences.rate(point.low)} to {sentences.rate(point.high)}"
        axes.text(column, row, label, color=colour, **text)
    axes.pcolormesh(
        range(len(columns)), range(len(rows)), rates, cmap="Blues", vmin=best / 2, vmax=best
    )
    axes.set_xticks(range(len(columns)), map(chart.plain, columns))
    axes.set_yticks(range(len(rows)), map(chart.plain, rows))
    title = f"{sweep.unit.capitalize()}/s, with 95% intervals"
    chart.style(axes, title, chart.plain(across), chart.plain(down), grid=None)
    return figure


def _alignment(sweep: Sweep) -> Figure:
    figure = chart.new_figure(runs.WIDTH, 2.5)
    axes, places = figure.subplots(), [n + n // 3 for n in range(len(sweep.points))]
    for place, point in zip(places, sweep.points, strict=True):
        ratio = reach = point.speedup or 0
        axes.bar(place, ratio, color=chart.GREY if point.values["width"] % 8 else chart.BLUE)
        if point.low and point.high and point.examples_per_second:
            low, reach = (
                ratio * end / point.examples_per_second for end in (point.low, point.high)
            )
            axes.vlines(place, low, reach, color=chart.INK, linewidth=1)
        chart.label_above(axes, place, reach, f"{ratio:.2f}" if ratio else "failed")
    axes.set_xticks(places, [str(point.values["width"]) for point in sweep.points])
    axes.margins(y=0.15)
    chart.style(axes, "Speed against the multiple of 8 in each group", "layer width", grid="y")
    return figure
