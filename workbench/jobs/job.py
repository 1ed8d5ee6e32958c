"""What every kind of job offers. Nothing above this package asks which kind it has."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from workbench.common.stamps import FileStamps
from workbench.jobs.overview import CodeView, Overview
from workbench.jobs.plan import Plan
from workbench.knobs.checklist import Checklist
from workbench.knobs.knob import Config
from workbench.outline.code import Site
from workbench.outline.hardware import Hardware
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.requests import Answer, Request


@dataclass(frozen=True)
class TrainedModel:
    """What an inference study starts from."""

    plan: Plan
    pretrained: bool  # or else it is trained briefly first
    pixels: str | None  # the range that it takes, where that is known
    held_out: bool = False  # the data has no validation split, so the workbench chose one


class JobContext(Protocol):
    """What a job may ask of the layers above it."""

    hardware: Hardware
    time_limit: float

    @property
    def memory_limit(self) -> int | None: ...

    def preparing(self, message: str, share: float | None) -> None:
        """Report progress. Raises if the user has asked to stop."""

    def notify(self, notes: Sequence[str]) -> None:
        """Tell the user."""

    def start_afresh(self, script: str) -> None:
        """End every worker, and forget what they held back. `script` identifies the new code."""

    def inspect(self, request: Request[Answer]) -> tuple[Answer, FileStamps]:
        """A throwaway worker's answer, and the user's files that it loaded."""

    def inspect_all(
        self, requests: Sequence[Request[Answer]], failed: Callable[[Answer], object]
    ) -> list[Answer]:
        """Each from a worker of its own. One that has `failed` beside others is run again alone."""


class Job(Protocol):
    """`knobs` are the values that the user has set, on top of the job's start.

    Calls without a context never wait, and answer from what is known by then. Those with one
    need a `refresh` first.
    """

    folder: Path  # for scratch files, which last as long as the workbench

    @property
    def checklist(self) -> Checklist: ...

    @property
    def facts(self) -> JobFacts: ...

    @property
    def seed(self) -> int: ...

    @property
    def inspected(self) -> bool:
        """Whether the data and the code have been looked at."""

    @property
    def start_is_known(self) -> bool:
        """Whether `config` is right already, without a `refresh`."""

    def refresh(self, context: JobContext) -> None:
        """Look at the data and the user's code, if that is not done yet or they have changed."""

    def current_checklist(self) -> Checklist:
        """With the parameters that the user's functions have now, ahead of a `refresh`."""

    def accept(self, knobs: Config) -> dict[str, Any]:
        """The values as they are stored. Refuses unknown names and values."""

    def as_written(self) -> dict[str, Any]:
        """The value of every knob at which nothing is added to the user's own code."""

    def usable_preset(self, name: str) -> dict[str, Any]:
        """A preset's values, but for the knobs that this job cannot use."""

    def config(self, knobs: Config) -> dict[str, Any]:
        """The value of every knob."""

    def check(self, knobs: Config) -> None:
        """Refuse knobs that this job cannot use, or that exclude one another."""

    def outline(self, knobs: Config) -> Outline: ...

    def overview(self, knobs: Config) -> Overview: ...

    def plan(self, knobs: Config, context: JobContext) -> Plan:
        """The text that workers run, and what a measurement needs to know of it."""

    def objection(self, knobs: Config, context: JobContext) -> str | None:
        """How these knobs change the meaning of the user's code, found by running it."""

    def objection_seconds(self, start_seconds: float, epoch_seconds: float) -> float:
        """Estimate how long `objection` takes, from the time of a start and of an epoch."""

    def keras_defaults(self, knobs: Config) -> Config | None:
        """Return the knobs with speed left to Keras. None if the job's start is its baseline."""

    def spare_knobs(self, knobs: Config, advised: Collection[str] | None) -> Config | None:
        """Return the knobs to warm a second worker with, or None if that would not help.

        `advised` names the knobs that the last diagnosis suggests, and is None before there is one.
        """

    def changed_meanwhile(self) -> Sequence[Path]:
        """The user's files that are no longer as they were when they were last measured."""

    def mark_measured(self) -> None:
        """Note that there is now a result for the files as they were at the last `refresh`."""

    def place(self, site: Site) -> str:
        """Where the user finds this line."""

    def code(self, start: Config, knobs: Config, context: JobContext) -> CodeView:
        """The text for `knobs` as the user is shown it, without the checks of handing it over."""

    def export(self, knobs: Config, path: Path, context: JobContext) -> Sequence[str]:
        """Write the text, made to stand alone. Returns what the user should be told."""

    def patch(self, knobs: Config, context: JobContext) -> str:
        """A unified diff against the user's own files. Refused where there are none."""

    def apply(self, knobs: Config, context: JobContext) -> Sequence[str]:
        """Edit those files in place. Returns what the user should be told."""

    def cannot_race(self) -> str | None:
        """Why its validation accuracy cannot be followed from epoch to epoch. After a `refresh`."""

    def accuracy_guesses(self) -> list[str]:
        """The arguments without which a trained model's accuracy would mean nothing."""

    def trained_model(self, knobs: Config, context: JobContext) -> TrainedModel:
        """For an inference study. Refused where the model cannot be had alone."""

    def with_other(self, model: Any = None, dataset: Any = None) -> "Job":
        """Another version of this job, to compare it with."""

    def name_of(self, part: str) -> str:
        """What "model" or "dataset" is called in this version."""
