"""Whether the installed TensorFlow can use the GPUs that the driver sees, and if not, the fix."""

import platform
import re
from collections.abc import Sequence
from typing import NamedTuple

import pynvml

from workbench.common.interpreter import Interpreter, release
from workbench.diagnostics.gpus import Gpu
from workbench.diagnostics.nvml import ask, open_devices
from workbench.diagnostics.tensorflow_facts import TensorFlowFacts

# From this version, cuDNN has no kernels for Maxwell, Pascal and Volta.
NEW_CUDNN, NEW_CUDNN_CAPABILITY = (9, 11), (7, 5)
_CUDA_REQUIREMENT = re.compile(r"(nvidia-[\w-]+).*extra == .and-cuda.")


class Problem(NamedTuple):
    detail: str
    fix: str


def has_cuda_extra(python: Interpreter) -> bool:
    """Whether all of tensorflow[and-cuda] is installed, under a driver that can run it."""
    if platform.machine() != "x86_64" or python.version_of("tensorflow-cpu"):
        return False  # the extra installs, but these builds have no CUDA support
    packages = _cuda_packages(python)
    return bool(packages) and all(map(python.version_of, packages)) and not _old_driver(python)


def unused_gpus(gpus: Sequence[Gpu], facts: TensorFlowFacts, python: Interpreter) -> Problem | None:
    if facts.error or facts.gpus >= len(gpus):
        return None
    names = ", ".join(dict.fromkeys(gpu.name for gpu in gpus))
    detail = f"NVML sees {len(gpus)} ({names}) and TensorFlow {facts.gpus}."
    if not facts.gpus:
        detail += " Jobs run on the CPU."
    if not facts.cuda:
        fix = (
            f"{python.pip} uninstall tensorflow-cpu, and then "
            f'{python.pip} install "tensorflow[and-cuda]".'
        )
        return Problem(f"{detail} This build of TensorFlow has no CUDA support.", fix)
    if old := _old_driver(python):
        return Problem(f"{detail} {old}", "Update the NVIDIA driver.")
    fix = f'{python.pip} install "tensorflow[and-cuda]", and check that the driver suits its CUDA.'
    return Problem(detail, fix)


def unsupported_by_cudnn(gpu: Gpu, python: Interpreter) -> Problem | None:
    package = next((name for name in _cuda_packages(python) if "cudnn" in name), None)
    version = python.version_of(package) if package else None
    if not (version and gpu.compute_capability):
        return None
    if release(version) < NEW_CUDNN or gpu.compute_capability >= NEW_CUDNN_CAPABILITY:
        return None
    detail = f"cuDNN {version} no longer supports the {gpu.name}, so convolutions fail."
    return Problem(detail, f'{python.pip} install "{package}<9.11"')


def missing_kernels(facts: TensorFlowFacts) -> Problem | None:
    if not facts.unbuilt_capability:
        return None
    return Problem(
        f"TensorFlow has no kernels built for compute capability {facts.unbuilt_capability}. The "
        "driver compiles them at first use, which can take 30 minutes, or fail.",
        "Use a build for this GPU. Or set CUDA_CACHE_MAXSIZE=4294967296, which keeps them once "
        "compiled, and give the first job a larger time_limit.",
    )


def _cuda_packages(python: Interpreter) -> list[str]:
    requirements = python.requirements_of("tensorflow")
    return [match[1] for line in requirements if (match := _CUDA_REQUIREMENT.match(line))]


def _old_driver(python: Interpreter) -> str | None:
    needed = re.search(r"-cu(\d+)", " ".join(_cuda_packages(python)))
    with open_devices():
        version = ask(pynvml.nvmlSystemGetCudaDriverVersion)  # 12040 for 12.4
    if needed and version and version // 1000 < int(needed[1]):
        return f"The driver runs CUDA {version // 1000}, and TensorFlow needs {needed[1]}."
    return None
