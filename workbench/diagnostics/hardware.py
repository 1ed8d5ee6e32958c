"""What the job will run on, found out without loading TensorFlow into this process."""

import os
import warnings

from workbench.common import machine
from workbench.common.interpreter import OWN, Interpreter
from workbench.diagnostics.gpu_support import has_cuda_extra, unsupported_by_cudnn, unused_gpus
from workbench.diagnostics.gpus import Gpu, visible_gpus
from workbench.diagnostics.tensorflow_facts import ask_tensorflow
from workbench.outline.hardware import Hardware


def find_hardware(python: Interpreter = OWN) -> Hardware:
    gpus = _usable_gpus(python)
    gpu = gpus[0] if gpus else None
    cores, cpus = machine.usable_cores(), machine.allowed_cpus()
    return Hardware(
        cores=cores,
        cpu_has_bfloat16=bool({"avx512_bf16", "amx_bf16", "bf16"} & machine.cpu_flags()),
        gpu=gpu.name if gpu else None,
        gpu_capability=gpu.compute_capability if gpu else None,
        gpu_memory=gpu.memory_total if gpu else None,
        gpu_exclusive=bool(gpu and gpu.exclusive),
        onednn_by_default=_onednn_by_default(),
        container_limits_cores=cores < len(cpus),
        container_memory=machine.container_memory(),
        devices=tuple([f"gpu-{g.uuid}" for g in gpus] if gpu else [f"cpu-{cpu}" for cpu in cpus]),
        python=python,
    )


def _usable_gpus(python: Interpreter) -> tuple[Gpu, ...]:
    """Return the usable GPUs. Warn of any that will not work, as TensorFlow's log is hidden."""
    gpus = visible_gpus()
    problems = [unsupported_by_cudnn(gpu, python) for gpu in gpus]
    if gpus and not has_cuda_extra(python):
        # Libraries from the system, conda or PyTorch may or may not do. Only TensorFlow knows.
        facts = ask_tensorflow(python)
        problems.append(unused_gpus(gpus, facts, python))
        if not facts.error:  # or else the first worker will tell
            gpus = gpus[: facts.gpus]
    for problem in dict.fromkeys(filter(None, problems)):
        warnings.warn(f"GPU: {problem.detail} Fix: {problem.fix}", stacklevel=3)
    return gpus


def _onednn_by_default() -> bool:
    """Whether oneDNN is on, by TensorFlow's rule on x86 Linux. It decides only suggestions."""
    if chosen := os.environ.get("TF_ENABLE_ONEDNN_OPTS"):
        return chosen.lower() in ("1", "true")
    return bool({"avx512_vnni", "avx512_bf16", "avx_vnni", "amx_tile"} & machine.cpu_flags())
