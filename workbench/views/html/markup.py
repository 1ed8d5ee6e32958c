"""Small pieces of HTML in the JupyterLab theme. They need no matplotlib, so they load at once."""

from collections.abc import Iterable, Iterator, Sequence

from markupsafe import Markup

from workbench.common.masking import mask
from workbench.measure import sentences
from workbench.measure.results import Comparison
from workbench.studies.storage.study import History

MARKS = {"faster": "▲", "slower": "▼", "same": "=", "unresolved": "?", "failed": "✗"}
_INK = "color:var(--jp-ui-font-color1, #212121)"
# The theme's own faint text is under 4.5:1.
FAINT_INK = "color-mix(in srgb, var(--jp-ui-font-color0, #000) 72%, transparent)"
_FAINT = f"color:{FAINT_INK}"
_CELL = "padding:3px 14px 3px 0;vertical-align:top;background:none"
_RULE = "border-bottom:1px solid var(--jp-border-color2, #dedede)"


def joined(parts: Iterable[str]) -> Markup:
    return Markup().join(parts)


def block(*parts: str) -> Markup:
    """The frame around a section's markup."""
    font = "font:var(--jp-ui-font-size1, 13px)/1.45 var(--jp-ui-font-family, sans-serif)"
    # Jupyter would otherwise read text between two dollar signs as mathematics.
    frame = Markup(
        '<div class="tex2jax_ignore mathjax_ignore" style="{};{};max-width:720px">{}</div>'
    )
    return frame.format(_INK, font, joined(parts))


def heading(text: str) -> Markup:
    return Markup('<p style="margin:10px 0 4px;font-weight:600">{}</p>').format(text)


def note(text: str) -> Markup:
    return Markup('<p style="margin:4px 0;{}">{}</p>').format(_FAINT, text)


def warnings(texts: Iterable[str]) -> Markup:
    return joined(map(Markup('<p style="margin:4px 0">⚠ {}</p>').format, dict.fromkeys(texts)))


def folded(title: str, content: Markup, is_open: bool = False) -> Markup:
    frame = Markup("<details{}><summary>{}</summary>{}</details>")
    return frame.format(" open" if is_open else "", title, content)


def table(columns: Sequence[str], rows: Iterable[Sequence[str]], numbers_from: int = 99) -> Markup:
    """Return an HTML table. Columns from `numbers_from` on are aligned right."""

    def line(tag: str, texts: Sequence[str], style: str) -> Markup:
        cell, cells = Markup('<{0} style="{1};{2};text-align:{3}">{4}</{0}>'), []
        for index, text in enumerate(texts):
            align = "right;white-space:nowrap" if index >= numbers_from else "left"
            cells.append(cell.format(tag if text else "td", _CELL, style, align, text))
        return Markup('<tr style="background:none;{}">{}</tr>').format(_RULE, joined(cells))

    head = line("th", columns, f"{_FAINT};font-weight:400") if any(columns) else ""
    return Markup(
        '<table style="border-collapse:collapse;table-layout:auto;margin:0 0 8px;font:inherit">'
        "<thead>{}</thead><tbody>{}</tbody></table>"
    ).format(head, joined(line("td", row, _INK) for row in rows))


def code(text: str, diff: bool = False) -> Markup:
    lines = text.strip("\n").split("\n")
    span = Markup('<span class="{}">{}</span>')
    marked = _diff_lines(lines) if diff else (("", line) for line in lines)
    return Markup("<pre>{}</pre>").format(joined(span.format(k, line or " ") for k, line in marked))


def _diff_lines(lines: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each line of a diff with its CSS class. A file's two headers become its name."""
    kinds = {"+": "wb-added", "-": "wb-removed", "@": "wb-faint"}
    starts = {
        index
        for index, trio in enumerate(zip(lines, lines[1:], lines[2:], strict=False))
        if tuple(line[:3] for line in trio) == ("---", "+++", "@@ ")
    }
    for index, line in enumerate(lines):
        if index - 1 in starts:
            if line != "+++ after":  # a generated script has no name
                yield "wb-file", line[4:]
        elif index not in starts:
            yield kinds.get(line[:1], ""), line


def history(results: History) -> Markup:
    if not results:
        return Markup()
    rows = [
        (
            _subject(row),
            mask(f"{MARKS[row.verdict]} {sentences.outcome(row)}{_training(row)}"),
            str(gain),
        )
        for row, gain in zip(results, results.since_start(), strict=True)
    ]
    columns = ("Toggle, latest first", "Verdict", "Since the start")
    return Markup('<div class="wb-history">{}</div>').format(table(columns, rows[::-1], 2))


def _subject(row: Comparison) -> str:
    """Name a row. An edit's name does not say what it is, so that opens to its diff."""
    name = mask(sentences.subject(row.changes))
    return (
        folded(name, code(mask(row.diff), diff=True)) if row.is_of_versions and row.diff else name
    )


def _training(row: Comparison) -> str:
    judged = row.equivalence if row.is_of_versions else None
    return f". {sentences.JUDGED[judged.verdict]}" if judged else ""
