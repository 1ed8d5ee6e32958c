"""A study as one HTML page, with no script and nothing to fetch."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from markupsafe import Markup

from workbench.common.drawing import Result
from workbench.common.masking import masked, without_folders
from workbench.errors import format_bytes
from workbench.knobs.checklist import changes_between
from workbench.measure import sentences
from workbench.measure.history import config_key, latest_run
from workbench.measure.results import Comparison, Run
from workbench.measure.time_parts import every_part
from workbench.studies.storage.study import SideBySide, Study
from workbench.views.charts.chart import to_svg
from workbench.views.charts.history import history_figure
from workbench.views.html import markup
from workbench.views.html.markup import block, folded, heading, joined, note, table
from workbench.views.html.overview import overview_html
from workbench.views.html.profile import run_sections
from workbench.views.html.results import result_html

# Of each list, the latest. A chart takes a tenth of a second or more.
MOST_LISTED, MOST_CHARTS, FEWEST_CHARTS = 100, 8, 2
MEASURED_APART = (
    "This was measured at another time than the diagnosis above, so compare its shares, and not "
    "its seconds."
)


def report_html(study: Study) -> Markup:
    title = without_folders(f"Tuning report: {study.job.get('title')}")
    style = Markup(Path(__file__).with_name("report.css").read_text())
    history = study.history
    start = history[0].before if history else Run(study.config)
    source = next((row.after.source for row in reversed(history) if row.after.source), "")
    first = latest_run(study.results, start.config, start.source)
    now = latest_run(study.results, study.config, source)
    total = history.total()
    if total and total.before.profile and total.after.profile:
        first, now = total.before, total.after
    # A machine's speed drifts, so only the two sides of one comparison are drawn side by side.
    is_paired = total and (total.before, total.after) == (first, now)
    figure = history_figure(history)
    sections = {
        "Summary": table(("", ""), _summary(study, first, now)),
        "The change to the code": study.diff and markup.code(study.diff, diff=True),
        "Toggles": joined([markup.history(history), to_svg(figure, "Across the toggles")]),
        "Diagnosis of the job as it stands": _diagnosis(now, first if is_paired else None),
        "Diagnosis at the start": "" if first is now else _diagnosis(first, apart=not is_paired),
        "Studies": _folded_results(
            each for each in study.results if not isinstance(each, Run | Comparison)
        ),
        "Each comparison": _folded_results(_comparisons(study)),
        "Notes": _notes(study),
        "Machine": table(("Part", "Here"), _machine_rows(study)),
    }
    section = Markup("<h2>{}</h2>{}")
    body = joined(section.format(name, content) for name, content in sections.items() if content)
    about = " · ".join(filter(None, [(study.date or "")[:10], str(study.job.get("details", ""))]))
    return Markup(
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        "<title>{0}</title><style>{1}</style><h1>{0}</h1>{2}{3}</html>"
    ).format(title, style, note(about), body)


def study_html(study: Study) -> Markup:
    return block(heading(repr(study).partition("\n")[0]), markup.history(study.history))


def side_by_side_html(studies: SideBySide) -> Markup:
    head, *rows = masked(studies.table())
    return block(table(head, rows))


def _summary(study: Study, first: Run | None, now: Run | None) -> list[tuple[str, str]]:
    history = study.history
    changes = changes_between(history[0].before.config, study.config) if history else {}
    changes |= {
        name: pair for row in history for name, pair in row.changes.items() if name == "edit"
    }
    rows = {
        "What was slow": _limit_of(first) or "The job was not profiled at the start.",
        "What was changed": f"{sentences.subject(changes)}." if changes else "Nothing.",
    }
    if changes:
        gain = history.since_start()[-1]
        how = "measured against the start" if gain.measured else "estimated from the toggles"
        rows["What it gained"] = f"A speed-up of {gain}, {how}." if gain.known else "Not measured."
        rows["What limits it now"] = _limit_of(now)
    return [(name, text) for name, text in rows.items() if text]


def _limit_of(run: Run | None) -> str:
    if not (run and run.profile):
        return ""
    parts = [run.profile.diagnosis.summary] if run.profile.diagnosis else []
    if run.breakdown:
        seconds = every_part(run)
        name = max(seconds, key=seconds.__getitem__)
        share = seconds[name] / sum(seconds.values())
        parts.insert(0, f"The largest part of the run is {name}, with {share:.0%}.")
    return " ".join(parts)


def _diagnosis(run: Run | None, before: Run | None = None, apart: bool = False) -> str:
    if not run:
        return ""
    top = block(note(MEASURED_APART) if apart else "", overview_html(run))
    return top + run_sections(replace(run, warnings=()), before)["Diagnosis"]()


def _comparisons(study: Study) -> list[Comparison]:
    """Return the comparisons, undone ones too. One that was measured again is listed once."""
    every = [each for each in study.results if isinstance(each, Comparison)]
    keys = ((config_key(e.before.config), config_key(e.after.config), e.diff) for e in every)
    return list(dict(zip(keys, every, strict=True)).values())


def _folded_results(results: Iterable[Result]) -> Markup:
    every = list(results)
    listed = [_without_notes(result) for result in every[-MOST_LISTED:]]
    left_out = len(every) - len(listed)
    older = len(listed) - (FEWEST_CHARTS if left_out else MOST_CHARTS)
    head = note(f"The first {left_out:,} are only in the saved study.") if left_out else Markup()
    return head + joined(
        folded(without_folders(str(result).partition("\n")[0]), result_html(result, index >= older))
        for index, result in enumerate(listed)
    )


def _without_notes(result: Result) -> Result:
    names = [name for name in ("notes", "warnings") if hasattr(result, name)]
    return replace(result, **dict.fromkeys(names, ()))  # type: ignore[type-var]  # a data class


def _notes(study: Study) -> Markup:
    """Return the study's warnings and notes, each once, though most come with every result."""
    runs = [each.after for each in study.results if isinstance(each, Comparison)]

    def texts(name: str) -> list[str]:
        found = (text for each in (*study.results, *runs) for text in getattr(each, name, ()))
        # Those that differ only in a figure, such as the other load, stand once too.
        return [*{re.sub(r"\d+%", "", text): without_folders(text) for text in found}.values()]

    return joined([markup.warnings(texts("warnings")), *map(note, texts("notes"))])


def _machine_rows(study: Study) -> list[tuple[str, str]]:
    shown = {**study.machine, "gpu": study.machine.get("gpu") or "none"}
    if isinstance(memory := shown.get("memory"), int):
        shown["memory"] = format_bytes(memory)
    return [(name, without_folders(str(value))) for name, value in shown.items()]
