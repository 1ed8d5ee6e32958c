"""Where a program's time goes, as HTML: one bar, and the costliest lines."""

from markupsafe import Markup

from workbench.common.masking import mask
from workbench.diagnostics.program_time import Line
from workbench.measure import sentences
from workbench.measure.results import Run
from workbench.measure.time_parts import BETWEEN, PIPELINE, REST, largest_parts
from workbench.outline import parts
from workbench.views.html.markup import FAINT_INK, heading, joined

MOST_PARTS = 6
# Mid-tones that read on light and dark. A part that most programs have keeps its colour.
COLOURS = {
    parts.STEPS: "#3584e4",
    PIPELINE: "#e08a1e",
    BETWEEN: "#1fa27e",
    parts.VALIDATION: "#a06cd5",
    parts.COMPILING: "#e0564a",
    parts.SET_UP: "#8d96a0",
    REST: "#c4c9cf",
}
MORE_COLOURS = ("#c9709b", "#45b5c9", "#b8a830", "#9c6b3f", "#5c62b5", "#6f9a3b")


def time_bar(run: Run) -> Markup:
    """Return the bar, with a key that gives each part's seconds and share."""
    shown, spare = largest_parts(run, MOST_PARTS), iter(MORE_COLOURS)
    total, segments, keys = sum(shown.values()), [], []
    for name, seconds in shown.items():
        colour = COLOURS.get(name) or next(spare)
        figures = f"{sentences.duration(seconds)}, {seconds / total:.0%}"
        segments.append(
            Markup('<span style="flex:{:.4f} 0 0;background:{}" title="{}"></span>').format(
                100 * seconds / total, colour, mask(f"{name}: {figures}")
            )
        )
        keys.append(
            Markup(
                '<span style="white-space:nowrap"><span style="color:{}">■</span> {} '
                '<span style="color:{}">{}</span></span>'
            ).format(colour, mask(name), FAINT_INK, figures)
        )
    return Markup(
        '<div class="wb-time" role="img" aria-label="Where the time goes" '
        'style="display:flex;gap:1px;height:18px;border-radius:3px;overflow:hidden">{}</div>'
        '<div class="wb-key" style="display:flex;flex-wrap:wrap;gap:0 14px;margin:2px 0 4px;'
        'font-size:12px">{}</div>'
    ).format(joined(segments), joined(keys))


def line_html(line: Line, run: Run) -> Markup:
    """Return a line with its seconds, its cause and any advice."""
    share = line.seconds / sum((run.breakdown or {}).values())
    return Markup(
        '<div class="wb-line" style="display:flex;gap:10px;margin-top:4px">'
        '<div style="flex:none;width:46px;text-align:right"><b>{seconds}</b><br>'
        '<span style="color:{faint}">{share:.0%}</span></div><div style="min-width:0">'
        '<div style="white-space:nowrap;overflow:hidden;text-overflow:ellipsis"><b>{place}</b> '
        '<code style="color:inherit;background:none" title="{code}">{code}</code></div>'
        "{why}</div></div>"
    ).format(
        seconds=sentences.duration(line.seconds),
        faint=FAINT_INK,
        share=share,
        place=mask(line.place),
        code=mask(line.text),
        why=mask(
            " ".join(
                filter(
                    None, [sentences.cause_of(line, run) or sentences.part_of(line), line.advice]
                )
            )
        ),
    )


def overview_html(run: Run) -> Markup:
    """Return the program's time, its bar and its lines. Empty for any other job."""
    if not run.lines:
        return Markup()
    lines = joined(line_html(line, run) for line in run.lines[: sentences.LINES_SHOWN])
    return heading(sentences.of_program(run)) + time_bar(run) + lines
