"""Notices when the machine was no fit place to measure."""

import time
from collections.abc import Sequence

import psutil

from workbench.common import machine
from workbench.knobs.knob import Config
from workbench.measure.monitor import Monitor
from workbench.measure.results import timings
from workbench.measure.statistics import drift
from workbench.runtime.protocol import Block

MUCH_LOAD = 0.12  # of the allowed CPUs
MUCH_THROTTLING = 0.05
SHORTEST_SECONDS = 0.5  # the system counts CPU time in ticks
FREE_CORES, IDLE_SECONDS, IDLE_LOOKS = 0.5, 3, 3


class Conditions:
    """Watches the machine from its creation on, and warns of what could distort a timing."""

    def __init__(self, pids: Sequence[int]) -> None:
        self._cpus, self._pids = machine.allowed_cpus(), pids
        self._began = time.monotonic()
        self._busy, self._own = self._busy_seconds(), self._own_seconds()
        self._throttled = machine.throttled_seconds()

    def warnings(self) -> list[str]:
        seconds = time.monotonic() - self._began
        if seconds < SHORTEST_SECONDS:
            return []
        found = []
        own = self._own_seconds() - self._own
        others = (self._busy_seconds() - self._busy - own) / seconds / len(self._cpus)
        if others > MUCH_LOAD:
            found.append(
                f"Other load took {others:.0%} of the CPU. The speed-up is still a fair "
                "comparison, but throughput reads low, and a gain that needs a free core looks "
                "smaller than it is."
            )
        if (machine.throttled_seconds() - self._throttled) / seconds > MUCH_THROTTLING:
            found.append(
                "The container throttled the job at its CPU quota. "
                "More threads will not help here, though they may elsewhere."
            )
        return found

    def busy_cores(self) -> float:
        return (self._busy_seconds() - self._busy) / (time.monotonic() - self._began)

    def _busy_seconds(self) -> float:
        every = psutil.cpu_times(percpu=True)
        kinds = ("user", "nice", "system", "irq", "softirq", "steal")
        allowed = [every[cpu] for cpu in self._cpus if cpu < len(every)]
        return sum(getattr(times, kind, 0.0) for times in allowed for kind in kinds)

    def _own_seconds(self) -> float:
        total = time.process_time()
        for pid in self._pids:
            try:
                total += sum(psutil.Process(pid).cpu_times()[:4])
            except psutil.Error:
                continue
        return total


def machine_is_free(monitor: Monitor) -> bool:
    """Wait a few seconds, and return whether the user and the cores stayed idle."""
    for _ in range(IDLE_LOOKS):
        conditions = Conditions(())
        if monitor.wait_for_stop(IDLE_SECONDS):
            return False
        if conditions.busy_cores() < FREE_CORES:
            return True
    return False


def drift_warnings(blocks: Sequence[Block]) -> list[str]:
    change = drift(timings(blocks))
    if change is None:
        return []
    return [
        f"Throughput was still drifting: {abs(change - 1):.0%} "
        f"{'higher' if change > 1 else 'lower'} in the second half than in the first."
    ]


def storage_warnings(config: Config, blocks: Sequence[Block]) -> list[str]:
    if config.get("cold_storage") and not config["cache"] and not any(b.disk_bytes for b in blocks):
        return [
            "The storage was not cold: no disk reads were counted. The data may be in memory, as "
            "on tmpfs, or on a file system that counts none."
        ]
    return []
