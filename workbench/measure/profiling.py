"""Profiles a side after its verdict, in a stretch of its own, since tracing slows a job."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.knobs.checklist import effective_config
from workbench.measure import sentences
from workbench.measure.results import Run, timings
from workbench.measure.rig import Rig
from workbench.measure.side import Side
from workbench.measure.statistics import throughput
from workbench.profile.evidence import Evidence
from workbench.profile.report import Profile, build_profile
from workbench.profile.samples import Samples
from workbench.profile.sampling import Sampler
from workbench.profile.suggestions import UNPAIRED_NOISE
from workbench.profile.traces_folder import new_trace_folder, prune_traces
from workbench.workers.protocol import Failure, Stopped

TRACED_STEPS, FEW_TRACED_STEPS, SLOW_STEP_SECONDS = 4, 2, 0.5
ON_FROM_THE_START = ("tf_function", "deterministic", "all_reduce")
SAMPLED_SECONDS = 0.8
PIPELINE_SECONDS = 0.25
CEILING_BLOCKS, CEILING_BLOCK_SECONDS = 4, 0.12
DISAGREEMENT = 1.5
KEPT = 8


class Profiler:
    """One toggle's "after" is the next one's "before", so the last few profiles are kept."""

    def __init__(self) -> None:
        self._kept: dict[tuple[int, str], Run] = {}

    def add_to(
        self,
        run: Run,
        side: Side,
        rig: Rig,
        reload: Callable[[], None] | None = None,
        afresh: bool = False,
    ) -> Run:
        """`reload` gives the side a worker again, where it has none."""
        if side.plan.config["distribute"] == "parameter_server":
            return run  # its first process only hands out batches, so a trace would mislead
        key = (side.worker.pid, side.plan.script.key)  # changed code gets a new worker
        profiled = None if afresh else self._kept.get(key)
        if profiled is None:
            rig.monitor.report("profiling", "Profiling")
            try:
                if reload:
                    reload()
                profiled = _profiled(run, side, rig)
            except Stopped:
                return run
            except (Failure, WorkbenchError, OSError) as error:
                return replace(run, warnings=(*run.warnings, f"There is no profile: {error}"))
            if not rig.monitor.stopped:
                self._kept = dict([*self._kept.items(), (key, profiled)][-KEPT:])
            run = replace(run, warnings=profiled.warnings)
        assert profiled.profile
        return replace(
            run,
            profile=profiled.profile,
            gpu_utilization=profiled.profile.gpu_utilization,
            peak_memory=profiled.peak_memory,
            peak_gpu_memory=profiled.peak_gpu_memory,
        )


def with_peak_memory(run: Run, side: Side) -> Run:
    """In place of a profile, where the side still has its worker."""
    if not (side.worker.ended or side.worker.busy):
        with contextlib.suppress(Stopped, Failure):
            memory, gpu_memory = side.call("peak_memory")
            return replace(run, peak_memory=memory, peak_gpu_memory=gpu_memory)
    return run


def _profiled(run: Run, side: Side, rig: Rig) -> Run:
    """The trace is always taken. The rest gives way if the user has moved on."""
    assert side.started
    if side.worker.ended or side.worker.busy:
        raise Stopped  # in the middle of a block
    trace_file = _trace(side, rig)
    memory, gpu_memory = side.call("peak_memory")
    evidence, samples, warnings = _evidence_of(run, side, rig), None, run.warnings
    with contextlib.suppress(Stopped):
        rig.monitor.check()
        samples, alone = _sample_counters(side)
        warnings += _disagreement(run, alone)
        rig.monitor.check()
        evidence = _with_pipeline_rate(evidence, side)
        rig.monitor.check()
        evidence = _with_ceiling(evidence, side)
    profile: Profile = build_profile(
        trace_file,
        model=side.started.model,
        samples=samples,
        evidence=evidence,
        expect_gpu=side.started.on_gpu,
    )
    prune_traces()
    return replace(
        run, profile=profile, peak_memory=memory, peak_gpu_memory=gpu_memory, warnings=warnings
    )


def _trace(side: Side, rig: Rig) -> Path:
    on = (name for name, value in side.plan.config.items() if value is True or value == "auto")
    label = "-".join(name for name in on if name not in ON_FROM_THE_START)
    # While it is traced, each step takes new memory for its activations.
    few = side.step_seconds > SLOW_STEP_SECONDS or rig.pool.small
    steps = FEW_TRACED_STEPS if few else TRACED_STEPS
    if side.gap:
        side.pipeline_alone(2 * side.gap, drain=True)
    return side.call("trace", logdir=str(new_trace_folder(label)), steps=steps)


def _evidence_of(run: Run, side: Side, rig: Rig) -> Evidence:
    assert side.started
    steps = sum(block.steps for block in side.blocks)
    return Evidence(
        examples_per_second=run.examples_per_second,
        examples_per_second_low=run.low if sentences.is_bounded(run.low, run.high) else None,
        input_wait=run.input_wait,
        step_seconds=sum(block.seconds for block in side.blocks) / steps,
        cpu_utilization=run.cpu_utilization,
        cores=rig.hardware.cores,
        config=effective_config(side.plan.config, rig.hardware),
        available=side.plan.available,
        has_gpu=side.started.on_gpu,
        unit=side.plan.unit,
    )


def _sample_counters(side: Side) -> tuple[Samples, float]:
    """The counters over one unbroken stretch, and the throughput in it."""
    with Sampler(side.worker.pid) as sampler:
        block = side.block(SAMPLED_SECONDS)
    return sampler.samples(), block.examples / block.seconds


def _disagreement(run: Run, alone: float) -> tuple[str, ...]:
    paired = run.examples_per_second or alone
    if 1 / DISAGREEMENT < alone / paired < DISAGREEMENT:
        return ()
    return (
        f"One job made {sentences.rate(paired)} {run.unit}/s while timed, and "
        f"{sentences.rate(alone)} just after. The job or the machine is unsteady.",
    )


def _with_pipeline_rate(evidence: Evidence, side: Side) -> Evidence:
    block, stalled = side.pipeline_alone(PIPELINE_SECONDS, drain=True)
    return replace(
        evidence,
        pipeline_rate=block.examples / block.seconds,
        pipeline_stalled=stalled,
        pipeline_cores=block.cpu_seconds / block.seconds,
    )


def _with_ceiling(evidence: Evidence, side: Side) -> Evidence:
    count = 1 if side.step_seconds > SLOW_STEP_SECONDS else CEILING_BLOCKS
    blocks = timings(side.call("synthetic_blocks", count=count, seconds=CEILING_BLOCK_SECONDS))
    rate = throughput(blocks)[0]
    best = max(examples / seconds for examples, seconds in blocks)
    return replace(evidence, ceiling=rate, ceiling_high=max(best, rate * UNPAIRED_NOISE))
