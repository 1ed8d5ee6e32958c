"""A run's profile: its trace, its counters and the diagnosis, as one result."""

import dataclasses
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.common.drawing import Result, to_plain
from workbench.diagnostics.diagnosis import Diagnosis, diagnose
from workbench.diagnostics.evidence import Evidence
from workbench.diagnostics.operations import Operation, group_operations
from workbench.diagnostics.samples import GpuSeries, Samples
from workbench.diagnostics.smi_log import read_smi_log
from workbench.diagnostics.stages import StageTime
from workbench.diagnostics.trace import GpuActivity, StepSplit, Timeline, Trace, read_trace
from workbench.errors import WorkbenchError
from workbench.knobs.values import Number, checked

OPERATIONS_LISTED = 12
EMPTY_GPU_TRACE = (
    "The trace has no GPU kernels, so GPU utilisation was not measured. If the job ran on a GPU, "
    "CUPTI is missing or lacks rights: install tensorflow[and-cuda], and have an administrator "
    "set NVreg_RestrictProfilingToAdminUsers=0."
)


@dataclass(frozen=True, repr=False)
class Profile(Result):
    """A run's trace, counters and diagnosis. Shares run from 0 to 1. None means not measured."""

    trace_file: Path | None = None
    # From a trace: the share of step time in which a kernel ran, the mean over GPUs that ran any.
    # The step time is the untraced one, where that is known.
    # From an nvidia-smi log: the median of the readings above zero.
    gpu_utilization: float | None = None
    nvml_utilization: float | None = None  # the mean of NVML's readings
    idle_share: float | None = None  # of NVML's readings, those at zero
    compute_share: float | None = None
    share_in_16_bits: float | None = None
    gflops: float | None = None  # achieved, per second of training
    step_seconds: float | None = None  # while traced
    diagnosis: Diagnosis | None = None  # None for an nvidia-smi log
    gpus: tuple[GpuActivity, ...] = ()
    operations: tuple[Operation, ...] = ()  # slowest first
    notes: tuple[str, ...] = ()
    evidence: Evidence | None = None
    samples: Samples | None = None
    timeline: Timeline | None = field(default=None, compare=False)
    samples_timed: bool = True  # False for a log without timestamps
    _is_whole: bool = field(default=False, compare=False)

    @property
    def stages(self) -> tuple[StageTime, ...]:
        """The pipeline's stages, slowest first."""
        return self.diagnosis.stages if self.diagnosis else ()

    @property
    def is_whole(self) -> bool:
        """Whether it has its timeline and its single readings, which a saved study leaves out."""
        return self._is_whole

    @property
    def split(self) -> StepSplit | None:
        return self.diagnosis.split if self.diagnosis else None

    def with_faster_accelerator(self, times: float) -> float | None:
        """An estimate of the job's speed-up if its compute alone were this many times faster.

        Args:
            times: How much faster the device would compute, such as 2.
        """
        times = checked("times", Number(), times)
        if not (self.diagnosis and (split := self.split)):
            return None
        step = 1 - split.compute + split.compute / times
        job, pipeline = (
            getattr(self.evidence, n, None) for n in ("examples_per_second", "pipeline_rate")
        )
        if job and pipeline:  # a prefetching pipeline hides its cost, until the step is quicker
            step = max(step, min(1.0, job / pipeline))
        stepping = self.diagnosis.steps_share
        return 1 / (1 - stepping + stepping * step)

    def hardware_estimate(self) -> str:
        gains = {times: self.with_faster_accelerator(times) for times in (2, 10)}
        least, most = gains[2], gains[10]
        if not (least and most):
            return ""
        if most < 1.1:
            return "By estimate, a faster GPU would hardly help: little of the time is arithmetic."
        if most < 1.1 * least:
            return (
                f"By estimate, faster computing alone would make this at most {most:.1f}x faster."
            )
        return (
            f"By estimate, hardware that computes twice as fast would make this {least:.1f}x "
            f"faster, and ten times as fast, {most:.1f}x."
        )

    def to_dict(self) -> dict[str, Any]:
        """The figures, without the timeline and the single readings."""
        brief = dataclasses.replace(
            self, operations=self.operations[:OPERATIONS_LISTED], samples=None, timeline=None
        )
        plain = to_plain(brief)
        del plain["timeline"], plain["samples_timed"]
        plain["samples"] = self.samples.summary() if self.samples else None
        if self.evidence:
            del plain["evidence"]["config"], plain["evidence"]["available"]
        return plain

    def figures(self) -> list[str]:
        """A sentence for each headline figure that was measured."""
        lines = []
        if self.gpus:
            each = ", ".join(f"{gpu.name} {gpu.utilization:.0%}" for gpu in self.gpus)
            each = f" ({each})" if len(self.gpus) > 1 else ""
            lines.append(f"A GPU kernel ran for {self.gpu_utilization:.0%} of the step{each}.")
        elif logged := self._several_logged_gpus():
            lines += map(_gpu_sentence, logged)
        elif self.gpu_utilization is not None:
            lines.append(f"Median GPU utilisation while busy: {self.gpu_utilization:.0%}.")
        if self.nvml_utilization is not None and not self._several_logged_gpus():
            lines.append(
                f"GPU utilisation (NVML) averaged {self.nvml_utilization:.0%}, and was zero in "
                f"{self.idle_share:.0%} of its readings."
            )
        if self.share_in_16_bits is not None:
            lines.append(f"{self.share_in_16_bits:.1%} of the GPU's compute was in 16 bits.")
        if self.gflops:
            rate = f"about {self.gflops:,.1f}" if self.gflops >= 0.1 else "under 0.1"
            lines.append(f"Training computed at {rate} GFLOP/s.")
        for gpu in self.samples.gpus if self.samples else ():
            if gpu.throttle_reasons:
                lines.append(f"{gpu.name} was slowed by: {', '.join(gpu.throttle_reasons)}.")
        return lines

    def _several_logged_gpus(self) -> tuple[GpuSeries, ...]:
        from_a_log = not (self.trace_file or self.evidence)
        return self.samples.gpus if from_a_log and self.samples and self.samples.gpus[1:] else ()

    def __str__(self) -> str:
        lines = [self.diagnosis.summary] if self.diagnosis else []
        lines += filter(None, [*self.figures(), self.hardware_estimate()])
        if self.diagnosis and self.diagnosis.suggestions:
            lines += ["Try next:", *(f"  {advice}" for advice in self.diagnosis.suggestions)]
        if self.diagnosis and self.diagnosis.by_hand:
            lines.append(f"To change by hand: {self.diagnosis.by_hand}")
        return "\n".join([*lines, *self.notes]) or "Nothing was profiled."


def _gpu_sentence(gpu: GpuSeries) -> str:
    if not gpu.utilizations:
        return f"{gpu.name}: no utilisation readings."
    if gpu.is_unused:
        return f"{gpu.name}: unused, never above {max(gpu.utilizations):.0%}."
    figures = gpu.summary()
    return (
        f"{gpu.name}: median utilisation {figures['median_busy_utilization']:.0%} while busy. It "
        f"averaged {figures['mean_utilization']:.0%}, and was zero in "
        f"{figures['idle_share']:.0%} of its readings."
    )


def build_profile(
    trace: Trace | None,
    *,
    model: dict[str, Any] | None = None,
    samples: Samples | None = None,
    evidence: Evidence | None = None,
    expect_gpu: bool = False,
) -> Profile:
    """Build a run's profile. `model` is `describe_model`'s, and `expect_gpu` marks a GPU job."""
    model = model or {}
    if samples:
        samples = _of_own_gpus(samples, trace, expect_gpu)
    if trace and evidence and evidence.step_seconds:
        trace = trace.over_untraced_step(evidence.step_seconds)
    nvml = samples.nvml_utilization if samples else None
    operations: tuple[Operation, ...] = ()
    if trace and (trace.gpus or not expect_gpu):  # else the host only launched them
        operations = group_operations(trace.operation_seconds, model.get("layers", {}))
    diagnosis = diagnose(
        trace, evidence, expect_gpu=expect_gpu, nvml_utilization=nvml, operations=operations
    )
    rate, flops = evidence and evidence.examples_per_second, model.get("training_flops")
    profile = Profile(
        nvml_utilization=nvml,
        idle_share=samples.idle_share if samples else None,
        compute_share=diagnosis.split.compute if diagnosis and diagnosis.split else None,
        gflops=flops * rate / 1e9 if rate and flops else None,
        diagnosis=diagnosis,
        evidence=evidence,
        samples=samples,
        _is_whole=True,
    )
    if trace is None:
        return profile
    notes, timeline = [], trace.timeline
    if expect_gpu and not trace.gpus:
        notes.append(EMPTY_GPU_TRACE)
        timeline = dataclasses.replace(timeline, devices={})
    if not trace.steps_marked:
        notes.append(
            "The trace has no step markers, so its steps are inferred. Wrap each one in "
            'tf.profiler.experimental.Trace("train", step_num=n, _r=1).'
        )
    return dataclasses.replace(
        profile,
        trace_file=trace.file,
        gpu_utilization=trace.gpu_utilization,
        share_in_16_bits=trace.share_in_16_bits,
        step_seconds=trace.step_seconds,
        gpus=trace.gpus,
        operations=operations,
        notes=tuple(notes),
        timeline=timeline,
    )


def _of_own_gpus(samples: Samples, trace: Trace | None, expect_gpu: bool) -> Samples:
    """Keep only the samples of the job's GPUs. Samples and traces number them as CUDA does."""
    used = {gpu.name for gpu in trace.gpus} if trace else set()
    if expect_gpu and not used:
        used = {"GPU:0"}  # TensorFlow's default
    own = (series for index, series in enumerate(samples.gpus) if f"GPU:{index}" in used)
    return dataclasses.replace(samples, gpus=tuple(own))


def open_recording(path: str | os.PathLike[str]) -> Profile:
    """Profile an .xplane.pb file, the newest one in a log directory, or an nvidia-smi CSV log."""
    if not isinstance(path, str | os.PathLike):
        raise WorkbenchError(f"Expected the path of a trace or an nvidia-smi log, got {path!r}.")
    file = Path(path).expanduser()
    notes: tuple[str, ...] = ()
    if file.is_dir():
        traces = [trace for trace in file.rglob("*.xplane.pb") if trace.is_file()]
        if not traces:
            raise WorkbenchError(
                f"There is no .xplane.pb file under {file}. Give the log directory of "
                "tf.profiler.experimental.start, or an nvidia-smi CSV file."
            )
        file = max(traces, key=lambda trace: (trace.stat().st_mtime, trace))
        if len(traces) > 1:
            notes = (f"This is the newest of {len(traces)} traces: {file}",)
    elif not file.exists():
        raise WorkbenchError(
            f"{file} does not exist. Give an .xplane.pb file, a log directory or an nvidia-smi log."
        )
    if not _is_trace(file):
        log = read_smi_log(file)
        return Profile(
            gpu_utilization=log.samples.median_busy_utilization,
            nvml_utilization=log.samples.nvml_utilization,
            idle_share=log.samples.idle_share,
            notes=log.notes,
            samples=log.samples,
            samples_timed=log.timed,
            _is_whole=True,
        )
    trace = read_trace(file)
    profile = build_profile(trace, expect_gpu=trace.gpu_trace_empty)
    return dataclasses.replace(profile, notes=profile.notes + notes)


def _is_trace(file: Path) -> bool:
    if file.suffix == ".pb":
        return True
    try:
        with file.open("rb") as stream:
            start = stream.read(64)
    except OSError:
        return False  # the log reader says why
    return b"/host:" in start or b"/device:" in start
