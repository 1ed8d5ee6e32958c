"""The job and its checklist, as a view shows them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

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
    cells: Mapping[str, str] = field(default_factory=dict)  # changed ones of a live notebook


@dataclass(frozen=True)
class Overview:
    title: str
    details: str
    knobs: tuple[KnobState, ...]
    ready: bool = True  # whether the job has been looked at, so that its knobs are known
    # Why it cannot be given to "patch", "apply", "race", "scaling", "inference" or "total".
    refusals: Mapping[str, str] = field(default_factory=dict)
    export_name: str = "train.py"  # one that is not the user's own
    code: CodeView | None = None  # for a workbench that shows its panel, soon after each change
    can_undo: bool = False
    can_redo: bool = False
    resumable: Any = None  # an earlier Study of this job, while this one has no toggles
    source: str = ""  # a digest of the user's program, as in a run of it
    edited: tuple[str, ...] = ()  # its files that have changed since it was last looked at
    results_before_edit: int = 0  # how many of the study's are of an earlier version

    @property
    def config(self) -> dict[str, Any]:
        return {state.knob.name: state.value for state in self.knobs}
