"""Each kind of result as HTML: for a cell's output, or for the panel and the report."""

import base64
import itertools

from markupsafe import Markup
from matplotlib.figure import Figure

from workbench.common.drawing import Result
from workbench.common.masking import masked
from workbench.diagnostics.doctor import Checkup
from workbench.diagnostics.report import Profile
from workbench.errors import format_bytes
from workbench.measure import sentences
from workbench.measure.results import Comparison
from workbench.studies.inference.result import Inference, Variant
from workbench.views.charts import chart
from workbench.views.charts.results import figure_of
from workbench.views.html.markup import block, code, folded, heading, note, table
from workbench.views.html.profile import profile_html

STATUSES = {"ok": "✓ fine", "advice": "→ advice", "problem": "✗ problem"}
LEGEND = "★ is a best trade-off: no other variant is as fast, as small and as accurate."


def cell_html(result: Result) -> Markup:
    """Return a result's HTML for a cell. Its chart is a PNG, as GitHub drops inline SVG."""
    match result := masked(result):
        case Profile():
            return profile_html(result)
        case Checkup():
            return checkup_html(result)
        case Inference():
            return _inference_html(result, _image(figure_of(result)))
    text = Markup('<p style="white-space:pre-wrap">{}</p>').format(str(result))
    return text + _image(figure_of(result))


def result_html(result: Result, with_chart: bool = True) -> Markup:
    result = masked(result)
    headline, *rest = str(result).split("\n")
    figure = figure_of(result) if with_chart else None
    svg = chart.to_svg(figure, headline)
    if isinstance(result, Inference):
        return _inference_html(result, svg)
    parts = [heading(headline)]
    for is_table, lines in itertools.groupby(rest, lambda line: line.startswith(" ")):
        text = "\n".join(lines)
        parts += [code(text)] if is_table else map(note, text.splitlines())
    parts.append(svg)
    if isinstance(result, Comparison) and result.diff:
        parts.append(folded("Code", code(result.diff, diff=True)))
    return block(*parts)


def checkup_html(checkup: Checkup) -> Markup:
    """Return the doctor's findings as a table, problems first."""
    with_fix = Markup("{}<br><b>Fix:</b> {}")
    rows = [
        (
            STATUSES[finding.status].replace(" ", "\N{NO-BREAK SPACE}"),
            finding.topic,
            with_fix.format(finding.detail, finding.fix) if finding.fix else finding.detail,
        )
        for status in reversed(STATUSES)
        for finding in checkup.findings
        if finding.status == status
    ]
    return block(heading(checkup.summary), table(("", "Check", "Found"), rows))


def _inference_html(result: Inference, figure: Markup) -> Markup:
    parts = [heading(result.headline)]
    if result.measured:
        parts += [figure, _variants_table(result), note(LEGEND)]
    return block(*parts, *map(note, result.remarks))


def _variants_table(result: Inference) -> Markup:
    columns = ("Variant", "ms (p95)", f"Per s at {result.batch_size}", "Size (gzip)")
    rows = [
        (
            f"{number}. {each.name}{' ★' if each.best else ''}{' ⚠' if each.remarks else ''}",
            f"{each.latency_ms:.3g} ({each.latency_p95_ms:.3g})",
            sentences.rate(each.examples_per_second) if each.examples_per_second else "n/a",
            _size(each),
            _accuracy(each),
            "n/a" if each.agreement is None else f"{each.agreement:.1%}",
        )
        for number, each in enumerate(result.measured, 1)
    ]
    return table((*columns, f"Accuracy on {result.examples}", "Agrees"), rows, numbers_from=1)


def _size(variant: Variant) -> str:
    if variant.bytes is None or variant.gzipped_bytes is None:
        return "n/a"
    return f"{format_bytes(variant.bytes)} ({format_bytes(variant.gzipped_bytes)})"


def _accuracy(variant: Variant) -> str:
    if variant.accuracy is None:
        return "n/a"
    return f"{variant.accuracy:.1%} ({variant.accuracy_low:.0%} to {variant.accuracy_high:.0%})"


def _image(figure: Figure | None) -> Markup:
    if figure is None:
        return Markup()
    content = base64.b64encode(chart.to_png(figure)).decode()
    return Markup('<img alt="Chart of this result" src="data:image/png;base64,{}">').format(content)
