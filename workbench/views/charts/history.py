"""Throughput and utilisation across the toggles that stand."""

import math

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from workbench.measure import sentences
from workbench.measure.history import Gain
from workbench.studies.storage.study import History
from workbench.views.charts import chart, runs

MOST_TOGGLES = 10  # the latest
LINES = ((chart.BLUE, "o-"), (chart.ORANGE, "s--"), (chart.GREEN, "^:"), (chart.PURPLE, "d-."))


def history_figure(history: History) -> Figure | None:
    """Draw utilisation, and throughput against the start, since the machine's speed drifts."""
    pairs = zip(history, history.since_start(), strict=True)
    rows = [(result, gain) for result, gain in pairs if result.pairs and gain.known]
    if not rows:
        return None
    points = [("start", rows[0][0].before, Gain())]
    points += [(sentences.subject(result.changes), result.after, gain) for result, gain in rows]
    labels, every, gains = zip(*points[-MOST_TOGGLES - 1 :], strict=True)
    figure = chart.new_figure(runs.WIDTH, 2.6)
    speed, use = figure.subplots(1, 2)
    speed.plot([gain.speedup for gain in gains], color=chart.BLUE, linewidth=1)
    for place, gain in enumerate(gains):
        if gain.low and gain.high:
            speed.vlines(place, gain.low, gain.high, color=chart.INK, linewidth=1)
        fill = chart.BLUE if gain.measured else "none"
        speed.plot(place, gain.speedup, "o", color=chart.BLUE, markerfacecolor=fill)
    speed.set_ylim(0, 1.1 * max(gain.high or gain.speedup for gain in gains))
    speed.yaxis.set_major_locator(MaxNLocator(4))
    speed.yaxis.set_major_formatter("{x:g}x")
    estimated = "" if all(gain.measured for gain in gains) else "hollow: an estimate"
    what = "Speed of the program" if every[0].lines else "Throughput"
    chart.style(speed, f"{what} against the start", estimated, grid="y")
    for (name, values), (colour, line) in zip(runs.shares_of(every).items(), LINES, strict=False):
        shares = [math.nan if value is None else value for value in values]
        use.plot(
            shares, line, color=colour, markersize=4, linewidth=1, label=" ".join(name.split())
        )
    use.set(ylim=(-0.04, 1.55), yticks=(0, 0.5, 1))
    use.yaxis.set_major_formatter(PercentFormatter(1))
    chart.style(use, "Utilisation", grid="y")
    chart.legend(use, loc="upper left", ncols=2, borderaxespad=0, columnspacing=0.8, borderpad=0)
    for axes in (speed, use):
        names = [chart.plain(label, 18) for label in labels]
        axes.set_xticks(range(len(names)), names, rotation=25, ha="right", rotation_mode="anchor")
        axes.set_xlim(-0.4, len(names) - 0.6)
    return figure
