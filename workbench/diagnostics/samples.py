"""Counters over time. A value that was not measured is None, never 0."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any

UNUSED_BELOW = 0.05


@dataclass(frozen=True)
class GpuSample:
    seconds: float  # since sampling began
    utilization: float | None = None  # share of NVML's last window in which any kernel ran
    memory: float | None = None  # bytes in use, by every process
    power: float | None = None  # watts
    temperature: float | None = None  # degrees Celsius
    pcie_to_gpu: float | None = None  # bytes per second
    pcie_from_gpu: float | None = None
    throttle_reasons: tuple[str, ...] = ()


@dataclass(frozen=True)
class HostSample:
    """The host's counters over the interval that ends at `seconds`."""

    seconds: float
    user: float | None  # shares of the usable cores
    system: float | None
    io_wait: float | None  # share of the whole machine's CPU time
    memory: float | None  # resident bytes
    disk_read: float | None  # bytes per second
    disk_write: float | None
    network_in: float | None  # bytes per second, for the whole machine
    network_out: float | None


@dataclass(frozen=True)
class GpuSeries:
    name: str
    samples: tuple[GpuSample, ...]

    @property
    def utilizations(self) -> list[float]:
        return measured(self.samples, "utilization")

    @property
    def is_unused(self) -> bool:
        """Whether no job used the GPU, allowing for blips from the driver and a display."""
        return max(self.utilizations, default=0) < UNUSED_BELOW

    @property
    def throttle_reasons(self) -> list[str]:
        return sorted({reason for sample in self.samples for reason in sample.throttle_reasons})

    def summary(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "samples": len(self.samples),
            "mean_utilization": mean_of(self.samples, "utilization"),
            "median_busy_utilization": _median_busy(self.utilizations),
            "idle_share": _idle_share(self.utilizations),
            "peak_memory": max(measured(self.samples, "memory"), default=None),
            "mean_power": mean_of(self.samples, "power"),
            "peak_temperature": max(measured(self.samples, "temperature"), default=None),
            "throttle_reasons": self.throttle_reasons,
        }


@dataclass(frozen=True)
class Samples:
    host: tuple[HostSample, ...] = ()
    gpus: tuple[GpuSeries, ...] = ()

    @property
    def nvml_utilization(self) -> float | None:
        """The mean utilisation over time, and over the GPUs that did anything."""
        return fmean(values) if (values := self._utilizations()) else None

    @property
    def median_busy_utilization(self) -> float | None:
        """The median of the readings above zero, which leaves out set-up and pauses."""
        return _median_busy(self._utilizations())

    @property
    def idle_share(self) -> float | None:
        return _idle_share(self._utilizations())

    @property
    def cpu_utilization(self) -> float | None:
        user, system = mean_of(self.host, "user"), mean_of(self.host, "system")
        return None if user is None or system is None else min(1.0, user + system)

    def summary(self) -> dict[str, Any]:
        rates = (
            "user",
            "system",
            "io_wait",
            "disk_read",
            "disk_write",
            "network_in",
            "network_out",
        )
        host = {name: mean_of(self.host, name) for name in rates}
        host["peak_memory"] = max(measured(self.host, "memory"), default=None)
        return {"host": host if self.host else None, "gpus": [gpu.summary() for gpu in self.gpus]}

    def _utilizations(self) -> list[float]:
        used = [gpu for gpu in self.gpus if not gpu.is_unused] or self.gpus
        return [value for gpu in used for value in gpu.utilizations]


def measured(samples: Iterable[GpuSample | HostSample], counter: str) -> list[float]:
    return [value for sample in samples if (value := getattr(sample, counter)) is not None]


def mean_of(samples: Iterable[GpuSample | HostSample], counter: str) -> float | None:
    return fmean(values) if (values := measured(samples, counter)) else None


def _median_busy(utilizations: list[float]) -> float | None:
    return median([value for value in utilizations if value] or [0.0]) if utilizations else None


def _idle_share(utilizations: list[float]) -> float | None:
    return utilizations.count(0) / len(utilizations) if utilizations else None
