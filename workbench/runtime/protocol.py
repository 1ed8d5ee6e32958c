"""What passes between the kernel and a worker, pickled over a private socket pair."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench.common.stamps import FileStamps
from workbench.errors import Failure as Failure
from workbench.errors import FailureKind as FailureKind
from workbench.outline.requests import Request


@dataclass(frozen=True)
class EpochParts:
    """Where the time of one epoch went."""

    parts: Mapping[str, float]  # seconds, by the names in `outline.parts`
    whole: bool  # or else projected
    stalls: tuple[bool, ...] = ()  # whether freeing each iterator blocked, which is not timed
    rebuilds: bool = True  # whether the training data gets a new iterator in each epoch


@dataclass(frozen=True)
class FirstEpoch:
    """How a script's loop began. Lengths are None where the loop does not tell them."""

    set_up: float  # seconds, from the start of Python
    seconds: float
    excess: float  # of its slow steps over typical ones
    fills_cache: bool
    epochs: int | None
    steps: int | None
    whole: bool = False  # or else `seconds` is projected


@dataclass(frozen=True)
class Block:
    """The timing of a stretch of whole steps."""

    examples: int
    steps: int
    seconds: float
    cpu_seconds: float
    input_seconds: float | None  # None where the fetch cannot be timed
    loss: float | None
    ended: float = 0.0  # on time.monotonic, which all processes share
    disk_bytes: int = 0  # read
    gradient_waits: tuple[float, ...] = ()  # each replica's seconds, waiting for the sums
    latencies: tuple[float, ...] = ()  # of each call, where a step is a prediction
    epoch: EpochParts | None = None  # where the block stands for a whole epoch
    start_seconds: float = 0.0  # of `seconds`: its share of the wait with which each epoch begins
    recompiling_seconds: float = 0.0  # of `seconds`: steps that XLA compiled for a new shape
    left_out_seconds: float = 0.0  # not in `seconds`: steps whose cost is counted elsewhere
    compile_seconds: float = 0.0  # of those left out: compiling for a short last batch

    @property
    def rate(self) -> float:
        """Examples a second."""
        return self.examples / self.seconds


@dataclass(frozen=True)
class Warmup:
    """Seconds spent before timing, whenever the worker did that work."""

    build_seconds: float = 0.0
    compile_seconds: float = 0.0
    cache_fill_seconds: float = 0.0
    settle_seconds: float = 0.0


class GpuInUse(NamedTuple):
    name: str
    entry: str  # as CUDA_VISIBLE_DEVICES would give it


@dataclass(frozen=True)
class Started:
    """What a worker reports once its job has taken its first steps."""

    warmup: Warmup
    on_gpu: bool
    model: dict[str, Any]
    unaligned_layers: list[str]
    notes: list[str] = field(default_factory=list)
    trainable_weights: int = 0
    versions: dict[str, str] = field(default_factory=dict)
    first_epoch: FirstEpoch | None = None
    gpus: tuple[GpuInUse, ...] | None = None  # None where this process cannot tell
    epoch_start: float = 0.0  # seconds for which each epoch waits for its first batch, if many
    counts_steps: bool = False  # in place of examples, since the loop's batches cannot be seen


class PeakMemory(NamedTuple):
    """The most bytes that a worker has used, on the host and on its fullest GPU."""

    host: int
    gpu: int | None


@dataclass(frozen=True)
class Message:
    request: Request[Any]
    then_suspend: bool = False
    step_seconds: float | None = None  # set where workers must take equally many steps


@dataclass(frozen=True)
class Reply:
    value: Any = None
    error: Exception | None = None  # a Failure, or a WorkbenchError if the input was refused
    user_files: FileStamps = field(default_factory=dict)


class Stopped(Exception):
    """The user asked to stop."""


def blames_memory(output: str) -> bool:
    """Whether Python, C++, TensorFlow or CUDA says there that an allocation failed."""
    signs = ("MemoryError", "bad_alloc", "OOM when allocating", "OUT_OF_MEMORY", "ALLOC_FAILED")
    on_a_full_gpu = (
        "Status: out of memory",  # no room for a CUDA context
        "Dst tensor is not initialized",  # for a copy
        "No algorithm worked",  # for cuDNN's scratch space
        "Autotuning failed",  # for XLA's
        "failed to create cublas handle",
    )
    return any(sign in output for sign in signs + on_a_full_gpu)
