"""The job and its checklist, as a view shows them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.edit.sources.cells import ChangedCell
from workbench.knobs.knob import Knob


@dataclass(frozen=True)
class KnobState:
    knob: Knob
    value: Any
    unavailable: str | None
    caution: str | None
    used: Any = None  # the value that really applies, where another knob makes that differ
    by_hand: bool = False  # it would apply, but cannot be placed: `unavailable` is the advice
    blocked: str | None = None  # why the other knobs allow no other value of this one


@dataclass(frozen=True)
class CodeView:
    text: str  # as workers run it
    diff: str  # against the user's own files if there are any, or else against the start


@dataclass(frozen=True)
class EditedCells:
    """A running notebook's edits, in two forms. Neither has the `%%workbench` line."""

    cells: tuple[ChangedCell, ...]  # each to be put in the place of the user's
    as_one_cell: str  # the whole program
    how_to_run: str


@dataclass(frozen=True)
class Overview:
    title: str
    details: str
    knobs: tuple[KnobState, ...]
    ready: bool = True  # whether the job has been looked at, so that its knobs are known
    # Why there is no "patch", "apply", "cells", "race", "scaling", "inference" or "total" for it.
    refusals: Mapping[str, str] = field(default_factory=dict)
    export_name: str = "train.py"  # one that is not the user's own
    code: CodeView | None = None  # for a workbench that shows its panel, soon after each change
    can_undo: bool = False
    can_redo: bool = False
    resumable: Any = None  # an earlier Study of this job, until one is resumed
    is_program: bool = False  # the user's own script, notebook or cell
    folder: Path = Path()  # where a patch or a copy belongs
    source: str = ""  # a digest of the user's program, as in a run of it
    edited: tuple[str, ...] = ()  # its files that have changed since it was last looked at
    results_before_edit: int = 0  # how many of the study's are of an earlier version

    @property
    def config(self) -> dict[str, Any]:
        return {state.knob.name: state.value for state in self.knobs}
