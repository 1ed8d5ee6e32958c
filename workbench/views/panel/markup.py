"""The panel's text as HTML."""

import base64
import json
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from workbench.diagnostics.diagnosis import Diagnosis
from workbench.diagnostics.suggestions import Suggestion
from workbench.jobs.overview import CodeView, EditedCells, KnobState, Overview
from workbench.knobs.knob import Trait
from workbench.measure import sentences
from workbench.measure.results import Comparison, Run
from workbench.studies.storage.study import Study
from workbench.views.html.markup import MARKS, code, folded, heading, joined, warnings
from workbench.views.panel.task_queue import Notice

# Not navigator.clipboard, which a server without HTTPS lacks.
COPY = (
    "this.closest('div').querySelector('textarea').select(); "
    "this.textContent = document.execCommand('copy') ? 'Copied' : 'Press Ctrl+C'"
)
NOTICE = '<div class="wb-notice">{}</div>'
TRACEBACK = "Traceback (most recent call last):"
# JupyterLab takes a letter for a command unless a text field has it: "d d" would delete the cell.
KEEP_KEYS = (
    "this.closest('.wb').onkeydown = e => "
    "{ if (!(e.ctrlKey || e.metaKey || e.altKey || e.key == 'Escape')) e.stopPropagation() }"
)
# The extension in `cli/extensions` listens for this. Where it is missing, there is a cell to copy.
ANNOUNCE_CELLS = "this.parentElement.dispatchEvent(new Event('wb-cells', {bubbles: true}))"


def stylesheet(css: str) -> Markup:
    return Markup('<style onload="{}">{}</style>').format(KEEP_KEYS, Markup(css))


def title(overview: Overview) -> Markup:
    frame = Markup('<span class="wb-title">{}</span> {}')
    return frame.format(overview.title, faint(overview.details))


def group(name: str) -> Markup:
    return Markup('<div class="wb-group">{}</div>').format(name)


def faint(text: str) -> Markup:
    return Markup('<span class="wb-faint">{}</span>').format(text)


def link(address: str, text: str) -> Markup:
    return Markup('<a href="{}" target="_blank">{}</a>').format(address, text)


def banner(kind: str, headline: str, rest: str = "", notices: Sequence[Notice] = ()) -> Markup:
    lines = [Markup("<b>{}</b> {}").format(headline, _with_traceback(rest))]
    for notice in notices:
        frame = '<div class="wb-notice wb-refused">✗ {}</div>' if notice.is_error else NOTICE
        lines.append(Markup(frame).format(_with_traceback(notice.text)))
    frame = Markup('<div class="wb-verdict wb-{}" role="status" tabindex="0">{}</div>')
    return frame.format(kind, joined(lines))


def diagnosed(diagnosis: Diagnosis, is_program: bool) -> tuple[str, str]:
    """Return why the job is slow, and what to do next, for `banner`."""
    headline, stop, more = diagnosis.summary.partition(". ")
    then = _next_step(diagnosis) if is_program or not diagnosis.suggestions else "Try what has a ★."
    return headline + stop.strip(), f"{more} {then}"


def _next_step(diagnosis: Diagnosis) -> str:
    if not diagnosis.suggestions:
        return diagnosis.by_hand or "No knob is likely to help."
    best = diagnosis.suggestions[0]
    fitting = next((each for each in diagnosis.suggestions if each.for_the_cause), None)
    if fitting is best:
        return f"Try {action_of(best)} first, or let Tune search."
    by_hand = diagnosis.by_hand and f"That needs your own edit. {diagnosis.by_hand}"
    first = f"Try {action_of(fitting)} for that." if fitting else by_hand
    return f"{first} For the rest, try {action_of(best)}, or let Tune search."


def action_of(advice: Suggestion) -> str:
    return sentences.subject({advice.knob: (None, advice.value)})


def verdict(result: Comparison) -> tuple[str, str, str]:
    """Return a comparison's verdict, headline and explanation, for `banner`."""
    headline = f"{sentences.subject(result.changes)}: {sentences.outcome(result)}."
    differs = result.equivalence and result.equivalence.verdict == "differs"
    kind = "differs" if differs and result.is_of_versions and not result.error else result.verdict
    return kind, f"{MARKS[result.verdict]} {headline}", sentences.explanation(result)


def estimate(result: Comparison) -> tuple[str, str, str]:
    so_far = "being timed" if result.speedup is None else f"{result.speedup:.2f}x so far"
    if result.is_of_versions and not result.speedup:
        so_far = f"being timed. {sentences.explanation(result)}"
    if result.speedup and result.after.unit != "images" and result.after.epoch_seconds:
        so_far = f"an epoch is {result.speedup:.2f}x as fast so far"
    if result.low and result.high and sentences.is_bounded(result.low, result.high):
        so_far += f" ({sentences.factor_range(result.low, result.high)})"
    return "running", f"{sentences.subject(result.changes)}:", so_far


def resume_offer(study: Study) -> Markup:
    count, when = len(study.history), (study.date or "")[:16].replace("T", " at ")
    changed = dict.fromkeys(name for row in study.history if not row.error for name in row.changes)
    what = f"{count} toggle{'' if count == 1 else 's'}" if count else "results but no toggles"
    what += f" ({', '.join(changed)})" if changed else ""
    return Markup("You worked on this job on {}: {}.").format(when or "an earlier day", what)


def edit_offer(files: str) -> Markup:
    return Markup("Your edit of {} has not been measured.").format(files)


def before_edit() -> Markup:
    return Markup('<p class="wb-outdated">Old: this is from before your code was edited.</p>')


def outdated(changes: Mapping[str, tuple[Any, Any]]) -> Markup:
    """Return a warning that a result was measured with other knobs than those now set."""
    if not changes:
        return Markup()
    listed = ", ".join(f"{name}={then!r} (now {now!r})" for name, (then, now) in changes.items())
    return Markup(
        '<p class="wb-outdated">Not for the knobs as they are now. It had {}.</p>'
    ).format(listed)


def card(state: KnobState, advice: Suggestion | None, pending: bool = False) -> Markup:
    knob, hint = state.knob, ""
    learning = "Unchanged, but for rounding." if Trait.ROUNDS in knob.traits else "Unchanged."
    facts = {
        "Helps": knob.card.helps,
        "Backfires": knob.card.backfires,
        "Hardware": knob.card.hardware,
        "Learning": "May change, so compare the accuracy with Race it."
        if knob.card.changes_learning
        else learning,
        "Needs": knob.rules,
        "Here": state.caution,
    }
    line = Markup("<p><b>{}:</b> {}</p>")
    lines = joined(line.format(name, text) for name, text in facts.items() if text)
    if state.unavailable:
        hint = state.unavailable
    elif pending:
        hint = "Not measured yet"
    elif state.used is not None and knob.name == "batch_size":
        hint = f"The batch used is {state.used}"
    elif advice:
        value = advice.value
        if isinstance(value, bool):
            value = "turn it on" if value else "turn it off"
        is_a_tick = advice.value is True and state.value is False
        hint = "★ Try next" if is_a_tick else f"★ Try next: {value}"
        hint += f", {advice.gain}" if advice.gain else ""
    about = Markup(
        '<details class="wb-card"><summary title="About {0}" aria-label="About {0}">?</summary>'
        "<div><p>{1}</p>{2}</div></details>"
    ).format(knob.name, knob.card.does, lines)
    return Markup('<div class="wb-hint">{}</div>').format(hint) + about if hint else about


def remarks(run: Run | None, result: Comparison | None) -> Markup:
    sources = [each for each in (result, run) if each]
    reasons = result.equivalence.reasons[1:] if result and result.equivalence else ()
    notes = dict.fromkeys([*reasons, *(n for each in sources for n in each.notes), _warm_up(run)])
    return joined(Markup("<p>{}</p>").format(faint(note)) for note in notes if note)


def all_warnings(run: Run | None, result: Comparison | None) -> Markup:
    sources = (run, result, result and result.after)
    return warnings([warning for each in sources if each for warning in each.warnings])


def code_page(now: CodeView | None, last: Comparison | None, is_program: bool) -> Markup:
    parts = []
    if now is None:
        parts.append(
            Markup("<p>{}</p>").format(faint("The code appears once nothing is being measured."))
        )
    elif now.diff:
        against = "Changes to your code" if is_program else "Changes since the start"
        parts += [heading(against), code(now.diff, diff=True)]
    else:
        parts.append(Markup("<p>{}</p>").format(faint("No line is changed. Tick a knob.")))
    if last and last.diff:
        what = "that failed" if last.error else "by itself"
        title = sentences.subject(last.changes)
        title = title if last.is_of_versions else f"The last toggle {what}: {title}"
        parts.append(folded(title, code(last.diff, diff=True), now is None or last.is_of_versions))
    if now:
        parts.append(folded("The whole script", code(now.text), is_open=not (now.diff or last)))
    return joined(parts)


def edited_cells(edited: EditedCells) -> Markup:
    cells = [{"name": x.name, "before": x.before, "after": x.after} for x in edited.cells]
    return Markup(
        '<div class="wb-cells" data-cells="{}" data-next="{}"><style onload="{}"></style>'
        '<p role="status">{}</p>{}</div>'
    ).format(
        json.dumps(cells),
        edited.how_to_run,
        ANNOUNCE_CELLS,
        "Your own cells are unchanged here. Copy the cell below into your notebook, and run it.",
        _copyable("The whole edited program, as one cell to copy", edited.as_one_cell),
    )


def download(name: str, content: bytes) -> Markup:
    address = f"data:text/plain;base64,{base64.b64encode(content).decode()}"
    link = Markup('<a download="{}" href="{}">Download</a>').format(name, address)
    return _copyable(name, content.decode(errors="replace"), link)


def _copyable(label: str, text: str, more: str = "") -> Markup:
    # A parser drops the line feed that follows the opening tag, so the text's own one stays.
    return Markup(
        '<div class="wb-export"><p><b>{0}</b> <button class="jupyter-button" onclick="{1}">Copy'
        '</button> {2}</p><textarea readonly aria-label="{0}" rows="{3}">\n{4}</textarea></div>'
    ).format(label, COPY, more, min(text.count("\n") + 2, 10), text)


def _with_traceback(text: str) -> Markup:
    first, _, more = text.partition("\n")
    if first.endswith(TRACEBACK):  # its last line says what went wrong, and may be out of view
        first = first.removesuffix(TRACEBACK) + more.rstrip().rpartition("\n")[2]
    return joined([first, code(more) if more.strip() else ""])


def _warm_up(run: Run | None) -> str:
    if not (run and run.warmup) or run.breakdown:
        return ""
    parts = {
        "building": run.warmup.build_seconds,
        "compiling": run.warmup.compile_seconds,
        "filling the cache": run.warmup.cache_fill_seconds,
        "warming up": run.warmup.settle_seconds,
    }
    listed = ", ".join(f"{name} {seconds:.1f} s" for name, seconds in parts.items() if seconds)
    return f"Paid once, and left out of the throughput: {listed}."


def focusable(content: Markup) -> Markup:
    """Make the content focusable, so that a keyboard can scroll the tab that holds it."""
    return Markup('<div tabindex="0">{}</div>').format(content)
