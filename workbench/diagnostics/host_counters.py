"""The host's counters as rates between one reading and the next."""

import contextlib
from collections.abc import Callable
from typing import Any

import psutil

from workbench.common.machine import usable_cores
from workbench.diagnostics.samples import HostSample


class HostCounters:
    """CPU, memory and disk of one process, or of the whole machine where `pid` is None."""

    def __init__(self, pid: int | None) -> None:
        self._whole_machine = pid is None
        self._process = _attempt(lambda: psutil.Process(pid))
        self._machine_cores = psutil.cpu_count() or 1
        self._cores = self._machine_cores if pid is None else usable_cores()
        self._seconds, self._totals = 0.0, self._read_totals()

    def read(self, seconds: float) -> HostSample:
        totals, before, elapsed = self._read_totals(), self._totals, seconds - self._seconds
        self._seconds, self._totals = seconds, totals

        def rate(counter: str, cores: int = 1) -> float | None:
            if counter not in totals or counter not in before:
                return None
            return max(0.0, totals[counter] - before[counter]) / elapsed / cores

        return HostSample(
            seconds=seconds,
            user=rate("user", self._cores),
            system=rate("system", self._cores),
            io_wait=rate("iowait", self._machine_cores),
            memory=totals.get("memory"),
            disk_read=rate("read_bytes"),
            disk_write=rate("write_bytes"),
            network_in=rate("bytes_recv"),
            network_out=rate("bytes_sent"),
        )

    def _read_totals(self) -> dict[str, float]:
        machine = _attempt(psutil.cpu_times)
        if self._whole_machine:
            cpu, disk = machine, _attempt(psutil.disk_io_counters)
            memory = _attempt(lambda: psutil.virtual_memory().used)
        else:
            cpu = _attempt(lambda: self._process.cpu_times())
            disk = _attempt(lambda: self._process.io_counters())
            memory = _attempt(lambda: self._process.memory_info().rss)
        network = _attempt(psutil.net_io_counters)
        sources = {
            "user": cpu, "system": cpu, "iowait": machine,
            "read_bytes": disk, "write_bytes": disk, "bytes_recv": network, "bytes_sent": network,
        }  # fmt: skip
        totals = {name: getattr(source, name, None) for name, source in sources.items()}
        totals["memory"] = memory
        return {name: value for name, value in totals.items() if value is not None}


def _attempt(read: Callable[[], Any]) -> Any:
    """Return `read()`, or None if the process has ended or the system lacks the counter."""
    with contextlib.suppress(psutil.Error, OSError, AttributeError, NotImplementedError):
        return read()
    return None
