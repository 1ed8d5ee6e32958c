"""What every kind of job does alike, given its checklist, facts and as-written values."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from workbench.errors import WorkbenchError
from workbench.jobs.job import Job, JobContext, TrainedModel
from workbench.jobs.overview import CodeView, KnobState, Overview
from workbench.jobs.plan import Plan
from workbench.knobs.checklist import Checklist, effective_config, preset_values
from workbench.knobs.knob import Config, Knob
from workbench.knobs.values import Count, OneOf, same
from workbench.outline.code import Site
from workbench.outline.hardware import Hardware
from workbench.outline.job import JobFacts

NO_FILES = "There is no script of yours to edit. Use export(), or pass script=."
NO_MODEL = "inference() needs the model alone. Save it, and pass model='trained.keras'."


class BaseJob(ABC):
    """The shared half of `Job`. What a kind may lack is refused here until it is overridden."""

    export_name = "train.py"

    def __init__(self, folder: Path, hardware: Hardware, preset: str | None) -> None:
        if preset is not None:
            preset_values(preset)
        self.folder, self.hardware, self.preset = folder, hardware, preset

    @property
    @abstractmethod
    def inspected(self) -> bool: ...

    @property
    @abstractmethod
    def start_is_known(self) -> bool: ...

    @property
    @abstractmethod
    def checklist(self) -> Checklist: ...

    @property
    @abstractmethod
    def facts(self) -> JobFacts: ...

    @abstractmethod
    def as_written(self) -> dict[str, Any]: ...

    @abstractmethod
    def describe(self) -> tuple[str, Sequence[str]]:
        """Return a title, and the details to show beside those of the hardware."""

    @abstractmethod
    def plan(self, knobs: Config, context: JobContext) -> Plan: ...

    def unavailable(self, knob: Knob) -> str | None:
        obstacle = knob.obstacle(self.facts)
        return str(obstacle) if obstacle else None

    def by_hand(self, knob: Knob) -> bool:
        return False

    def objection(self, knobs: Config, context: JobContext) -> str | None:
        return None

    def objection_seconds(self, start_seconds: float, epoch_seconds: float) -> float:
        return 0.0

    def keras_defaults(self, knobs: Config) -> Config | None:
        return None

    def spare_knobs(self, knobs: Config, advised: Collection[str] | None) -> Config | None:
        return None

    def changed_meanwhile(self) -> Sequence[Path]:
        return ()

    def mark_measured(self) -> None:
        return None

    def place(self, site: Site) -> str:
        return str(site)

    def current_checklist(self) -> Checklist:
        return self.checklist

    def accept(self, knobs: Config) -> dict[str, Any]:
        # The job's own value, such as its optimizer, may be none of the knob's.
        written = self.as_written().items() if isinstance(knobs, Mapping) else ()
        own = {name: value for name, value in written if repr(knobs.get(name, ...)) == repr(value)}
        others = {k: v for k, v in knobs.items() if k not in own} if own else knobs
        accepted = {**self.current_checklist().accept(others), **own}
        return {name: accepted[name] for name in knobs}

    def usable_preset(self, name: str) -> dict[str, Any]:
        checklist = self.checklist
        return {
            knob: value
            for knob, value in preset_values(name).items()
            if knob in checklist and not self.unavailable(checklist[knob])
        }

    def config(self, knobs: Config) -> dict[str, Any]:
        start = self.as_written()
        if self.preset:
            start = {**start, **self.usable_preset(self.preset)}
        if self.hardware.gpu_count and not self.unavailable(self.checklist["replicas"]):
            start = {**start, "replicas": self.hardware.gpu_count}
        # Knobs that the job no longer has are left out.
        return {name: knobs.get(name, value) for name, value in start.items()}

    def check(self, knobs: Config) -> None:
        start, config, facts = self.config({}), self.config(knobs), self.facts
        for knob in self.checklist:
            reason = self.unavailable(knob)
            if reason and not same(config[knob.name], start[knob.name]):
                raise WorkbenchError(f"{knob.name} cannot be used with this job. {reason}")
        self.checklist.check_combination(config, facts)

    def available(self) -> frozenset[str]:
        """Return the names of the knobs that this job can use."""
        return frozenset(knob.name for knob in self.checklist if not self.unavailable(knob))

    def obstacles(self) -> dict[str, str]:
        """Say why it cannot use each of the others."""
        return {knob.name: why for knob in self.checklist if (why := self.unavailable(knob))}

    def overview(self, knobs: Config) -> Overview:
        facts, config = self.facts, self.config(knobs)
        title, details = self.describe()
        cores = "1 CPU core" if self.hardware.cores == 1 else f"{self.hardware.cores} CPU cores"
        used = {n: v for n, v in effective_config(config, self.hardware).items() if v != config[n]}
        states = tuple(
            KnobState(
                knob, config[knob.name], self.unavailable(knob), knob.caution(facts),
                used.get(knob.name), self.by_hand(knob), self._blocked(knob, config, facts),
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
        )  # fmt: skip

    def _blocked(self, knob: Knob, config: Config, facts: JobFacts) -> str | None:
        options = knob.values.options if isinstance(knob.values, OneOf) else ()
        reason = None
        for value in (False, "auto") if isinstance(knob.values, Count) else options:
            if not same(value, config[knob.name]):
                try:
                    self.checklist.check_combination({**config, knob.name: value}, facts)
                    return None
                except WorkbenchError as error:
                    reason = reason or str(error)
        return reason

    def refusals(self) -> dict[str, str]:
        """Say why each call that this kind of job lacks is refused."""
        return {"patch": NO_FILES, "apply": NO_FILES}

    def code(self, start: Config, knobs: Config, context: JobContext) -> CodeView:
        first, script = (self.plan(each, context).script for each in (start, knobs))
        return CodeView(script.text, script.diff_from(first))

    def patch(self, knobs: Config, context: JobContext) -> str:
        raise WorkbenchError(NO_FILES)

    def apply(self, knobs: Config, context: JobContext) -> Sequence[str]:
        raise WorkbenchError(NO_FILES)

    def cannot_race(self) -> str | None:
        return "This kind of job cannot be raced."

    def accuracy_guesses(self) -> list[str]:
        return []

    def trained_model(self, knobs: Config, context: JobContext) -> TrainedModel:
        raise WorkbenchError(NO_MODEL)

    def with_other(self, model: Any = None, dataset: Any = None) -> Job:
        raise WorkbenchError("This job has no model= or dataset= to replace.")

    def name_of(self, part: str) -> str:
        return self.describe()[0]
