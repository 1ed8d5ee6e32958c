"""A scaling study's result, and the projection that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from workbench.common.drawing import Result
from workbench.errors import format_bytes
from workbench.measure import sentences

PROJECTED_DEVICES = (8, 16, 32, 64, 128, 256)
SHARED = "The replicas shared their cores or GPUs, so this shows overhead, not speed-up."


@dataclass(frozen=True)
class ScalingPoint:
    """The figures for one number of replicas. `efficiency` is the speed-up per replica."""

    mode: str  # "strong" keeps the global batch, and "weak" each replica's
    replicas: int
    batch_size: int | None = None
    examples_per_second: float | None = None
    low: float | None = None
    high: float | None = None
    efficiency: float | None = None
    communication: float | None = None  # the share of a step that summing the gradients adds
    slowest: int | None = None  # the replica that the others wait for
    slowest_lag: float | None = None  # the share of a step by which it trails the quickest
    error: str | None = None

    def __str__(self) -> str:
        head = f"{self.mode.capitalize()}, {self.replicas} replicas"
        if self.examples_per_second is None:
            return f"A run failed. {self.error}" if not self.replicas else f"{head}: {self.error}"
        text = f"{head}: {sentences.rate(self.examples_per_second)}/s"
        if self.low and self.high:
            text += f" ({sentences.rate(self.low)} to {sentences.rate(self.high)})"
        if self.efficiency is not None:
            text += f", {self.efficiency:.0%} efficient"
        if self.communication is not None:
            text += f"; {self.communication:.0%} of a step is communication"
        if self.slowest_lag and self.slowest_lag >= 0.01:
            text += f", and replica {self.slowest} is the slowest, by {self.slowest_lag:.0%}"
        return f"{text}."


@dataclass(frozen=True)
class Projected:
    """The estimated speed on more devices, which was never measured."""

    devices: int
    examples_per_second: float
    efficiency: float


@dataclass(frozen=True, repr=False)
class Scaling(Result):
    distribute: str
    points: tuple[ScalingPoint, ...] = ()
    shared: bool = False  # whether replicas competed for the same hardware
    gradient_bytes: int | None = None
    compute_seconds: float | None = None  # of one replica's step
    gigabits: float | None = None
    projection: tuple[Projected, ...] = ()
    unit: str = "images"
    notes: tuple[str, ...] = ()

    @property
    def measured(self) -> list[ScalingPoint]:
        return [point for point in self.points if point.examples_per_second]

    def __str__(self) -> str:
        lines = [self._headline(), *[SHARED] * self.shared]
        lines += [str(point) for point in self.points if point.replicas != 1 or point.error]
        if self.projection:
            first, last = self.projection[0], self.projection[-1]
            lines.append(
                f"Estimate, not measured: if sending {format_bytes(self.gradient_bytes or 0)} of "
                f"gradients at {self.gigabits:g} Gbit/s were the only cost, {first.efficiency:.0%} "
                f"efficient on {first.devices} devices and {last.efficiency:.0%} on {last.devices}."
            )
        return "\n".join([*lines, *self.notes])

    def _headline(self) -> str:
        judged = [point for point in self.points if point.efficiency and point.replicas > 1]
        if not judged:
            return f"{self.distribute}: there is no comparison with one replica."
        best = max(judged, key=lambda point: (point.replicas, point.mode))
        speedup = sentences.factor(best.replicas * (best.efficiency or 0))
        return (
            f"{self.distribute}: {best.replicas} replicas make {speedup}x the {self.unit}/s of "
            f"one, in {best.mode} scaling."
        )


def from_waits(waits: Sequence[float]) -> dict[str, Any]:
    """Return a point's fields, from the share of time that each replica waited for the sums.

    The slowest replica waits least.
    """
    if len(waits) < 2:
        return {}
    least = min(waits)
    return {
        "communication": least,
        "slowest": waits.index(least),
        "slowest_lag": max(waits) - least,
    }


def bytes_sent(gradient_bytes: int, devices: int) -> float:
    """Return the bytes that each device sends in one step of a ring all-reduce."""
    return 2 * (devices - 1) / devices * gradient_bytes


def project(
    batch_size: int, compute_seconds: float, gradient_bytes: int, gigabits: float
) -> tuple[Projected, ...]:
    """Estimate weak scaling on a ring, with no latency, no stragglers and no overlap."""
    estimates = []
    for devices in PROJECTED_DEVICES:
        step = compute_seconds + 8 * bytes_sent(gradient_bytes, devices) / (gigabits * 1e9)
        estimates.append(Projected(devices, devices * batch_size / step, compute_seconds / step))
    return tuple(estimates)
