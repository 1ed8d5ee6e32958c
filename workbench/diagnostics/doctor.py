"""Check this machine's set-up for training, and say how to fix it. Changes nothing."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import psutil

from workbench.common import machine
from workbench.common.drawing import Result
from workbench.common.interpreter import OLDEST, OWN, Interpreter, oldest, release
from workbench.diagnostics.gpu_support import (
    missing_kernels,
    unsupported_by_cudnn,
    unused_gpus,
)
from workbench.diagnostics.gpus import Gpu, gpu_memory_holders, installed_gpus, visible_gpus
from workbench.diagnostics.guard_check import find_guard
from workbench.diagnostics.tensorflow_facts import TensorFlowFacts, ask_tensorflow
from workbench.errors import format_bytes

FOR_WORKERS = ("python", "tensorflow", "keras")
PACKAGES = ("tensorboard", "xprof", "jupyterlab", "nvidia-ml-py")
# Linux's name -> TensorFlow's
INSTRUCTIONS = {
    "avx": "AVX", "avx2": "AVX2", "fma": "FMA", "avx512f": "AVX512F",
    "avx512_vnni": "AVX512_VNNI", "avx512_bf16": "AVX512_BF16", "avx512_fp16": "AVX512_FP16",
    "avx_vnni": "AVX_VNNI", "amx_tile": "AMX_TILE", "amx_int8": "AMX_INT8", "amx_bf16": "AMX_BF16",
    "asimd": "NEON", "sve": "SVE",
}  # fmt: skip
LEAST_MEMORY = 1.5e9  # a comparison of two small jobs takes 1.1 GB


@dataclass(frozen=True)
class Finding:
    topic: str
    status: Literal["ok", "advice", "problem"]
    detail: str
    fix: str | None = None  # None only where the status is "ok"


@dataclass(frozen=True, repr=False)
class Checkup(Result):
    findings: tuple[Finding, ...]
    versions: dict[str, str | None]

    @property
    def summary(self) -> str:
        statuses = [finding.status for finding in self.findings]
        return f"Problems: {statuses.count('problem')}. Advice: {statuses.count('advice')}."

    def __str__(self) -> str:
        lines = []
        for finding in self.findings:
            lines.append(f"{finding.status:8} {finding.topic}: {finding.detail}")
            if finding.fix:
                lines.append(f"{'':8} Fix: {finding.fix}")
        return "\n".join([*lines, self.summary])


def examine(facts: TensorFlowFacts | None = None, python: Interpreter = OWN) -> Checkup:
    """Check the machine. Takes as long as importing TensorFlow, unless its `facts` are given."""
    facts = facts or ask_tensorflow(python)
    found = python.versions()
    versions = {name: found.get(name) for name in FOR_WORKERS}
    versions |= {name: OWN.version_of(name) for name in PACKAGES}
    findings = (
        *_software(versions, facts, python),
        *_cpu_kernels(facts),
        _cores(),
        _memory(),
        _guard(python),
        *_gpus(facts, python),
    )
    return Checkup(findings, versions)


def _software(
    versions: dict[str, str | None], facts: TensorFlowFacts, python: Interpreter
) -> Iterator[Finding]:
    listed = ", ".join(f"{name} {version or 'missing'}" for name, version in versions.items())
    if not python.is_own:
        listed += f". Jobs run under {python.executable}"
    if missing := [name for name in PACKAGES if not versions[name]]:
        yield Finding("Versions", "advice", listed, f"pip install {' '.join(missing)}")
    else:
        yield Finding("Versions", "ok", listed)
    for name in FOR_WORKERS:
        if (version := versions[name]) and release(version) < OLDEST[name]:
            detail = f"The workbench needs {name} {oldest(name)} or later."
            yield Finding("Versions", "problem", detail, f"{python.pip} install --upgrade {name}")
    if facts.error:
        fix = f"{python.pip} install --force-reinstall tensorflow. On x86, it needs a CPU with AVX."
        yield Finding("TensorFlow", "problem", f"It does not start: {facts.error}", fix)


def _cpu_kernels(facts: TensorFlowFacts) -> Iterator[Finding]:
    if facts.error:
        return
    flags = machine.cpu_flags()
    present = [name for flag, name in INSTRUCTIONS.items() if flag in flags]
    detail = f"This CPU has {' '.join(present)}." if present else "This system does not list them."
    if facts.unused_instructions:
        detail += f" TensorFlow's own kernels do not use {' '.join(facts.unused_instructions)}."
    if facts.unused_instructions and not facts.onednn and not facts.gpus:
        fix = "Turn oneDNN on, which picks instructions at run time, or build TensorFlow here."
        yield Finding("CPU instructions", "advice", detail, fix)
    else:
        if facts.unused_instructions and facts.onednn:
            detail += " oneDNN's kernels pick theirs at run time."
        yield Finding("CPU instructions", "ok", detail)
    if facts.onednn is False and not facts.gpus:
        fix = "Try the knob onednn (TF_ENABLE_ONEDNN_OPTS=1): it helps most models, and slows some."
        yield Finding("oneDNN", "advice", "The optimised CPU kernels are off.", fix)
    elif facts.onednn is not None:
        state = "on" if facts.onednn else "off"
        yield Finding("oneDNN", "ok", f"The optimised CPU kernels are {state}.")


def _cores() -> Finding:
    usable, seen = machine.usable_cores(), len(machine.allowed_cpus())
    if usable < seen:
        detail = (
            f"The container's quota is {machine.cpu_quota():g} of {seen} cores, but TensorFlow "
            f"sizes its thread pools for all {seen}, and is then throttled."
        )
        fix = f"Set intra_op_threads={usable} and data_threads={usable}, or raise the quota."
        return Finding("Cores", "advice", detail, fix)
    return Finding("Cores", "ok", f"{usable} of the machine's {os.cpu_count()} can be used.")


def _memory() -> Finding:
    limit, free = machine.memory_limit(), machine.available_memory()
    detail = f"{format_bytes(free)} is free of {format_bytes(limit)}."
    if free < LEAST_MEMORY:
        fix = "Shut down other kernels, or raise the limit: a comparison keeps two jobs loaded."
        return Finding("Memory", "problem", detail, fix)
    if limit < (host := psutil.virtual_memory().total):
        detail += f" tf.data ignores this limit, and budgets for the host's {format_bytes(host)}."
        fix = "If a job is killed, give prefetch and num_parallel_calls fixed counts."
        return Finding("Memory", "advice", detail, fix)
    return Finding("Memory", "ok", detail)


def _guard(python: Interpreter) -> Finding:
    name, reason = find_guard(python)
    if name is None:
        return Finding(
            "Guard",
            "problem",
            "Nothing here can protect your files from a script's writes.",
            reason,
        )
    if name == "partial":
        detail = "partial. Compiled code can change your files, and reach the network."
        return Finding("Guard", "advice", detail, "Run on Linux 5.7 or later, or keep a backup.")
    if "seccomp" not in name:
        detail = f"{name}. Your files are safe, but a compiled client could write to a database."
        fix = "Run on Linux 5.7 or later, where seccomp's user notification is allowed."
        return Finding("Guard", "advice", detail, fix)
    return Finding(
        "Guard",
        "ok",
        f"{name}. While a script is measured, its file writes are redirected and its sends are "
        "held back.",
    )


def _gpus(facts: TensorFlowFacts, python: Interpreter) -> Iterator[Finding]:
    installed, visible = installed_gpus(), visible_gpus()
    if not installed:
        if facts.gpus:
            detail = "TensorFlow has a GPU that NVML does not see, so it has no counters here."
            fix = (
                "For an NVIDIA GPU in a container, set NVIDIA_DRIVER_CAPABILITIES=compute,utility."
            )
        else:
            detail = "NVML finds no NVIDIA GPU, so jobs run on the CPU."
            fix = "If there is one, install its driver, and start containers with --gpus all."
        yield Finding("GPU", "advice", detail, fix)
    elif not visible:
        detail = f"CUDA_VISIBLE_DEVICES={os.getenv('CUDA_VISIBLE_DEVICES')!r} hides every GPU."
        yield Finding("GPU", "problem", detail, "Unset it, or name a GPU from nvidia-smi -L.")
    elif unused := unused_gpus(visible, facts, python):
        yield Finding("GPU", "problem", *unused)
    if unbuilt := missing_kernels(facts):
        yield Finding("GPU kernels", "problem", *unbuilt)
    for index, gpu in enumerate(visible):
        yield from _one_gpu(f"GPU {index}", gpu, python)
    if holders := gpu_memory_holders(()):
        detail, _, fix = holders.partition(". ")
        yield Finding("GPU memory", "advice", f"{detail}.", fix)


def _one_gpu(topic: str, gpu: Gpu, python: Interpreter) -> Iterator[Finding]:
    facts = [gpu.name + (" (a MIG slice, which reports no utilisation)" if gpu.is_mig else "")]
    if gpu.memory_total:
        facts.append(format_bytes(gpu.memory_total))
    if gpu.compute_capability:
        facts.append("compute capability {}.{}".format(*gpu.compute_capability))
        facts.append("Tensor Cores" if gpu.has_tensor_cores else "no Tensor Cores")
    if gpu.persistence_mode:
        facts.append("persistence mode on")
    if gpu.compute_capability and not gpu.has_tensor_cores:
        fix = "Expect little from amp. It pays on GPUs with Tensor Cores."
        yield Finding(topic, "advice", f"{', '.join(facts)}.", fix)
    else:
        yield Finding(topic, "ok", f"{', '.join(facts)}.")
    if unsupported := unsupported_by_cudnn(gpu, python):
        yield Finding(topic, "problem", *unsupported)
    if gpu.exclusive:
        detail = "Its compute mode allows one process at most, and a comparison loads two jobs."
        yield Finding(topic, "problem", detail, "As root, run nvidia-smi -c DEFAULT.")
    if gpu.persistence_mode is False:
        detail = "Persistence mode is off, so each new job waits for the driver to load."
        yield Finding(
            topic, "advice", detail, "As root, run nvidia-persistenced or nvidia-smi -pm 1."
        )
