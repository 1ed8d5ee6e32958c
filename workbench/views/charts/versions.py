"""The chart of two versions of a program: the speed-up, and the lines that it comes from."""

from matplotlib.figure import Figure

from workbench.errors import format_bytes
from workbench.measure import sentences
from workbench.studies.versions.result import VersionComparison
from workbench.views.charts import chart, runs

MOST_LINES = 5


def versions_figure(result: VersionComparison) -> Figure:
    old, new = (sum((run.breakdown or {}).values()) for run in (result.before, result.after))
    rows = [("the whole program", old, new)]
    rows += [(x.place, x.before, x.after) for x in result.line_changes[:MOST_LINES]]
    height = 0.5 + 0.36 * len(rows)
    figure = chart.new_figure(runs.WIDTH, 0.9 + height)
    change, axes = figure.subplots(2, height_ratios=(0.4, height))
    runs.draw_change(change, result)
    for index, (side, run, colour) in enumerate(runs.bars_of(result)):
        seconds = [row[1:][index] for row in rows]
        label = f"{side}, peak memory {format_bytes(run.peak_memory)}" if run.peak_memory else side
        places = [number + (index - 0.5) * 0.4 for number in range(len(rows))]
        bars = axes.barh(places, seconds, 0.36, color=colour, label=label)
        labels = [sentences.duration(each) for each in seconds]
        axes.bar_label(bars, labels, padding=3, color=chart.INK, fontsize=chart.FONT_SIZE - 1)
    axes.set_yticks(range(len(rows)), [chart.plain(row[0], 34) for row in rows])
    axes.set(xticks=[], ylim=(len(rows) + 0.1, -0.5))
    axes.margins(x=0.12)
    chart.style(axes, "Where time was won and lost", grid=None)
    axes.spines["bottom"].set_visible(False)
    chart.legend(axes, loc="lower right", ncols=2, borderaxespad=0)
    return figure
