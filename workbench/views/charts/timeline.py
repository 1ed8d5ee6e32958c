"""A few steps in lanes, before above after, on one time scale."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.diagnostics.report import Profile
from workbench.diagnostics.spans import Spans, TimeSpan, intersect, merge
from workbench.diagnostics.trace import Timeline
from workbench.views.charts import chart
from workbench.views.charts.diagnosis import WIDTH

STEPS_SHOWN = 4
PIXELS = 1500  # finer gaps cannot be seen, and would only make the SVG large


def timeline_figure(after: Profile, before: Profile | None = None) -> Figure | None:
    if not after.timeline:
        return None
    sides = {"Traced steps": after.timeline}
    if before and before.timeline:
        sides = {"Before": before.timeline, "After": after.timeline}
    windows = [_window(timeline) for timeline in sides.values()]
    seconds = max(end - start for start, end in windows)
    lanes = [_lanes(*pair) for pair in zip(sides.values(), windows, strict=True)]
    heights = [0.5 + 0.22 * len(side) for side in lanes]
    figure = chart.new_figure(WIDTH, 0.3 + sum(heights))
    grid = figure.subplots(len(sides), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, timeline), window, side in zip(
        grid, sides.items(), windows, lanes, strict=True
    ):
        steps = intersect(timeline.steps, [window])
        mean = mean_step_shown(timeline)
        xlabel = "ms (a line marks the start of each step)" if axes is grid[-1] else ""
        chart.style(axes, f"{title}: {mean * 1000:,.1f} ms a step", xlabel, grid=None)
        _draw_lanes(axes, side, steps, seconds)
    return figure


def mean_step_shown(timeline: Timeline) -> float:
    steps = intersect(timeline.steps, [_window(timeline)])
    return sum(end - start for start, end in steps) / len(steps)


def _window(timeline: Timeline) -> TimeSpan:
    """The first steps, up to any pause that would dwarf them."""
    start, end = timeline.steps[0]
    for next_start, next_end in timeline.steps[1:STEPS_SHOWN]:
        if next_start - end > 2 * (next_end - next_start):
            break
        end = next_end
    return start, end


def _lanes(timeline: Timeline, window: TimeSpan) -> list[tuple[str, Spans, str]]:
    lanes = [
        ("input: working", intersect(timeline.pipeline, [window]), chart.ORANGE),
        ("host: waits for input", intersect(timeline.input_wait, [window]), chart.RED),
        ("host: runs the step", intersect(timeline.host, [window]), chart.GREY),
    ]
    for device, spans in timeline.devices.items():
        shown = intersect(spans, [window])
        label = "computes" if shown else "not in these steps"
        lanes.append((f"{device}: {label}", shown, chart.BLUE))
    return lanes


def _draw_lanes(
    axes: Axes, lanes: list[tuple[str, Spans, str]], steps: Spans, seconds: float
) -> None:
    origin = steps[0][0]
    for row, (_, spans, colour) in enumerate(lanes):
        visible = merge(spans, gap=seconds / PIXELS)
        bars = [((start - origin) * 1000, (end - start) * 1000) for start, end in visible]
        axes.broken_barh(bars, (row - 0.36, 0.72), facecolor=colour, linewidth=0)
    for start, _ in steps:
        axes.axvline((start - origin) * 1000, color=chart.FAINT, linewidth=0.7)
    axes.set_yticks(range(len(lanes)), [chart.plain(name) for name, _, _ in lanes])
    axes.set(xlim=(0, seconds * 1000), ylim=(len(lanes) - 0.4, -0.6))
