"""The cores, the GPU and the Python that a job runs on."""

import re
from dataclasses import dataclass

from workbench.common.interpreter import OWN, Interpreter

_TURING_WITHOUT_TENSOR_CORES = re.compile(r"GTX 16|\bMX\d|\bT(400|5[05]0|600|1[02]00|2000)\b")


def has_tensor_cores(name: str, capability: tuple[int, int] | None) -> bool:
    if capability == (7, 5):
        return not _TURING_WITHOUT_TENSOR_CORES.search(name)
    return capability is not None and capability >= (7, 0)


@dataclass(frozen=True)
class Hardware:
    cores: int
    cpu_has_bfloat16: bool = False
    gpu: str | None = None
    gpu_capability: tuple[int, int] | None = None
    onednn_by_default: bool = False
    container_limits_cores: bool = False
    container_memory: int | None = None  # bytes, where that is less than the host has
    devices: tuple[str, ...] = ()  # the GPUs or else the CPUs, as names for their locks
    gpu_memory: int | None = None  # the first GPU's bytes
    gpu_exclusive: bool = False  # its compute mode admits one process
    python: Interpreter = OWN  # that workers run under

    @property
    def gpu_count(self) -> int:
        return len(self.devices) if self.gpu else 0

    @property
    def has_tensor_cores(self) -> bool:
        return self.gpu is not None and has_tensor_cores(self.gpu, self.gpu_capability)

    @property
    def half_type(self) -> str:
        """The 16-bit type that suits this hardware."""
        native = (self.gpu_capability or (0, 0)) >= (8, 0) if self.gpu else self.cpu_has_bfloat16
        return "bfloat16" if native else "float16"
