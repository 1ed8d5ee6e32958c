"""What every chart shares: figures without pyplot, the palette, and PNG and SVG output."""

import io
import re
import threading
from typing import Any

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Inline SVG swaps these three for the JupyterLab theme's own colours.
INK, FAINT, GRID = "#212121", "#616161", "#dedede"
THEMED = {
    INK: "var(--jp-ui-font-color1, #212121)",
    FAINT: "color-mix(in srgb, var(--jp-ui-font-color0, #000) 72%, transparent)",
    GRID: "var(--jp-border-color2, #dedede)",
}
# Mid-tones that read on light and dark, and apart under colour blindness.
GREY, BLUE, ORANGE, GREEN, PURPLE, RED = (
    "#8d96a0", "#3584e4", "#e08a1e", "#1fa27e", "#a06cd5", "#e0564a",
)  # fmt: skip
BEFORE, AFTER = GREY, BLUE
FONT_SIZE = 9

_drawing = threading.Lock()  # matplotlib's font cache is not safe across threads


class Chart(Figure):
    """A Figure that shows in a notebook, which a plain one does only after pyplot is used."""

    def _repr_png_(self) -> bytes:
        return to_png(self)


def new_figure(width: float, height: float) -> Figure:
    return Chart(figsize=(width, height), layout="constrained", facecolor="white")


def style(axes: Axes, title: str = "", xlabel: str = "", ylabel: str = "", grid: Any = "x") -> None:
    """Give axes the house look. `grid` is "x", "y", "both" or None."""
    axes.set_facecolor("none")
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GRID)
    axes.tick_params(which="both", color=GRID, labelcolor=INK, labelsize=FONT_SIZE, length=2)
    axes.set_title(title, loc="left", color=INK, fontsize=FONT_SIZE + 1, fontweight="bold")
    axes.set_xlabel(xlabel, color=FAINT, fontsize=FONT_SIZE)
    axes.set_ylabel(ylabel, color=FAINT, fontsize=FONT_SIZE)
    axes.set_axisbelow(True)
    if grid:
        axes.grid(axis=grid, color=GRID, linewidth=0.6)


def legend(owner: Axes | Figure, **placement: Any) -> None:
    owner.legend(frameon=False, fontsize=FONT_SIZE - 1, labelcolor=INK, **placement)


def plain(text: str, longest: int = 48) -> str:
    """Users' text for a label: on one line, shortened, and never read as mathtext."""
    text = " ".join(text.encode(errors="replace").decode().split())  # a file name may not be UTF-8
    if len(text) > longest:
        text = text[: longest - 1] + "…"
    return text.replace("$", r"\$")


def to_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with _drawing:
        figure.savefig(buffer, format="png", dpi=100, metadata={"Software": None})
    return buffer.getvalue()


def to_svg(figure: Figure | None, description: str) -> Markup:
    """Return the figure as inline SVG, which follows the page's theme and shrinks to fit."""
    if figure is None:
        return Markup()
    buffer = io.StringIO()
    with _drawing:
        figure.savefig(buffer, format="svg", transparent=True)
    svg = buffer.getvalue()
    svg = svg[svg.index("<svg") :]
    # Inline, matplotlib's `*` style rule would apply to the whole page.
    svg = re.sub(r"<metadata>.*?</metadata>|<style.*?</style>|<!--.*?-->", "", svg, flags=re.S)
    for colour, variable in THEMED.items():
        svg = svg.replace(f": {colour}", f": {variable}")
    opening = Markup(
        '<svg role="img" aria-label="{}" style="max-width:100%;height:auto;stroke-linejoin:round"'
    )
    return opening.format(description) + Markup(svg.removeprefix("<svg"))


def label_above(axes: Axes, x: float, y: float, text: str, size: float = FONT_SIZE) -> None:
    placement: dict[str, Any] = {"xytext": (0, 3), "textcoords": "offset points", "ha": "center"}
    axes.annotate(text, (x, y), color=INK, fontsize=size, **placement)
