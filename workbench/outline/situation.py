"""What a knob may know of the job and the hardware, and cannot change."""

import re
from dataclasses import dataclass

from workbench.common.interpreter import OWN, Interpreter

_TURING_WITHOUT_TENSOR_CORES = re.compile(r"GTX 16|\bMX\d|\bT(400|5[05]0|600|1[02]00|2000)\b")


def has_tensor_cores(name: str, capability: tuple[int, int] | None) -> bool:
    if capability == (7, 5):
        return not _TURING_WITHOUT_TENSOR_CORES.search(name)
    return capability is not None and capability >= (7, 0)


@dataclass(frozen=True)
class Epoch:
    """One epoch of the user's own loop, as it is written."""

    steps: int | None = None
    validation_steps: int | None = None
    validation_size: int | None = None  # of a batch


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


@dataclass(frozen=True)
class FrozenBase:
    """The first layers of a model, as far as they give the same features in every epoch."""

    obstacle: str | None = "It replaces the call of fit in a script of yours: pass script=."
    share: float = 0.0  # of the model's arithmetic
    feature_bytes: int = 0  # for one example
    any_shape: bool = False  # whether the features' shape follows that of the inputs


@dataclass(frozen=True)
class ModelWork:
    """Work that the model repeats."""

    base: FrozenBase = FrozenBase()
    steady_base: FrozenBase = FrozenBase()  # if what is random ahead of the head were given up
    shuffle: bool | None = None  # whether features must be shuffled; None leaves it to `fit`
    foldable: float = 0.0  # the share of the arithmetic that a frozen batch norm follows
    recurrent_lengths: tuple[int | None, ...] = ()  # 0 where it varies, None where it is unknown
    pointwise: float = 0.0  # the share of the arithmetic that is in 1x1 convolutions
    convolves: bool = True


@dataclass(frozen=True)
class Situation:
    hardware: Hardware
    looked_at: bool = True  # if not, what the data and the code turn out to be is unknown
    own_pipeline: bool = False
    already_records: bool = False
    uncacheable: str | None = None
    unknown_length: bool = False  # of a pipeline that ends
    zips_sources: bool = False
    compiled: bool = False
    scheduled: bool = False
    has_batch_norm: bool = True
    model_work: ModelWork = ModelWork()
    fixed_layout: str | None = None
    fixed_image_size: bool = False
    batch_size: int | None = None  # as written, which the learning rate is meant for
    examples: int | None = None  # in an epoch of the whole set
    endless: bool = False  # whether the user's own pipeline repeats for ever
    epoch: Epoch | None = None  # where the user's own code was captured, and can be edited
    cores_vary: bool = False  # the script finds its CORES as it starts, since it may be moved

    @property
    def cores(self) -> str:
        """As source text."""
        return "CORES" if self.cores_vary else str(self.hardware.cores)
