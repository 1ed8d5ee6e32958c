"""Profiles a side after its verdict, in a stretch of its own, since tracing slows a job."""

import contextlib
import functools
import math
import shutil
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from workbench.diagnostics.diagnosis import advised_again
from workbench.diagnostics.evidence import Evidence
from workbench.diagnostics.report import Profile, build_profile
from workbench.diagnostics.samples import Samples
from workbench.diagnostics.sampling import Sampler
from workbench.diagnostics.suggestions import UNPAIRED_NOISE
from workbench.diagnostics.trace import read_trace
from workbench.diagnostics.traces_folder import new_trace_folder, prune_traces
from workbench.errors import WorkbenchError
from workbench.knobs.checklist import BUILT_IN, effective_config
from workbench.knobs.knob import Config
from workbench.measure import sentences
from workbench.measure.arm import SLOW_STEP_SECONDS, Arm
from workbench.measure.context import RunContext
from workbench.measure.epoch_arm import only_steps
from workbench.measure.lessons import Lessons
from workbench.measure.results import Run, run_from_blocks, timings
from workbench.measure.statistics import throughput
from workbench.runtime import requests
from workbench.runtime.protocol import Block, Failure, Stopped

TRACED_STEPS, FEW_TRACED_STEPS = 4, 2
PIPELINE_SECONDS = 0.25
DISAGREEMENT = 1.5
KEPT = 8


class Profiler:
    """Adds profiles to runs.

    One toggle's "after" is the next one's "before", so the last few profiles are kept.
    """

    def __init__(self) -> None:
        self._kept: dict[tuple[int, str], Run] = {}
        self.lessons = Lessons()

    def add_to(
        self,
        run: Run,
        arm: Arm,
        context: RunContext,
        reload: Callable[[], None] | None = None,
        afresh: bool = False,
    ) -> Run:
        """Return the run with a profile. `reload` gives the arm a worker, where it has none."""
        if arm.plan.config["distribute"] == "parameter_server":
            return run  # its first process only hands out batches, so a trace would mislead
        key = (arm.worker.pid, arm.plan.script.key)  # changed code gets a new worker
        profiled = None if afresh else self._kept.get(key)
        if profiled is None:
            context.monitor.report("profiling", "Profiling")
            try:
                if reload:
                    reload()
                profiled = _profiled(run, arm, context)
            except Stopped:
                return run
            except (Failure, WorkbenchError, OSError) as error:
                return replace(run, warnings=(*run.warnings, f"There is no profile: {error}"))
            if not context.monitor.stopped:
                self._kept = dict([*self._kept.items(), (key, profiled)][-KEPT:])
            run = replace(run, warnings=profiled.warnings)
        assert profiled.profile
        return replace(
            run,
            profile=self.advised(profiled.profile, run.config),
            gpu_utilization=profiled.profile.gpu_utilization,
            peak_memory=profiled.peak_memory,
            peak_gpu_memory=profiled.peak_gpu_memory,
        )

    def advised(self, profile: Profile, config: Config) -> Profile:
        """Return the profile without the advice that comparisons have ruled out since."""
        if not (profile.diagnosis and profile.evidence):
            return profile
        ruled_out = functools.partial(self.lessons.rule_out, config)
        evidence = replace(profile.evidence, _ruled_out=ruled_out)
        diagnosis = advised_again(profile.diagnosis, evidence)
        return replace(profile, diagnosis=diagnosis, evidence=evidence)


def with_peak_memory(run: Run, arm: Arm) -> Run:
    """Return the run with its peak memory, if the arm still has its worker."""
    if not (arm.worker.ended or arm.worker.busy):
        with contextlib.suppress(Stopped, Failure):
            memory, gpu_memory = arm.call(requests.ReadPeakMemory())
            return replace(run, peak_memory=memory, peak_gpu_memory=gpu_memory)
    return run


def _profiled(run: Run, arm: Arm, context: RunContext) -> Run:
    """Return the run with a new profile. After the trace, a stop cuts the rest short."""
    assert arm.started
    if arm.worker.ended or arm.worker.busy:
        raise Stopped  # in the middle of a block
    trace_file = _trace(arm, context)
    memory, gpu_memory = arm.call(requests.ReadPeakMemory())
    evidence, samples, warnings = _evidence_of(run, arm, context), None, run.warnings
    with contextlib.suppress(Stopped):
        context.monitor.check()
        samples, alone = _sample_counters(arm)
        warnings += _disagreement(run, alone.rate, arm)
        if arm.can_time_pipeline:
            context.monitor.check()
            evidence = _with_pipeline_rate(evidence, arm)
        context.monitor.check()
        evidence = _with_ceiling(evidence, arm, only_steps(alone))
    profile: Profile = build_profile(
        read_trace(trace_file) if trace_file else None,
        model=arm.started.model,
        samples=samples,
        evidence=evidence,
        expect_gpu=arm.started.on_gpu,
    )
    prune_traces()
    return replace(
        run, profile=profile, peak_memory=memory, peak_gpu_memory=gpu_memory, warnings=warnings
    )


def _trace(arm: Arm, context: RunContext) -> Path | None:
    per_call = arm.plan.config["steps_per_execution"]
    on_gpu = arm.started and arm.started.on_gpu  # there, only a trace tells the utilisation
    if per_call > arm.most_traced_steps and not on_gpu:
        return None
    on = (name for name, value in arm.plan.config.items() if value is True or value == "auto")
    usual = {knob.name for knob in BUILT_IN if knob.default is True or knob.default == "auto"}
    label = "-".join(name for name in on if name not in usual)
    # While it is traced, each step takes new memory for its activations.
    few = arm.step_seconds > SLOW_STEP_SECONDS or context.pool.small
    steps = math.ceil((FEW_TRACED_STEPS if few else TRACED_STEPS) / per_call)
    if arm.gap:
        arm.pipeline_alone(2 * arm.gap, drain=True)
    # A guarded worker can write only in its own folder.
    file = arm.call(requests.RecordTrace(str(recorded := arm.worker.folder / "trace"), steps))
    kept = new_trace_folder(label)
    for entry in recorded.iterdir():
        shutil.move(entry, kept)
    return kept / file.resolve().relative_to(recorded.resolve())


def _evidence_of(run: Run, arm: Arm, context: RunContext) -> Evidence:
    assert arm.started
    blocks = [only_steps(block) for block in arm.blocks]
    run = run_from_blocks(arm.plan, blocks, context.hardware.cores, arm.started)
    parts, steps = arm.epoch()
    seconds = sum(block.seconds for block in blocks)
    return Evidence(
        examples_per_second=run.examples_per_second,
        examples_per_second_low=run.low,
        input_wait=run.input_wait,
        step_seconds=seconds / sum(block.steps for block in blocks),
        cpu_utilization=run.cpu_utilization,
        cores=context.hardware.cores,
        config=effective_config(arm.plan.config, context.hardware),
        available=arm.plan.available,
        has_gpu=arm.started.on_gpu,
        unit=run.unit,
        epoch_parts=parts,
        steps=steps,
        recompiling=sum(block.recompiling_seconds for block in blocks) / seconds,
        _outline=arm.plan.outline,
        _obstacles=arm.plan.obstacles,
        _layer_places=arm.plan.layer_places,
    )


def _sample_counters(arm: Arm) -> tuple[Samples, Block]:
    """Read the machine's counters over one unbroken block, and return both."""
    gpus = arm.started.gpus if arm.started else None
    with Sampler(arm.worker.pid, None if gpus is None else [gpu.entry for gpu in gpus]) as sampler:
        settling = sampler.settling_seconds if arm.started and arm.started.on_gpu else 0.0
        seconds = settling + Arm.sampled_seconds if settling else arm.sampled_seconds
        end = time.monotonic() + seconds
        block = arm.block(seconds)
        while settling and block.epoch and (left := end - time.monotonic()) > 0:
            block = arm.block(left)  # a script's block ends with its epoch, however short
    return sampler.samples(), block


def _disagreement(run: Run, alone: float, arm: Arm) -> tuple[str, ...]:
    paired = throughput(timings(arm.blocks))[0]
    if 1 / DISAGREEMENT < alone / paired < DISAGREEMENT:
        return ()
    return (
        f"The same job ran at {sentences.rate(paired)} {run.unit}/s while it was timed, and at "
        f"{sentences.rate(alone)} just after. The job or the machine is unsteady.",
    )


def _with_pipeline_rate(evidence: Evidence, arm: Arm) -> Evidence:
    block, stalled = arm.pipeline_alone(PIPELINE_SECONDS, drain=True)
    return replace(
        evidence,
        pipeline_rate=block.rate,
        pipeline_stalled=stalled,
        pipeline_cores=block.cpu_seconds / block.seconds,
    )


def _with_ceiling(evidence: Evidence, arm: Arm, beside: Block) -> Evidence:
    """Add the speed on synthetic data to the evidence.

    It is set against the job as it ran just then, since a machine's speed drifts.
    """
    assert evidence.examples_per_second
    if not (ratios := arm.ceiling_ratios(beside)):
        return evidence
    ratio = statistics.median(ratios)
    return replace(
        evidence,
        ceiling=evidence.examples_per_second * ratio,
        ceiling_high=evidence.examples_per_second * max(*ratios, ratio * UNPAIRED_NOISE),
    )
