"""Charts of a diagnosis: the split of the step, the job against its ceilings, and the stages."""

from collections.abc import Hashable

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from workbench.diagnostics.report import Profile
from workbench.diagnostics.stages import WORK
from workbench.views.charts import chart

WIDTH = 7.2
# field -> label, colour and hatching
PARTS = {
    "input_wait": ("waiting for input", chart.ORANGE, "///"),
    "input_sharing": ("slowed by input", chart.RED, "..."),
    "copies": ("copies to the GPU", chart.PURPLE, "xxx"),
    "compute": ("computing", chart.BLUE, ""),
    "launch": ("starting operations", chart.GREEN, "|||"),
    "other": ("Python and the rest", chart.GREY, "\\\\\\"),
}


def diagnosis_figure(after: Profile, before: Profile | None = None) -> Figure | None:
    """Draw the step's split, the ceilings and the stages. None if there is nothing to draw."""
    sides = {"before": before, "after": after} if before and before.split else {"step": after}
    lower = [name for name, has in (("rates", _rates(after)), ("stages", after.stages)) if has]
    rows, heights = [], []
    if after.split:
        rows.append(["split"] * max(1, len(lower)))
        heights.append(0.9 + 0.3 * len(sides))
    if lower:
        rows.append(lower)
        heights.append(0.9 + 0.2 * max(3, len(after.stages)))
    if not rows:
        return None
    figure = chart.new_figure(WIDTH, sum(heights))
    # Separate subfigures, so that the long labels below do not indent the bar above.
    parts = figure.subfigures(len(rows), squeeze=False, height_ratios=heights)[:, 0]
    axes: dict[Hashable, Axes] = {}
    for part, row in zip(parts, rows, strict=True):
        part.set_facecolor("none")
        axes |= part.subplot_mosaic([row])
    if "split" in axes:
        _draw_split(axes["split"], sides)
    if "rates" in axes:
        _draw_rates(axes["rates"], after)
    if "stages" in axes:
        _draw_stages(axes["stages"], after)
    return figure


def _draw_split(axes: Axes, sides: dict[str, Profile]) -> None:
    starts = [0.0] * len(sides)
    for part, (label, colour, hatch) in PARTS.items():
        shares = [getattr(profile.split, part) for profile in sides.values()]
        if max(shares) < 0.005:  # it would read as 0%
            continue
        figures = " → ".join(f"{share:.0%}" for share in shares)
        axes.barh(
            list(sides), shares, left=starts, height=0.7, label=f"{label}\n{figures}",
            facecolor=colour, edgecolor="white", hatch=hatch, linewidth=0,
        )  # fmt: skip
        starts = [start + share for start, share in zip(starts, shares, strict=True)]
    chart.style(axes, "Where a step's time goes", grid=None)
    axes.set(xlim=(0, 1), xticks=[], ylim=(len(sides) - 0.5, -0.5))
    if len(sides) == 1:
        axes.set_yticks([])
    axes.spines[:].set_visible(False)
    chart.legend(
        axes, loc="upper left", bbox_to_anchor=(0, 0), ncols=6, columnspacing=1, borderaxespad=0
    )


def _rates(profile: Profile) -> dict[str, float]:
    """The job and the ceilings that were measured, or nothing if none was."""
    if not (evidence := profile.evidence):
        return {}
    rates = {
        "this job": evidence.examples_per_second,
        "without the pipeline": evidence.ceiling,
        "without the model": evidence.pipeline_rate,
    }
    measured = {name: rate for name, rate in rates.items() if rate}
    return measured if len(measured) > 1 else {}


def _draw_rates(axes: Axes, profile: Profile) -> None:
    assert profile.evidence
    rates = _rates(profile)
    # A cached pipeline can be a hundred times faster than the job, which would flatten the rest.
    longest = 3 * sorted(rates.values())[-2]
    labels = [
        f"{rate:,.{0 if rate >= 10 else 1}f}" + (" (cut)" if rate > longest else "")
        for rate in rates.values()
    ]
    _bars(axes, {name: min(rate, longest) for name, rate in rates.items()}, labels, chart.BLUE)
    chart.style(axes, "Speed with a part left out", f"{profile.evidence.unit}/s")


def _draw_stages(axes: Axes, profile: Profile) -> None:
    milliseconds = {
        WORK.get(stage.name, "other operations"): stage.seconds * 1000 for stage in profile.stages
    }
    _bars(axes, milliseconds, [f"{stage.share:.0%}" for stage in profile.stages], chart.ORANGE)
    chart.style(axes, "The pipeline's work", "ms per step, summed over threads")


def _bars(axes: Axes, values: dict[str, float], labels: list[str], first_colour: str) -> None:
    colours = [first_colour] + [chart.GREY] * (len(values) - 1)
    bars = axes.barh(list(values), list(values.values()), height=0.6, color=colours)
    axes.bar_label(bars, labels, padding=3, color=chart.INK, fontsize=chart.FONT_SIZE - 1)
    axes.set_xlim(0, max(values.values()) * 1.4)
    axes.locator_params(axis="x", nbins=4)
    axes.invert_yaxis()
