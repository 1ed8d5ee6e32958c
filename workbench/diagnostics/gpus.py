"""The GPUs that a job would use, and who holds their memory. Needs no TensorFlow."""

import os
import sys
from collections.abc import Collection
from dataclasses import dataclass

import psutil
import pynvml

from workbench.diagnostics.nvml import Device, ask, open_devices
from workbench.errors import format_bytes
from workbench.outline.hardware import has_tensor_cores

MUCH_MEMORY = 0.25  # of a GPU's total; a desktop or an idle CUDA context takes far less


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str
    compute_capability: tuple[int, int] | None
    memory_total: int | None  # bytes; unknown where the GPU shares the host's memory
    persistence_mode: bool | None = None
    is_mig: bool = False
    exclusive: bool = False  # its compute mode admits one process at most

    @property
    def has_tensor_cores(self) -> bool:
        return has_tensor_cores(self.name, self.compute_capability)


def visible_gpus() -> tuple[Gpu, ...]:
    """The GPUs and MIG slices that CUDA_VISIBLE_DEVICES leaves, in its order."""
    with open_devices() as devices:
        return tuple(map(describe_gpu, devices))


def installed_gpus() -> tuple[Gpu, ...]:
    """Every GPU that the driver sees, hidden from CUDA or not."""
    with open_devices(every=True) as devices:
        return tuple(map(describe_gpu, devices))


def describe_gpu(device: Device) -> Gpu:
    capability = ask(pynvml.nvmlDeviceGetCudaComputeCapability, device.board)
    memory = ask(pynvml.nvmlDeviceGetMemoryInfo, device.handle)
    persistence = ask(pynvml.nvmlDeviceGetPersistenceMode, device.board)
    mode = ask(pynvml.nvmlDeviceGetComputeMode, device.board)
    return Gpu(
        uuid=ask(pynvml.nvmlDeviceGetUUID, device.handle) or "",
        name=ask(pynvml.nvmlDeviceGetName, device.handle) or "NVIDIA GPU",
        compute_capability=(capability[0], capability[1]) if capability else None,
        memory_total=memory.total if memory else None,
        persistence_mode=None if persistence is None else bool(persistence),
        is_mig=device.is_mig,
        exclusive=mode not in (None, pynvml.NVML_COMPUTEMODE_DEFAULT),
    )


def gpu_memory_holder() -> str | None:
    """Who, other than this process's workers, holds much of the first GPU, and the fix."""
    workers = [process.pid for process in psutil.Process().children(recursive=True)]
    with open_devices() as devices:
        return _holder(devices[0], workers) if devices else None


def gpu_memory_holders(own_pids: Collection[int]) -> str | None:
    """Who, other than the workers in `own_pids`, holds much of a GPU's memory, and the fix."""
    with open_devices() as devices:
        return next(filter(None, (_holder(device, own_pids) for device in devices)), None)


def _holder(device: Device, own_pids: Collection[int]) -> str | None:
    memory = ask(pynvml.nvmlDeviceGetMemoryInfo, device.handle)
    if not memory:
        return None
    processes = ask(pynvml.nvmlDeviceGetComputeRunningProcesses, device.handle) or []
    held = {process.pid: process.usedGpuMemory or 0 for process in processes}
    ours = sum(size for pid, size in held.items() if pid in own_pids)
    others = {pid: size for pid, size in held.items() if pid not in own_pids}
    # In a container NVML gives the host's process ids, and under WSL no sizes. A worker's
    # memory then cannot be told from a stranger's.
    identified = bool(ours) or not own_pids
    taken = sum(others.values()) if ours else memory.used
    if taken < MUCH_MEMORY * memory.total:
        return None

    def amount(size: int) -> str:
        return f"{format_bytes(size)} of the {format_bytes(memory.total)} on {gpu_name}"

    gpu_name = describe_gpu(device).name
    kernel_fix = (
        "Restart the kernel, and set TF_FORCE_GPU_ALLOW_GROWTH=true before it imports TensorFlow."
    )
    largest = max(others, key=others.__getitem__, default=None)
    if largest is not None and others[largest] >= taken / 2:
        if largest == os.getpid():
            return f"This Python session holds {amount(others[largest])}. {kernel_fix}"
        if name := _process_name(largest):
            return (
                f"Process {largest} ({name}) holds {amount(others[largest])}. "
                "Stop it, or choose another GPU with CUDA_VISIBLE_DEVICES."
            )
    users = "other processes" if identified else "this job's workers or other processes"
    fix = "Look for them with nvidia-smi, or choose another GPU with CUDA_VISIBLE_DEVICES."
    if "tensorflow" in sys.modules:
        fix += f" This Python session has loaded TensorFlow and may be one. {kernel_fix}"
    return f"{amount(taken)} is held by {users}. {fix}"


def _process_name(pid: int) -> str | None:
    try:
        return psutil.Process(pid).name()
    except psutil.Error:
        return None
