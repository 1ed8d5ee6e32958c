"""What was measured of a job while no profiler slowed it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench.outline.outline import Outline


def _never(knob: str, value: Any) -> bool:
    return False


@dataclass(frozen=True)
class Evidence:
    """A job's measurements. Rates are examples/s, shares are 0 to 1, None is not measured."""

    examples_per_second: float | None = None
    examples_per_second_low: float | None = None  # the low end of its interval
    input_wait: float | None = None
    step_seconds: float | None = None  # of one call, which may run several batches
    cpu_utilization: float | None = None  # of the usable cores
    cores: int | None = None
    ceiling: float | None = None  # the same job on synthetic data
    ceiling_high: float | None = None  # the high end of its interval
    pipeline_rate: float | None = None  # the pipeline alone
    pipeline_stalled: float | None = None  # share of that run in which no thread was runnable
    pipeline_cores: float | None = None  # cores busy in that run
    config: Mapping[str, Any] = field(default_factory=dict)
    available: frozenset[str] | None = None  # the knobs that this job can use; None for all
    has_gpu: bool = False
    unit: str = "examples"
    # The figures above are of the training steps alone. These place them in the epoch.
    epoch_parts: Mapping[str, float] = field(default_factory=dict)  # seconds
    steps: int | None = None  # batches in an epoch
    recompiling: float = 0.0  # the share of the steps' time that XLA spent on new shapes
    _outline: Outline | None = field(default=None, compare=False, repr=False)
    _obstacles: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    _layer_places: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    _ruled_out: Callable[[str, Any], bool] = field(default=_never, compare=False, repr=False)
