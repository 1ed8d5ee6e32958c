"""The chart of a tuning: the speed-up from each change, and what each knob is worth in the end."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.measure import sentences
from workbench.studies.tuning.result import Trial, Tuning
from workbench.views.charts import chart, runs

WORTH = "What each knob is worth, with all the others on"


def tuning_figure(tuning: Tuning) -> Figure:
    kept = [x for x in tuning.trials if x.kept and x.changes.keys() & tuning.changes.keys()]
    lists = {
        WORTH: tuning.worth if kept else (),
        "Tried, and left out": [t for t in tuning.trials if t.speedup and t not in kept],
    }
    lists = {title: trials for title, trials in lists.items() if trials}
    rows = [len(trials) for trials in lists.values()]
    if kept:
        rows.insert(0, len(kept) + 2)
    heights = [0.55 + 0.21 * count for count in rows]
    figure = chart.new_figure(runs.WIDTH, sum(heights))
    every = list(figure.subplots(len(rows), squeeze=False, height_ratios=heights)[:, 0])
    if kept:
        _draw_waterfall(every.pop(0), kept, tuning)
    for axes, (title, trials) in zip(every, lists.items(), strict=True):
        _draw_ratios(axes, title, trials)
    return figure


def _draw_waterfall(axes: Axes, kept: Sequence[Trial], tuning: Tuning) -> None:
    labels, level = ["start", *map(_label, kept)], 1.0
    axes.barh(0, 1, color=chart.BEFORE)
    for row, trial in enumerate(kept, start=1):
        gain = trial.speedup or 1.0
        axes.barh(row, level * (gain - 1), left=level, color=chart.GREEN)
        level *= gain
        _write(axes, level, row, f"{gain:.2f}x")
    if tuning.whole_runs and tuning.run_speedup:
        axes.barh(row := len(labels), tuning.run_speedup, color=chart.AFTER)
        _write(axes, tuning.run_speedup, row, f"{tuning.run_speedup:.2f}x")
        labels.append("the patch, from start to exit")
        level = max(level, tuning.run_speedup)
    elif (
        tuning.speedup and tuning.low and tuning.high and not (tuning.start and tuning.start.lines)
    ):
        axes.barh(row := len(labels), tuning.speedup, color=chart.AFTER)
        axes.hlines(row, tuning.low, tuning.high, color=chart.INK, linewidth=1)
        _write(axes, tuning.high, row, f"{tuning.speedup:.2f}x")
        level = max(level, tuning.high)
        labels.append("all together, timed again")
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlim=(0, 1.15 * level), ylim=(len(labels) - 0.5, -0.5))
    chart.style(axes, "Speed-up from each change")


def _draw_ratios(axes: Axes, title: str, trials: Sequence[Trial]) -> None:
    top = 1.15 * max(1.1, *(trial.speedup or 0 for trial in trials))
    for row, trial in enumerate(trials):
        speedup, reach = trial.speedup or 0, min(trial.high or top, top)
        axes.hlines(row, trial.low or 0, reach, color=chart.FAINT, linewidth=1)
        axes.plot(
            speedup, row, "o" if trial.kept else "x", color=chart.BLUE if trial.kept else chart.GREY
        )
        dropped = ", dropped" if title == WORTH and not trial.kept else ""
        _write(axes, reach, row, f"{speedup:.2f}x{dropped}")
    axes.axvline(1, color=chart.INK, linewidth=0.8)
    axes.set_yticks(range(len(trials)), list(map(_label, trials)))
    bottom = 0.9 * min(1, *(trial.speedup or 0 for trial in trials))
    axes.set(xlim=(bottom, top + 0.15 * (top - bottom)), ylim=(len(trials) - 0.5, -0.5))
    chart.style(axes, title)


def _label(trial: Trial) -> str:
    return chart.plain(sentences.subject(trial.changes), 36)


def _write(axes: Axes, x: float, y: float, text: str) -> None:
    axes.annotate(
        text, (x, y), (4, 0), textcoords="offset points", va="center", color=chart.INK,
        fontsize=chart.FONT_SIZE - 1,
    )  # fmt: skip
