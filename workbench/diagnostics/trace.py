"""What a TensorFlow profiler trace says about its training steps."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from workbench.diagnostics.gpu_events import GpuEvents, read_gpu_events
from workbench.diagnostics.host_events import HostEvents, read_host_events
from workbench.diagnostics.operations import OperationSeconds
from workbench.diagnostics.spans import Spans, TimeSpan, intersect, length, merge, subtract
from workbench.diagnostics.stages import StageTime, rank_stages
from workbench.diagnostics.xla_types import XlaTypes
from workbench.diagnostics.xplane import read_planes
from workbench.errors import WorkbenchError

# A CPU operation shorter than this costs more to call and to allocate for than to compute.
SHORTEST_REAL_WORK = 50e-6
# A graph step makes a handful of eager calls, to fetch a batch and to start the graph.
EAGER_CALLS_PER_STEP = 50


@dataclass(frozen=True)
class StepSplit:
    """Shares of the step, which add up to 1. Where two overlap, computing wins."""

    input_wait: float
    copies: float  # host to device
    compute: float
    launch: float  # TensorFlow starting operations
    other: float  # Python, callbacks and what the trace does not show
    input_sharing: float = 0.0  # lost to a pipeline that runs meanwhile on the same cores


@dataclass(frozen=True)
class GpuActivity:
    name: str
    compute_seconds: float  # per step
    step_seconds: float
    utilization: float


@dataclass(frozen=True)
class Timeline:
    """When each part was busy, in the trace's seconds."""

    steps: Spans
    pipeline: Spans
    input_wait: Spans
    host: Spans
    devices: dict[str, Spans]


@dataclass(frozen=True)
class Trace:
    file: Path
    steps_marked: bool  # if not, they were inferred from the fetches, or the trace is one step
    step_seconds: float
    split: StepSplit  # of the GPUs that ran kernels, or else of the CPU
    gpus: tuple[GpuActivity, ...]  # those that ran kernels
    gpu_trace_empty: bool  # the profiler saw a GPU, or failed to attach to one, but no kernel
    share_in_16_bits: float | None  # only GPU traces show types
    operation_seconds: OperationSeconds  # per step
    operations_per_step: float
    stages: tuple[StageTime, ...]
    batch_size: int | None
    knobs_on: frozenset[str]  # whose effect shows in the trace, however it came about
    timeline: Timeline

    @property
    def gpu_utilization(self) -> float | None:
        """The share of step time in which a kernel ran: the mean over GPUs that ran any."""
        return fmean(gpu.utilization for gpu in self.gpus) if self.gpus else None

    def over_untraced_step(self, seconds: float) -> "Trace":
        """Return the trace with GPU utilisation over a step timed without the profiler.

        Tracing lengthens a step, and buffers that filled while it started shorten the first few.
        Neither changes how long the kernels take.
        """
        gpus = (
            replace(gpu, step_seconds=seconds, utilization=min(1.0, gpu.compute_seconds / seconds))
            for gpu in self.gpus
        )
        return replace(self, gpus=tuple(gpus))


def read_trace(path: str | os.PathLike[str]) -> Trace:
    """Read an .xplane.pb file. Nothing is written."""
    file = Path(path)
    planes, profiler_errors = read_planes(file)
    host = read_host_events(plane for plane in planes if plane.name.startswith("/host:"))
    xla_types = XlaTypes(planes)
    seen = [read_gpu_events(p, xla_types) for p in planes if p.name.startswith("/device:GPU")]
    gpus = [gpu for gpu in seen if gpu.kernels]

    # A GPU's own step marks start at its first kernel, so they hide the wait before it.
    marked = _outermost(host.steps) or _outermost(span for gpu in gpus for span in gpu.steps)
    steps = marked or _inferred_steps(host, gpus)
    if not steps:
        raise WorkbenchError(
            f"{file} holds no TensorFlow operations. Run some training steps while profiling."
        )
    waits = merge(host.marked_waits or host.fetches)
    dispatch = merge(host.dispatch + _spans(host.operations))

    devices: dict[str, Spans] = {}
    splits, activities = [], []
    operation_seconds: dict[tuple[str, str], float] = defaultdict(float)
    for gpu in gpus:
        own_steps = steps if host.steps else _outermost(gpu.steps) or steps
        devices[gpu.name] = merge(_spans(gpu.kernels))
        split = _split(own_steps, devices[gpu.name], merge(gpu.copies_to_device), waits, dispatch)
        seconds = length(own_steps) / len(own_steps)
        splits.append(split)
        activities.append(GpuActivity(gpu.name, split.compute * seconds, seconds, split.compute))
        for (start, end), name, kind in gpu.kernels:
            operation_seconds[name, kind] += (end - start) / len(own_steps) / len(gpus)
    if not gpus:
        work = [span for span in _spans(host.operations) if span[1] - span[0] > SHORTEST_REAL_WORK]
        devices["CPU"] = merge(work + host.xla_programs)
        splits.append(_split(steps, devices["CPU"], (), waits, dispatch))
        for (start, end), name, kind in host.operations:
            operation_seconds[name, kind] += (end - start) / len(steps)

    kernel_seconds = sum(length(_spans(gpu.kernels)) for gpu in gpus)
    in_16_bits = sum(length(gpu.kernels_in_16_bits) for gpu in gpus)
    share_in_16_bits = in_16_bits / kernel_seconds if gpus else None
    cupti_failed = any("cupti" in error.lower() for error in profiler_errors)
    return Trace(
        file=file,
        steps_marked=bool(marked),
        step_seconds=length(steps) / len(steps),
        split=StepSplit(*map(fmean, zip(*(vars(s).values() for s in splits), strict=True))),
        gpus=tuple(activities),
        gpu_trace_empty=not gpus and (bool(seen) or cupti_failed),
        share_in_16_bits=share_in_16_bits,
        operation_seconds=dict(operation_seconds),
        operations_per_step=len(gpus[0].kernels if gpus else host.operations) / len(steps),
        stages=rank_stages({name: time / len(steps) for name, time in host.stage_seconds.items()}),
        batch_size=host.batch_size,
        knobs_on=_knobs_on(host, len(steps), operation_seconds, share_in_16_bits),
        timeline=Timeline(steps, merge(host.pipeline), waits, subtract(dispatch, waits), devices),
    )


def _spans(operations: Iterable[tuple[TimeSpan, str, str]]) -> list[TimeSpan]:
    return [span for span, _, _ in operations]


def _outermost(marks: Iterable[TimeSpan]) -> Spans:
    """Merge step marks that overlap into one step. Marks that only touch stay apart."""
    return merge(marks, gap=-1e-9)


def _inferred_steps(host: HostEvents, gpus: list[GpuEvents]) -> Spans:
    """Infer the steps of a trace without marks: each runs from one batch's fetch to the next."""
    work = _spans(host.operations) + host.pipeline + host.fetches + host.xla_programs
    work += [span for gpu in gpus for span in _spans(gpu.kernels)]
    if not work:
        return ()
    starts = [start for start, _ in merge(host.fetches)] or [min(work)[0]]
    return tuple(itertools.pairwise([*starts, max(end for _, end in work)]))


def _split(steps: Spans, compute: Spans, copies: Spans, waits: Spans, dispatch: Spans) -> StepSplit:
    left, shares = steps, {}
    parts = {"compute": compute, "copies": copies, "input_wait": waits, "launch": dispatch}
    for part, spans in parts.items():
        shares[part] = length(intersect(left, spans)) / length(steps)
        left = subtract(left, spans)
    return StepSplit(**shares, other=length(left) / length(steps))


def _knobs_on(
    host: HostEvents, steps: int, operations: OperationSeconds, share_in_16_bits: float | None
) -> frozenset[str]:
    iterators = " ".join(host.iterators)
    parallel = "ParallelMap" in iterators or "MapAndBatch" in iterators
    shown = {
        "prefetch": "Prefetch" in iterators,
        "num_parallel_calls": parallel and "Map" not in host.iterators,
        "cache": "Cache" in iterators,
        "tfrecords": "TFRecord" in iterators,
        "tf_function": host.eager_operations < EAGER_CALLS_PER_STEP * steps,
        "xla": bool(host.xla_programs) or any(kind.startswith("XLA") for _, kind in operations),
        "amp": (share_in_16_bits or 0) > 0.1,
    }
    return frozenset(knob for knob, on in shown.items() if on)
