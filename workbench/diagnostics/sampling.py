"""Sample GPU and host counters in the background while a job runs."""

import contextlib
import dataclasses
import itertools
import threading
import time
from collections.abc import Sequence

from workbench.diagnostics.gpu_counters import read_gpu, utilization_window
from workbench.diagnostics.gpus import describe_gpu
from workbench.diagnostics.host_counters import HostCounters
from workbench.diagnostics.nvml import open_devices
from workbench.diagnostics.samples import GpuSample, GpuSeries, HostSample, Samples

INTERVAL_SECONDS = 0.1  # CPU time is counted in ticks of 10 ms, so less would be mostly rounding
SLOWING = 300  # the interval grows to this fraction of the time so far, which keeps long runs small
# NVML reports its last whole window, which can have begun two windows ago, before the job did.
STALE_WINDOWS = 2


class Sampler:
    """Samples for as long as the `with` block lasts: one process, or the machine if None."""

    def __init__(self, pid: int | None, gpus: Sequence[str] | None = None) -> None:
        """Sample `gpus`, entries of CUDA_VISIBLE_DEVICES, or else all that this process sees."""
        self._pid, self._chosen = pid, None if gpus is None else ",".join(gpus)
        self._host: list[HostSample] = []
        self._gpus: list[tuple[str, list[GpuSample]]] = []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._sample, name="sampler", daemon=True)
        self._nvml = contextlib.ExitStack()

    def __enter__(self) -> "Sampler":
        self._devices = self._nvml.enter_context(open_devices(chosen=self._chosen))
        self._gpus = [
            (f"GPU {index} ({describe_gpu(device).name})", [])
            for index, device in enumerate(self._devices)
        ]
        self._windows = [utilization_window(device) for device in self._devices]
        self._counters = HostCounters(self._pid)
        self._began = time.perf_counter()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()
        self._nvml.close()

    @property
    def settling_seconds(self) -> float:
        """The time until every GPU's utilisation reading covers only the sampled period."""
        return STALE_WINDOWS * max(self._windows, default=0.0)

    def samples(self) -> Samples:
        gpus = (GpuSeries(name, tuple(samples)) for name, samples in self._gpus)
        return Samples(tuple(self._host), tuple(gpus))

    def _sample(self) -> None:
        seconds = 0.0
        for turn in itertools.count():
            if self._stop.wait(max(INTERVAL_SECONDS, seconds / SLOWING)):
                return
            seconds = time.perf_counter() - self._began
            self._host.append(self._counters.read(seconds))
            for index, device in enumerate(self._devices):
                # The GPUs take turns at the slow PCIe reading.
                with_pcie = index == turn % len(self._devices)
                sample = read_gpu(device, seconds, with_pcie)
                if seconds < STALE_WINDOWS * self._windows[index]:
                    sample = dataclasses.replace(sample, utilization=None)
                self._gpus[index][1].append(sample)
