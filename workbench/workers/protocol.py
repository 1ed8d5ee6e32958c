"""What a worker sends back. Requests and replies are pickled over a private socket pair."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Block:
    """A stretch of whole steps."""

    examples: int
    steps: int
    seconds: float
    cpu_seconds: float
    input_seconds: float | None  # None where the fetch is inside the graph
    loss: float | None
    ended: float = 0.0  # on time.monotonic, which all processes share
    disk_bytes: int = 0  # read
    gradient_waits: tuple[float, ...] = ()  # each replica's seconds, waiting for the sums
    latencies: tuple[float, ...] = ()  # of each call, where a step is a prediction


@dataclass(frozen=True)
class Warmup:
    """Seconds spent before timing, whenever the worker did that work."""

    build_seconds: float = 0.0
    compile_seconds: float = 0.0
    cache_fill_seconds: float = 0.0
    settle_seconds: float = 0.0


@dataclass(frozen=True)
class Started:
    warmup: Warmup
    on_gpu: bool
    model: dict[str, Any]
    unaligned_layers: list[str]
    notes: list[str] = field(default_factory=list)
    trainable_weights: int = 0


@dataclass(frozen=True)
class Reply:
    value: Any = None
    error: str | None = None
    kind: str = "crash"  # of the error: also "memory" or "refusal"
    user_files: dict[str, tuple[int, int]] = field(default_factory=dict)


class Failure(Exception):
    """The job failed. The message is its cause."""


class OutOfMemory(Failure):
    pass


class Stopped(Exception):
    """The user asked to stop."""
