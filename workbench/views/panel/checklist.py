"""The knobs in their groups, each with its control and its card."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import ipywidgets as widgets

from workbench.diagnostics.suggestions import Suggestion
from workbench.jobs.overview import KnobState, Overview
from workbench.knobs.checklist import DEEPER_GROUPS
from workbench.knobs.knob import Config, Knob
from workbench.knobs.values import same
from workbench.views.panel import markup
from workbench.views.panel.controls import control_for
from workbench.views.panel.parts import Fold, close_all, styled

RECOMMENDED, BY_HAND, NOT_HERE = "Recommended", "To change by hand", "Not for this job"
FOLDED = (*(group.GROUP for group in DEEPER_GROUPS), BY_HAND, NOT_HERE)
LEGEND = "≈ may change what the model learns"


class KnobRow:
    def __init__(self, knob: Knob, on_change: Callable[[str, Any], None]) -> None:
        self._control = control_for(knob, functools.partial(on_change, knob.name))
        self._card = widgets.HTML()
        self.root = styled(widgets.HBox([*self._control.parts, self._card]), "wb-row")
        if knob.card.changes_learning:
            self.root.add_class("wb-learning")

    def show(self, state: KnobState, value: Any, advice: Suggestion | None = None) -> None:
        self._control.show(value, disabled=bool(state.unavailable))
        pending = not same(value, state.value)
        self._card.value = markup.card(state, None if pending else advice, pending)
        (self.root.add_class if advice else self.root.remove_class)("wb-suggested")


class ChecklistView:
    def __init__(self, on_change: Callable[[str, Any], None]) -> None:
        self._on_change = on_change
        self._rows: dict[str, KnobRow] = {}
        self._lifted: dict[str, Any] = {}  # knobs that stand first, with the value they had then
        self._headings: dict[str, widgets.HTML] = {}
        self._folds = {title: Fold() for title in FOLDED}
        self._legend = widgets.HTML(markup.faint(LEGEND))
        self._not_yet = widgets.HTML(markup.faint("The knobs appear once the job has been read."))
        self.root = styled(widgets.VBox(), "wb-checklist")

    def show(self, overview: Overview, wanted: Config, suggestions: Sequence[Suggestion]) -> None:
        if not overview.ready:  # its values would only be defaults
            self.root.children = [self._not_yet]
            return
        advice = {suggestion.knob: suggestion for suggestion in suggestions}
        states = {state.knob.name: state for state in overview.knobs}
        self._lift(overview, wanted, advice)
        groups = {RECOMMENDED: [states[name] for name in self._lifted]} if self._lifted else {}
        for state in overview.knobs:
            name = state.knob.name
            if name not in self._rows:
                self._rows[name] = KnobRow(state.knob, self._on_change)
            value = wanted.get(name, state.value)
            self._rows[name].show(state, value, advice.get(name))
            if name not in self._lifted:
                groups.setdefault(_group_of(state), []).append(state)
        in_view, folded = [], []
        for group in sorted(groups, key=lambda group: (group == NOT_HERE, group == BY_HAND)):
            rows = [self._rows[state.knob.name].root for state in groups[group]]
            if fold := self._folds.get(group):
                fold.show(_title(group, groups[group]), rows)
                folded.append(fold.root)
            else:
                if group not in self._headings:
                    self._headings[group] = widgets.HTML(markup.group(group))
                in_view += [self._headings[group], *rows]
        self.root.children = [self._legend, *in_view, *folded]
        for name in self._rows.keys() - overview.config.keys():
            close_all(self._rows.pop(name).root)

    def _lift(self, overview: Overview, wanted: Config, advised: Iterable[str]) -> None:
        """Choose the knobs that stand first. One that has been changed since stays in view."""
        usable = {x.knob.name: x for x in overview.knobs if not x.unavailable}
        new = {
            name: usable[name].value
            for name in advised
            if name in usable and (overview.is_program or usable[name].knob.group in FOLDED)
        }
        kept = {
            name: then
            for name, then in self._lifted.items()
            if name in usable and (wanted or not same(usable[name].value, then))
        }
        self._lifted = kept | {name: value for name, value in new.items() if name not in kept}

    def close(self) -> None:
        """Close every widget, even those not under `root` now, such as a shut fold's rows."""
        rows = [row.root for row in self._rows.values()]
        folds = [fold.root for fold in self._folds.values()]
        for widget in (*rows, *folds, *self._headings.values(), self._legend, self._not_yet):
            close_all(widget)


def _group_of(state: KnobState) -> str:
    if state.unavailable:
        return BY_HAND if state.by_hand else NOT_HERE
    return state.knob.group


def _title(group: str, members: Sequence[KnobState]) -> str:
    """Return a fold's title, which says what the fold hides."""
    if group in (BY_HAND, NOT_HERE):
        return f"{group} ({len(members)})"
    changed = sum(not same(state.value, state.knob.default) for state in members)
    return f"{group} ({changed} set)" if changed else group
