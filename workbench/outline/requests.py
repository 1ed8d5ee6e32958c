"""What a job may ask of a worker about the user's code. Needs only the standard library."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from workbench.outline.job import ModelFacts, PipelineFacts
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


@dataclass(frozen=True)
class Original:
    """What a worker found as it saved the model that all variants start from."""

    shape: tuple[int, ...]  # of one example
    dtype: str
    has_custom_layers: bool
    trained_steps: int
    validated: bool  # or else the examples are training ones
