"""Where a whole run's time goes."""

from matplotlib.figure import Figure

from workbench.measure import sentences
from workbench.measure.results import Run
from workbench.measure.time_parts import REST, SMALLEST_PART, every_part
from workbench.views.charts import chart, runs

MOST_PARTS = 8


def breakdown_figure(after: Run, before: Run | None = None) -> Figure | None:
    """Draw where a whole run's time goes. None if the job has no whole run to account for."""
    if not after.breakdown:
        return None
    drawn = [("after", after, chart.AFTER)]
    if before and before.breakdown:
        drawn.insert(0, ("before", before, chart.BEFORE))
    alike = all(run.profile for _, run, _ in drawn)  # or else only one would show its hidden input
    sides = [(name, every_part(run, alike), colour) for name, run, colour in drawn]
    longest = {name: max(s.get(name, 0) for _, s, _ in sides) for _, s, _ in sides for name in s}
    least = SMALLEST_PART * sum(after.breakdown.values())
    names = sorted((n for n in longest if longest[n] >= least), key=lambda name: -longest[name])
    others = [name for name in longest if name not in names[:MOST_PARTS]]
    rows = {name: [name] for name in names[:MOST_PARTS]} | ({REST: others} if others else {})
    figure = chart.new_figure(runs.WIDTH, 0.5 + len(rows) * (0.09 + 0.14 * len(sides)))
    axes, height = figure.subplots(), 0.8 / len(sides)
    for index, (side, parts, colour) in enumerate(sides):
        seconds = [sum(parts.get(name, 0) for name in members) for members in rows.values()]
        places = [row + (index - (len(sides) - 1) / 2) * height for row in range(len(rows))]
        bars = axes.barh(places, seconds, 0.9 * height, color=colour, label=side)
        labels = [f"{sentences.duration(s)}, {s / sum(parts.values()):.0%}" for s in seconds]
        axes.bar_label(bars, labels, padding=3, color=chart.INK, fontsize=chart.FONT_SIZE - 1)
    axes.set_yticks(range(len(rows)), [chart.plain(name, 34) for name in rows])
    axes.set(xticks=[], ylim=(len(rows) - 0.5, -0.5))
    axes.margins(x=0.22)
    whole = sentences.duration(sum(after.breakdown.values()))
    what = f"the program's {whole} go" if after.run_seconds else "the time goes"
    title = f"Where {what}" if after.lines or after.run_seconds else sentences.of_short_run(after)
    chart.style(axes, title, grid=None)
    axes.spines["bottom"].set_visible(False)
    if len(sides) > 1:
        chart.legend(axes, loc="lower right")
    return figure
