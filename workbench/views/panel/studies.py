"""The panel's tab for work of many measurements, and for the study's own file."""

import glob
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from workbench.common.drawing import Result
from workbench.common.writing import file_path
from workbench.errors import WorkbenchError
from workbench.jobs.overview import Overview
from workbench.knobs.checklist import changes_between
from workbench.measure import sentences
from workbench.studies.race import Race
from workbench.studies.scaling.result import Scaling
from workbench.studies.storage.journal import load
from workbench.studies.storage.study import Study
from workbench.studies.sweep import Sweep
from workbench.studies.sweep_values import usual_values
from workbench.studies.tuning.result import Tuning
from workbench.studies.versions.result import VersionComparison
from workbench.views.panel import markup
from workbench.views.panel.parts import (
    COMPACT,
    button,
    free_path,
    result_page,
    set_options,
    set_visible,
    toolbar,
)
from workbench.views.panel.snapshot import PanelState

if TYPE_CHECKING:
    from workbench.bench import Workbench

NOTHING_YET = (
    "The results of Tune and of these studies are kept here. A sweep times one knob at several "
    "values. A race trains with and without your changes, to see which reaches an accuracy first."
)
ALIGNMENT_SWEEPS = (
    ("Dense widths around multiples of 8", "alignment"),
    ("Convolution widths around multiples of 8", "conv_alignment"),
)


class StudiesPage:
    def __init__(self, bench: "Workbench", start: Callable[[str, Callable[[], str]], None]) -> None:
        self._bench, self._start = bench, start
        self._now: PanelState | None = None
        self._studies: list[Result] = []
        self._drawn: Result | None = None
        self._knob = widgets.Dropdown(description="Sweep over", **COMPACT)
        self._seconds = widgets.BoundedIntText(
            180, min=10, max=86400, description="Seconds to tune", **COMPACT
        )
        self._race = button("Race against the start", self._race_the_start)
        self._scale = button("Scaling study", self._measure_scaling)
        self._file = widgets.Text("study.json", description="Study file", **COMPACT)
        self._choice = widgets.Dropdown(description="Show", **COMPACT)
        self._choice.observe(lambda _: self._draw(), "value")
        self._label, self._page = widgets.HTML(), widgets.HTML(markup.faint(NOTHING_YET))
        files = toolbar(
            self._file,
            button("Save", self._save, "Write the study, and keep that file current"),
            button("Reopen", self._reopen, "Go on with the study in this file"),
            button("Report", self._report, "Write one HTML page beside it"),
        )
        sweeping = toolbar(self._knob, button("Sweep", self._sweep))
        others = toolbar(self._race, self._scale, self._seconds)
        self.root = widgets.VBox([files, sweeping, others, self._choice, self._label, self._page])

    def tune(self) -> None:
        seconds = self._seconds.value

        def tune() -> str:
            result = self._bench.tune(seconds)
            return "" if result.changes else _headline(result)  # or else it is the verdict now

        self._start("Tuning", tune)

    def race_last_toggle(self) -> None:
        def race() -> str:
            if isinstance(last := self._bench.history[-1], VersionComparison):
                return _headline(self._bench.race(against=last))
            return self._race_back(last.changes)

        self._start("Racing the last change", race)

    def show(self, now: PanelState) -> None:
        self._now, overview = now, now.overview
        set_options(self._knob, _sweeps(overview), self._knob.value)
        untouched = None if now.standing else "Toggle a knob first."
        for control, refusal, purpose in (
            (self._race, overview.refusals.get("race", untouched), "Compare time to accuracy"),
            (
                self._scale,
                overview.refusals.get("scaling"),
                "How much faster would more devices make it?",
            ),
        ):
            control.disabled, control.tooltip = bool(refusal), refusal or purpose
        studies = [r for r in now.study.results if isinstance(r, Tuning | Sweep | Race | Scaling)]
        chosen = self._choice.value if len(studies) == len(self._studies) else None
        self._studies = list(studies)
        names = [(f"{index + 1}. {_name(each)}", index) for index, each in enumerate(studies)]
        set_options(self._choice, names[::-1], chosen)
        set_visible(self._choice, len(studies) > 1)
        self._draw()

    def _draw(self) -> None:
        if self._now and self._choice.value is not None:
            study = self._studies[self._choice.value]
            self._label.value = markup.outdated(self._now.changed_since(study))
            if self._now.is_from_before_edit(study):
                self._label.value = markup.before_edit()
            if study is not self._drawn:
                self._drawn, self._page.value = study, result_page(study)

    def _sweep(self) -> None:
        knob = self._knob.value
        self._start(f"Sweeping {knob}", lambda: _headline(self._bench.sweep(knob)))

    def _measure_scaling(self) -> None:
        self._start("Scaling", lambda: _headline(self._bench.scaling()))

    def _race_the_start(self) -> None:
        def race() -> str:
            now, history = self._bench.overview.config, self._bench.history
            edits = [row.after for row in history if row.is_of_versions]
            start = edits[-1].config if edits else history[0].before.config if history else now
            return self._race_back(changes_between(start, now))

        self._start("Racing", race)

    def _race_back(self, changes: Mapping[str, tuple[Any, Any]]) -> str:
        # The rate that lr_finder found is among the changes.
        before = {name: old for name, (old, _) in changes.items() if name != "lr_finder"}
        if not before:
            raise WorkbenchError("The knobs are as they began, so there is nothing to race.")
        return _headline(self._bench.race(before, {}))

    def _save(self) -> None:
        name = self._file.value

        def save() -> str:
            file, more = file_path(name), ["It is kept current."]
            if _holds_other_results(file, self._bench.study):
                more.append(f"{file.name} holds another study, and is left as it is.")
                file = free_path(file)
                self._file.value = str(Path(name).with_name(file.name))
            return _written(self._bench.save, file, *more)

        self._start("Saving", save)

    def _reopen(self) -> None:
        name = self._file.value
        self._start("Reopening", lambda: self._resume(name))

    def _resume(self, name: str) -> str:
        self._bench.resume(name)
        return f"Reopened {name}."

    def _report(self) -> None:
        name = self._file.value
        self._start(
            "Writing the report",
            lambda: _written(self._bench.report, file_path(name).with_suffix(".html")),
        )


def _holds_other_results(file: Path, study: Study) -> bool:
    if not (file.is_file() and file.stat().st_size):
        return False
    own = study.to_dict()["results"]
    return any(each not in own for each in load(file).to_dict()["results"])


def _written(write: Callable[[Path], Path], file: Path, *more: str) -> str:
    """Write the file, and return a message naming any backup: prints do not reach the panel."""
    pattern = f"{glob.escape(file.name)}.~*~"
    earlier = set(file.parent.glob(pattern))
    write(file)
    kept = [
        f"The earlier file is kept as {x.name}." for x in {*file.parent.glob(pattern)} - earlier
    ]
    return " ".join([f"Saved as {file}.", *more, *kept])


def _sweeps(overview: Overview) -> list[tuple[str, str]]:
    """Return the label and name of each sweep that can run with the knobs as they are."""
    usable = [s.knob for s in overview.knobs if not (s.unavailable or s.blocked)]
    knobs = [knob for knob in usable if usual_values(knob, 1) and knob.name != "lr_finder"]
    names = {knob.name for knob in knobs}
    first = [("Batch size, until it no longer fits", "batch_size")] if "batch_size" in names else []
    if {"intra_op_threads", "inter_op_threads"} <= names:
        first.append(("Threads within and across operations", "threads"))
    # One that is only on or off has nothing to sweep: that is a toggle.
    rest = [k for k in knobs if len(usual_values(k, 2)) > 2 or k.name.endswith("_threads")]
    labelled = [(f"{k.group}: {k.name}", k.name) for k in rest if k.name != "batch_size"]
    return [*first, *labelled, *ALIGNMENT_SWEEPS]


def _name(study: Result) -> str:
    match study:
        case Sweep():
            return f"Sweep of {' and '.join(study.knobs)}"
        case Race():
            return f"Race of {sentences.subject(study.changes)}"
    return type(study).__name__


def _headline(study: Result) -> str:
    return str(study).partition("\n")[0]
