"""One reading of a GPU's counters, in SI units. Needs neither TensorFlow nor matplotlib."""

import itertools
from statistics import median

import pynvml

from workbench.diagnostics.nvml import Device, ask, ask_first
from workbench.diagnostics.samples import GpuSample

# NVML's bits, less those that cost no speed, such as being idle.
_THROTTLE_REASONS = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x10: "sync boost",
    0x20: "temperature",
    0x40: "temperature",
    0x80: "power brake",
}
_THROTTLE_CALLS = (
    "nvmlDeviceGetCurrentClocksEventReasons",
    "nvmlDeviceGetCurrentClocksThrottleReasons",
)
_TEMPERATURE_CALLS = ("nvmlDeviceGetTemperatureV", "nvmlDeviceGetTemperature")
LONGEST_WINDOW_SECONDS = 1.0  # by NVML's manual


def utilization_window(device: Device) -> float:
    """The seconds that one reading of utilisation covers, which is also how often it changes."""
    kind = pynvml.NVML_GPU_UTILIZATION_SAMPLES
    _, history = ask(pynvml.nvmlDeviceGetSamples, device.handle, kind, 0) or (None, [])
    microseconds = sorted({sample.timeStamp for sample in history})
    gaps = [(later - earlier) / 1e6 for earlier, later in itertools.pairwise(microseconds)]
    return min(median(gaps), LONGEST_WINDOW_SECONDS) if gaps else LONGEST_WINDOW_SECONDS


def read_gpu(device: Device, seconds: float, with_pcie: bool) -> GpuSample:
    """Read a GPU's NVML counters. PCIe is optional, because each direction blocks for 20 ms."""
    rates = ask(pynvml.nvmlDeviceGetUtilizationRates, device.handle)
    memory = ask(pynvml.nvmlDeviceGetMemoryInfo, device.handle)
    milliwatts = ask(pynvml.nvmlDeviceGetPowerUsage, device.board)
    throttle_bits = ask_first(_THROTTLE_CALLS, device.board)
    return GpuSample(
        seconds=seconds,
        utilization=rates.gpu / 100 if rates else None,
        memory=memory.used if memory else None,
        power=None if milliwatts is None else milliwatts / 1000,
        temperature=ask_first(_TEMPERATURE_CALLS, device.board, pynvml.NVML_TEMPERATURE_GPU),
        pcie_to_gpu=_pcie(device, pynvml.NVML_PCIE_UTIL_RX_BYTES) if with_pcie else None,
        pcie_from_gpu=_pcie(device, pynvml.NVML_PCIE_UTIL_TX_BYTES) if with_pcie else None,
        throttle_reasons=throttle_reasons(throttle_bits or 0),
    )


def throttle_reasons(bits: int) -> tuple[str, ...]:
    return tuple(sorted({reason for bit, reason in _THROTTLE_REASONS.items() if bits & bit}))


def _pcie(device: Device, direction: int) -> float | None:
    kilobytes = ask(pynvml.nvmlDeviceGetPcieThroughput, device.board, direction)
    return None if kilobytes is None else kilobytes * 1024
