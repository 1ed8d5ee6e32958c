"""A study in brief, for a colleague: the result, the edits, the checks and the command."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from workbench.equivalence.findings import Equivalence
from workbench.errors import format_bytes
from workbench.knobs.checklist import BUILT_IN, changes_between
from workbench.measure import sentences
from workbench.measure.history import Gain
from workbench.measure.results import Comparison, Run
from workbench.studies.command import command_line, knob_options
from workbench.studies.storage.study import Study
from workbench.studies.tuning.result import Tuning
from workbench.studies.versions.result import VersionComparison

PURPOSES = {knob.name: knob.card.does for knob in BUILT_IN}
LEARNING = {knob.name for knob in BUILT_IN if knob.card.changes_learning}
NO_CHANGE = "No change has been measured for the code as it is now."
SAME = "Both versions train the same model, on the same data, and leave the same files."
NOT_JUDGED = "Whether the model learns the same."
CUT_SHORT = "The final score of a whole training: the check of what is learnt cuts loops short."
BASE = "BASE"


class Edit(NamedTuple):
    name: str
    purpose: str
    worth: str
    code: str = ""  # the user's line


@dataclass(frozen=True)
class Summary:
    headline: str
    figures: Sequence[tuple[str, str, str]] = ()  # each with its value before and after
    edits: Sequence[Edit] = ()
    checked: Sequence[str] = ()
    differences: Sequence[str] = ()
    unchecked: Sequence[str] = ()
    notes: Sequence[str] = ()
    command: str = ""
    diff: str = ""

    def lines(self) -> list[str]:
        """Return what a terminal shows under the result."""
        lines = [f"  {each.name}: {each.worth}. {each.purpose}".rstrip() for each in self.edits]
        lines += [f"Not checked: {each}" for each in self.unchecked]
        return [*lines, f"To repeat this: {self.command}"] if self.command else lines


def summary_of(study: Study) -> Summary:
    """Sum up the latest comparison that was asked for, or the history if that has gone on since."""
    tunings = [each for each in study.results if isinstance(each, Tuning) and not each.changes]
    compared = study.results[study.job["compared"]] if "compared" in study.job else None
    if isinstance(compared, Comparison) and (compared.is_of_versions or not study.history):
        summary = _of_comparison(study, compared)
    elif study.history:
        summary = _of_history(study)
    else:
        return Summary(str(tunings[-1]).partition("\n")[0] if tunings else NO_CHANGE)
    if edited := ", ".join(study.job.get("edited", ())):
        return replace(
            summary, headline=f"From before the last edit of {edited}. {summary.headline}"
        )
    return summary


def _of_comparison(study: Study, result: Comparison) -> Summary:
    headline = f"{sentences.subject(result.changes)}: {sentences.outcome(result)}."
    command = result.command if isinstance(result, VersionComparison) else ""
    if not result.is_of_versions:
        base = {name: old for name, (old, _) in result.changes.items()}
        command = _command(study, knob_options("--base", base) + _set(result.changes))
    return Summary(
        f"{headline} {result.error}" if result.error else headline,
        list(_figures(result.before, result.after)),
        list(_edits(study, result)),
        *_checks([result.equivalence], result),
        result.notes,
        command,
        result.diff,
    )


def _of_history(study: Study) -> Summary:
    history = study.history
    rows = [row for row in history if row.is_in_force]
    total, gain = history.total(), history.since_start()[-1]
    headline, figures = f"Speed against the start: {gain}.", []
    if total:
        headline = f"Against the start: {sentences.outcome(total)}."
        figures = list(_figures(total.before, total.after))
    elif gain.known and (seconds := history[0].before.run_seconds):
        headline = f"Speed against the start: {gain}, estimated from each change's own."
        times = sentences.duration(seconds), f"about {sentences.duration(seconds / gain.speedup)}"
        figures = [("Start to exit", *times)]
    judged = [row.equivalence for row in rows if row.is_of_versions]
    checked = study.job.get("checked")
    since_apply = itertools.takewhile(lambda row: "apply" not in row.changes, reversed(rows))
    if toggled := {name for row in since_apply if not row.is_of_versions for name in row.changes}:
        judged.append(checked and Equivalence(checked["verdict"], tuple(checked["reasons"])))
        if toggled & LEARNING and checked and checked["verdict"] == "same":
            judged.append(None)  # an edit has taken that knob's place, so it was never judged
    options = _set(changes_between(history[0].before.config, study.config))
    if "knobs" in study.job:  # the files have been edited
        options = ["--against", BASE, *knob_options("--set", study.job["knobs"])]
    if total and total.is_of_versions and total.equivalence:
        judged = [total.equivalence]
    return Summary(
        headline,
        figures,
        [edit for row in rows for edit in _edits(study, row)],
        *_checks(judged, total),
        checked["notes"] if checked else (),
        _command(study, options),
        study.diff,
    )


def _figures(before: Run, after: Run) -> Iterator[tuple[str, str, str]]:
    forms: dict[str, tuple[str, Any]] = {
        "run_seconds": ("Start to exit", sentences.duration),
        "peak_memory": ("Peak memory", format_bytes),
        "peak_gpu_memory": ("Peak GPU memory", format_bytes),
    }
    if not before.lines:
        forms = {
            "examples_per_second": (f"{before.unit.capitalize()} a second", sentences.rate)
        } | forms
    for key, (name, form) in forms.items():
        if (old := getattr(before, key)) and (new := getattr(after, key)):
            yield name, form(old), form(new)


def _edits(study: Study, row: Comparison) -> Iterator[Edit]:
    if isinstance(row, VersionComparison):
        if "edit" in row.changes:
            yield Edit(sentences.subject(row.changes), "", _worth(*row._gain))
        for each in row.line_changes:
            is_won, seconds = each.after < each.before, abs(each.before - each.after)
            cause = f"{'Before' if is_won else 'Now'}: {each.cause}" if each.cause else ""
            worth = f"{sentences.duration(seconds)} {'less' if is_won else 'more'}"
            yield Edit(each.place, cause, worth, each.text)
        return
    tunings = (x for x in study.results if isinstance(x, Tuning) and x.changes == row.changes)
    trials = [trial for tuning in tunings for trial in (*tuning.trials, *tuning.worth)]
    for name, values in row.changes.items():
        alone = [x for x in trials if x.changes == {name: values} and x.speedup]
        worth = (
            _worth(alone[-1].speedup, alone[-1].low, alone[-1].high)
            if alone
            else "not measured alone"
        )
        worth = _worth(*row._gain) if len(row.changes) == 1 else worth
        yield Edit(sentences.subject({name: values}), PURPOSES.get(name, ""), worth)


def _worth(speedup: float | None, low: float | None, high: float | None) -> str:
    return str(Gain(speedup, low or speedup, high or speedup)) if speedup else "not measured"


def _checks(
    judged: Sequence[Equivalence | None], timed: Comparison | None
) -> tuple[list[str], list[str], list[str]]:
    """Return what was checked, what differs, and what was not checked."""
    checked, unchecked = [], []
    differences = [x for each in judged if each and each.verdict == "differs" for x in each.reasons]
    if judged and all(each and each.verdict == "same" for each in judged):
        checked.append(SAME)
        unchecked.append(CUT_SHORT)
    for each in judged:
        if each is None or each.verdict == "unchecked":
            unchecked += each.reasons if each else [NOT_JUDGED]
    if timed and timed.run_speedup and not (timed.before.run_high or timed.after.run_high):
        checked.append(f"Both versions ran {sentences.span(timed.after)}.")
    elif timed and timed.run_speedup:
        unchecked.append("The time of a whole run: it is projected from a part of each loop.")
    elif not timed:
        unchecked.append("The time of all the changes together.")
    return checked, differences, list(dict.fromkeys(unchecked))


def _set(changes: Mapping[str, tuple[Any, Any]]) -> list[str]:
    return knob_options("--set", {name: new for name, (_, new) in changes.items()})


def _command(study: Study, options: Sequence[str]) -> str:
    words = study.job.get("command")
    return command_line("compare", (words[0], words[1]), options) if words else ""
