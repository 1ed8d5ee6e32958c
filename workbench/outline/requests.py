"""What a job may ask of a worker about the user's code. Needs only the standard library."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from workbench.outline.facts import ModelFacts, PipelineFacts
from workbench.outline.script import Script

Answer = TypeVar("Answer")


class Request(Generic[Answer]):
    """A frozen data class that is sent to a worker, which replies with an `Answer`."""


@dataclass(frozen=True)
class InspectPipeline(Request[PipelineFacts]):
    script: Script
    count_classes: bool


@dataclass(frozen=True)
class InspectModel(Request[ModelFacts]):
    script: Script
    own_pipeline: bool
    loss_given: bool
    num_classes: int | None
