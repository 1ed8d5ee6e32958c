"""What every kind of job offers. Nothing above this package asks which kind it has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.equivalence.findings import Equivalence
from workbench.errors import WorkbenchError
from workbench.jobs.context import JobContext
from workbench.jobs.overview import CodeView, EditedCells, KnobState, Overview
from workbench.jobs.plan import Plan
from workbench.jobs.script.versions import Version
from workbench.knobs.checklist import Checklist, effective_config, preset_values
from workbench.knobs.knob import Config, Knob
from workbench.knobs.values import Count, OneOf, same
from workbench.outline.code import Site
from workbench.outline.hardware import Hardware
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.script_requests import SetUpTime
from workbench.outline.whole_run import Lines

NO_FILES = "There is no script of yours to edit. Use export(), or pass script=."
NO_CELLS = "Only a %%workbench cell has cells to edit. Use patch() or apply()."
NO_PROGRAM = "verify() runs your own program from start to exit. Pass script= or module=."
NO_VERSIONS = "Two versions are compared as whole programs. Pass script= or module= (SCRIPT or -m)."
NO_MODEL = "inference() needs the model alone. Save it, and pass model='trained.keras'."


@dataclass(frozen=True)
class TrainedModel:
    """What an inference study starts from."""

    plan: Plan
    pretrained: bool  # or else it is trained briefly first
    pixels: str | None  # the range that it takes, where that is known
    held_out: bool = False  # the data has no validation split, so the workbench chose one


@dataclass(frozen=True)
class Review:
    """What the judge found of a set of knobs, and what follows for handing them over."""

    equivalence: Equivalence
    objection: str | None = None  # why they must not be
    notes: tuple[str, ...] = ()  # what the user must be told with them
    identical: bool = True  # whether a seeded run keeps its results, to the last digit


@dataclass(frozen=True)
class Differences:
    """What tells two versions of a program apart."""

    diff: str
    files: tuple[str, ...]  # those in the diff
    other_files: tuple[str, ...]  # that differ too, and that the program may or may not read
    only_layout: bool  # Python reads the same code from both


class Job(ABC):
    """A job of any kind. What a kind may lack is refused here, until it is overridden.

    `knobs` are the values that the user has set, on top of the job's start. Calls without a
    context never wait, and answer from what is known by then. The others need a `refresh` first.
    """

    export_name = "train.py"
    name = ""  # of a program, without its arguments
    version = Version()  # which has files only where this is not the program on disk
    is_judged = False  # whether there is code of the user's own to compare an edit with

    def __init__(self, folder: Path, hardware: Hardware, preset: str | None) -> None:
        if preset is not None:
            preset_values(preset)
        self.folder = folder  # for scratch files, which last as long as the workbench
        self.hardware, self.preset = hardware, preset

    @property
    @abstractmethod
    def inspected(self) -> bool:
        """Tell whether the data and the code have been looked at."""

    @property
    @abstractmethod
    def start_is_known(self) -> bool:
        """Tell whether `config` is right already, without a `refresh`."""

    @property
    @abstractmethod
    def checklist(self) -> Checklist: ...

    @property
    @abstractmethod
    def facts(self) -> JobFacts: ...

    @property
    @abstractmethod
    def seed(self) -> int: ...

    @abstractmethod
    def as_written(self) -> dict[str, Any]:
        """Return the value of every knob at which nothing is added to the user's own code."""

    @abstractmethod
    def describe(self) -> tuple[str, Sequence[str]]:
        """Return a title, and the details to show beside those of the hardware."""

    @abstractmethod
    def plan(self, knobs: Config, context: JobContext) -> Plan:
        """Return the text that workers run, and what a measurement needs to know of it."""

    @abstractmethod
    def refresh(self, context: JobContext) -> None:
        """Look at the data and the user's code, if that is not done yet or they have changed."""

    @abstractmethod
    def outline(self, knobs: Config, loop: Lines = ()) -> Outline:
        """Return the outline of the loop at this line, or else of the first."""

    @abstractmethod
    def export(self, knobs: Config, path: Path, context: JobContext) -> Sequence[str]:
        """Write the text, made to stand alone, and return what the user should be told."""

    def unavailable(self, knob: Knob) -> str | None:
        """Say why this job cannot use a knob."""
        obstacle = knob.obstacle(self.facts)
        return str(obstacle) if obstacle else None

    def by_hand(self, knob: Knob) -> bool:
        """Tell whether an unavailable knob applies, and only cannot be placed."""
        return False

    def review(self, knobs: Config, context: JobContext) -> Review | None:
        """Have the judge compare these knobs with the user's own code. None unless `is_judged`."""
        return None

    def review_seconds(self, start_seconds: float, epoch_seconds: float) -> float:
        """Estimate how long `review` takes, from the time of a start and of an epoch."""
        return 0.0

    @property
    def set_up(self) -> SetUpTime:
        """What the user's own code takes before it trains."""
        return SetUpTime()

    def adds_helper(self, old: Config, new: Config) -> bool:
        """Tell whether the second set of knobs puts more functions into the user's files."""
        return False

    def keras_defaults(self, knobs: Config) -> Config | None:
        """Return the knobs with speed left to Keras. None if the job's start is its baseline."""
        return None

    def spare_knobs(self, knobs: Config, advised: Config | None) -> Config | None:
        """Return the knobs to warm a second worker with, or None if that would not help.

        `advised` has what the last diagnosis suggests, the best first. It is None before any.
        """
        return None

    def changed_meanwhile(self) -> Sequence[Path]:
        """Return the user's files that have changed since they were last measured."""
        return ()

    @property
    def source(self) -> str:
        """A digest of the user's program as it was last looked at, or "" if there is none."""
        return ""

    def edited(self) -> Sequence[str]:
        """Return the names of the program's files whose code has changed since `refresh`."""
        return ()

    def pinned(self) -> "Job":
        """Return a copy that stays as the program was at the last `refresh`."""
        return self

    def at(self, against: Any) -> "Job":
        """Return the program as a git revision, a file or a folder has it."""
        raise WorkbenchError(NO_VERSIONS)

    def differences_from(self, old: "Job", before: Plan, after: Plan) -> Differences:
        """Say how this version's text differs from another's. Each has its plan."""
        raise WorkbenchError(NO_VERSIONS)

    def review_against(self, old: "Job", before: Plan, after: Plan, context: JobContext) -> Review:
        """Have the judge compare another version's plan with this one's."""
        raise WorkbenchError(NO_VERSIONS)

    def known_review(self, knobs: Config) -> Review | None:
        """Return what `review` has found of these knobs, if it has been asked."""
        return None

    def mark_verified(self, knobs: Config, objection: str | None) -> None:
        """Note what whole runs have shown. With an objection, these knobs are not handed over."""
        return None

    def mark_measured(self) -> None:
        """Note that there is now a result for the files as they were at the last `refresh`."""
        return None

    def place(self, site: Site) -> str:
        """Say where the user finds this line."""
        return str(site)

    def current_checklist(self) -> Checklist:
        """Return the checklist with the parameters that the user's functions have by now."""
        return self.checklist

    def accept(self, knobs: Config) -> dict[str, Any]:
        """Return the values as they are stored, and refuse unknown names and values."""
        # The job's own value, such as its optimizer, may be none of the knob's.
        written = self.as_written().items() if isinstance(knobs, Mapping) else ()
        own = {name: value for name, value in written if repr(knobs.get(name, ...)) == repr(value)}
        others = {k: v for k, v in knobs.items() if k not in own} if own else knobs
        accepted = {**self.current_checklist().accept(others), **own}
        return {name: accepted[name] for name in knobs}

    def usable_preset(self, name: str) -> dict[str, Any]:
        """Return a preset's values, but for the knobs that this job cannot use."""
        checklist = self.checklist
        return {
            knob: value
            for knob, value in preset_values(name).items()
            if knob in checklist and not self.unavailable(checklist[knob])
        }

    def config(self, knobs: Config) -> dict[str, Any]:
        """Return the value of every knob."""
        start = self.as_written()
        if self.preset:
            start = {**start, **self.usable_preset(self.preset)}
        if self.hardware.gpu_count and not self.unavailable(self.checklist["replicas"]):
            start = {**start, "replicas": self.hardware.gpu_count}
        # Knobs that the job no longer has are left out.
        return {name: knobs.get(name, value) for name, value in start.items()}

    def check(self, knobs: Config) -> None:
        """Refuse knobs that this job cannot use, or that exclude one another."""
        self.check_available(knobs)
        self.checklist.check_combination(self.config(knobs), self.facts, self.as_written())

    def check_available(self, knobs: Config) -> None:
        start, config = self.config({}), self.config(knobs)
        for knob in self.checklist:
            reason = self.unavailable(knob)
            if reason and not same(config[knob.name], start[knob.name]):
                raise WorkbenchError(f"{knob.name} cannot be used with this job. {reason}")

    def available(self) -> frozenset[str]:
        """Return the names of the knobs that this job can use."""
        return frozenset(knob.name for knob in self.checklist if not self.unavailable(knob))

    def obstacles(self) -> dict[str, str]:
        """Say why it cannot use each of the others."""
        return {knob.name: why for knob in self.checklist if (why := self.unavailable(knob))}

    def overview(self, knobs: Config) -> Overview:
        facts, config, written = self.facts, self.config(knobs), self.as_written()
        title, details = self.describe()
        cores = "1 CPU core" if self.hardware.cores == 1 else f"{self.hardware.cores} CPU cores"
        used = {n: v for n, v in effective_config(config, self.hardware).items() if v != config[n]}
        states = tuple(
            KnobState(
                knob, config[knob.name], self.unavailable(knob), knob.caution(facts),
                used.get(knob.name), self.by_hand(knob),
                self._blocked(knob, config, facts, written),
            )
            for knob in self.checklist
            if knob.name in config  # another thread may have refreshed the job meanwhile
        )  # fmt: skip
        device = self.hardware.gpu or f"{cores}, no GPU"
        refusals = {
            "race": self.cannot_race() if self.inspected else None,
            "scaling": next((s.unavailable for s in states if s.knob.name == "distribute"), None),
            **self.refusals(),
        }
        return Overview(
            title, " · ".join([*details, device]), states, self.start_is_known,
            {call: reason for call, reason in refusals.items() if reason}, self.export_name,
            source=self.source, is_program=self.is_judged, folder=self.own_folder(),
        )  # fmt: skip

    def _blocked(self, knob: Knob, config: Config, facts: JobFacts, written: Config) -> str | None:
        options = knob.values.options if isinstance(knob.values, OneOf) else ()
        reason = None
        for value in (False, "auto") if isinstance(knob.values, Count) else options:
            if not same(value, config[knob.name]):
                try:
                    self.checklist.check_combination({**config, knob.name: value}, facts, written)
                    return None
                except WorkbenchError as error:
                    reason = reason or str(error)
        return reason

    def refusals(self) -> dict[str, str]:
        """Say why each call that this kind of job lacks is refused."""
        return {"patch": NO_FILES, "apply": NO_FILES, "cells": NO_CELLS, "verify": NO_PROGRAM}

    def own_folder(self) -> Path:
        """Return the folder in which the user would look for a patch or a copy."""
        return Path()

    def code(self, start: Config, knobs: Config, context: JobContext) -> CodeView:
        """Return the text as the user is shown it, without the checks of a hand-over."""
        first, script = (self.plan(each, context).script for each in (start, knobs))
        return CodeView(script.text, script.diff_from(first))

    def patch(self, knobs: Config, context: JobContext) -> str:
        """Return a unified diff against the user's own files."""
        raise WorkbenchError(NO_FILES)

    def apply(self, knobs: Config, context: JobContext) -> Sequence[str]:
        """Edit the user's files in place, and return what the user should be told."""
        raise WorkbenchError(NO_FILES)

    def edited_cells(self, knobs: Config, context: JobContext) -> EditedCells:
        """Return the cells of a running notebook, with the edits."""
        raise WorkbenchError(NO_CELLS)

    def cannot_race(self) -> str | None:
        """Say why its validation accuracy cannot be followed from epoch to epoch."""
        return "This kind of job cannot be raced."

    def accuracy_guesses(self) -> list[str]:
        """Return the arguments without which a trained model's accuracy would mean nothing."""
        return []

    def trained_model(self, knobs: Config, context: JobContext) -> TrainedModel:
        """Return what an inference study starts from."""
        raise WorkbenchError(NO_MODEL)

    def with_other(self, model: Any = None, dataset: Any = None) -> "Job":
        """Return another version of this job, to compare it with."""
        raise WorkbenchError("This job has no model= or dataset= to replace.")

    def name_of(self, part: str) -> str:
        """Return what "model" or "dataset" is called in this version."""
        return self.describe()[0]
