"""What the kernel may ask of a worker, each with the type of its answer.

Needs only the standard library. Requests about the user's code are in `outline.requests`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.outline.requests import Original, Request
from workbench.outline.script import Script
from workbench.runtime.guard_settings import GuardSettings
from workbench.runtime.protocol import Block, PeakMemory, Started

if TYPE_CHECKING:
    import numpy as np


@dataclass(frozen=True)
class Configure(Request[None]):
    """Take on the kernel's surroundings as they are now. It is always the first request."""

    folder: str
    cwd: str | None
    path: Sequence[str]
    environment: Mapping[str, str | None]  # None unsets a variable
    cores: Sequence[int]
    lent: Mapping[str, str]  # to another Python: the __init__.py of packages, by name
    guard: GuardSettings


@dataclass(frozen=True)
class Serve(Request[None]):
    """Be a server in the script's cluster. There is no answer, since that never ends."""

    script: Script


# Timing


@dataclass(frozen=True)
class Start(Request[Started]):
    """Begin training the script from its initial weights, and take the first step."""

    script: Script


@dataclass(frozen=True)
class Rest(Request[None]):
    """Leave the training loop, so that the pipeline's threads end."""


@dataclass(frozen=True)
class TimeBlock(Request[Block]):
    """Train for about this long, in whole steps."""

    seconds: float


@dataclass(frozen=True)
class TimeEpoch(Request[Block]):
    """Run an epoch of a user's script. Its steps are cut after `seconds`, unless nearly done."""

    seconds: float
    finish_within: float


@dataclass(frozen=True)
class TimeStarvedBlock(Request[Block]):
    """Time a block from empty buffers. `gap` is the usual time between batches."""

    seconds: float
    gap: float


@dataclass(frozen=True)
class TimePipeline(Request[Block]):
    """Take batches without training on them. `drain` first empties the buffers."""

    seconds: float
    drain: bool = False


@dataclass(frozen=True)
class WorksAhead(Request[bool]):
    """Find out whether the pipeline works on while nobody is asking for a batch."""

    gap: float


@dataclass(frozen=True)
class TimeSynthetic(Request[list[Block]]):
    """Train on one batch over and over, so that input costs nothing."""

    count: int
    seconds: float


@dataclass(frozen=True)
class RecordTrace(Request[Path]):
    """Profile some steps, and answer with the .xplane.pb file."""

    logdir: str
    steps: int


@dataclass(frozen=True)
class ReadPeakMemory(Request[PeakMemory]):
    """Give the peak memory since the last `Start`."""


# Learning


@dataclass(frozen=True)
class TryRates(Request[list[float]]):
    """Give the loss after a step at each learning rate, up to divergence."""

    script: Script
    rates: Sequence[float]


@dataclass(frozen=True)
class FollowLoss(Request[list[float]]):
    """Give the loss at each step. `nudge` moves each initial weight by about that share."""

    script: Script
    count: int
    nudge: float


@dataclass(frozen=True)
class Fingerprint(Request[tuple[str, list[tuple[int, ...]]]]):
    """Give a digest of the first batches, and the shapes of the weights that are trained."""

    script: Script


@dataclass(frozen=True)
class EnterRace(Request[None]):
    """Compile, then go back to the start with this seed's weights and an empty cache."""

    script: Script
    seed: int
    dataset_arguments: Mapping[str, Any]
    metric: str | None = None


@dataclass(frozen=True)
class RaceOn(Request[Block]):
    """Train on this many examples, or for this long if that is less."""

    examples: float
    seconds: float


@dataclass(frozen=True)
class Validate(Request[tuple[str, float]]):
    """Give the name of a race's metric, and its value so far."""


# Inference


@dataclass(frozen=True)
class SaveOriginal(Request[Original]):
    """Train for `seconds`, then save the model and examples to calibrate and judge it by."""

    script: Script
    folder: Path
    seconds: float


@dataclass(frozen=True)
class MakeVariant(Request[float | None]):
    """Write the file, fine-tuning for `seconds` where needed. Answers with its share of zeros."""

    script: Script
    original: Original
    options: Mapping[str, Any]
    file: Path
    seconds: float


@dataclass(frozen=True)
class LoadVariant(Request[None]):
    """Run the lines in `source`. `custom` builds a model with the user's layers."""

    source: Path
    custom: Script | None
    threads: int


@dataclass(frozen=True)
class PredictAll(Request[tuple["np.ndarray", list[str]]]):
    """Give the outputs for every example, and the providers that ONNX Runtime used."""

    batch_size: int


@dataclass(frozen=True)
class TimePredictions(Request[Block]):
    batch_size: int
    seconds: float
