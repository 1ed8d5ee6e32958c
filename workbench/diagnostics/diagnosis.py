"""One verdict on what limits a job, from its trace and from measurements taken without one."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from workbench.diagnostics import limits
from workbench.diagnostics.evidence import Evidence
from workbench.diagnostics.limits import Limit, Verdict
from workbench.diagnostics.operations import Operation
from workbench.diagnostics.stages import WORK, StageTime, rank_stages
from workbench.diagnostics.suggestions import (
    TINY_BATCH,
    Suggestion,
    input_bound,
    pipeline_bound,
    suggest,
)
from workbench.diagnostics.trace import StepSplit, Trace
from workbench.knobs.proposal import Findings

COSTLY_INPUT = 0.2  # shares of the step
COSTLY_OVERHEAD = 0.4
STALLED_ON_STORAGE = 0.35  # share of the time in which the pipeline, run alone, used no core
# With a tiny batch in operations this short, most of an operation's time is its own set-up,
# which a trace cannot tell from arithmetic.
SHORT_OPERATION_SECONDS = 200e-6
SHORT_STEP_SECONDS = 3e-3  # Keras's own work around each call takes about half as long
UNEXPLAINED = 0.05  # of the step: a smaller gap between two figures is not worth a word


@dataclass(frozen=True)
class Diagnosis:
    verdict: Verdict
    summary: str
    suggestions: tuple[Suggestion, ...]
    split: StepSplit | None  # None where the trace does not show the device that computed
    stages: tuple[StageTime, ...]  # slowest first
    input_cost: float = 0.0  # the share of the step, by waiting or by taking the model's cores
    _findings: Findings | None = dataclasses.field(default=None, repr=False, compare=False)
    by_hand: str = ""  # what to change, where no knob bears on the verdict
    _limit: Limit | None = dataclasses.field(default=None, repr=False, compare=False)
    _batch_size: int | None = dataclasses.field(default=None, repr=False, compare=False)
    _limit_of_steps: Limit | None = dataclasses.field(default=None, repr=False, compare=False)
    steps_share: float = 1.0  # of the epoch, or of a whole program: training and validation
    # In a whole program: `input_cost`, and apart from that the waits for each epoch's first batch.
    input_seconds: float | None = None
    first_batch_seconds: float = 0.0
    # Diagnoses the same trace, with other evidence.
    _again: Callable[[Evidence], "Diagnosis | None"] | None = dataclasses.field(
        default=None, repr=False, compare=False
    )


def diagnose(
    trace: Trace | None,
    evidence: Evidence | None = None,
    *,
    expect_gpu: bool = False,
    nvml_utilization: float | None = None,
    operations: Sequence[Operation] = (),
) -> Diagnosis | None:
    """Say what limits the job, or None if neither trace nor evidence gives the input's cost."""
    evidence = evidence or Evidence()
    measured = evidence.input_wait is not None or evidence.ceiling or evidence.epoch_parts
    if trace is None and not measured:
        return None
    on_gpu = expect_gpu or bool(trace and trace.gpus)
    split = _untraced_split(trace, evidence) if trace and _shows_kernels(trace, on_gpu) else None
    wait = evidence.input_wait
    if wait is None and trace:
        wait = trace.split.input_wait
    input_cost = max(wait or 0.0, _hidden_input_cost(evidence))
    batch_size = evidence.config.get("batch_size") or (trace.batch_size if trace else None)
    knobs_on = _knobs_on(trace, evidence)

    if split:
        split = _with_input_cost(split, input_cost, on_gpu)
        wait, input_cost = split.input_wait, split.input_wait + split.input_sharing
    overhead, overhead_cause = max(
        _overhead(trace, split, knobs_on, batch_size, nvml_utilization, wait),
        _short_steps(evidence),
        key=lambda each: each[0],
    )
    overhead = min(overhead, 1 - input_cost)
    # A pipeline whose work the trace does not show has no slowest stage to name.
    stages = trace.stages if trace and any(s.name != "other" for s in trace.stages) else ()
    compute = split.compute if split and on_gpu else 1 - input_cost - overhead
    if evidence.recompiling >= limits.COSTLY_PART:
        limit = limits.recompiling(evidence.recompiling)
    elif input_cost >= max(COSTLY_INPUT, overhead):
        on_storage = _waits_on_storage(evidence, stages)
        if on_storage and evidence.pipeline_stalled:
            stages = _python_waits_as_reads(stages, evidence.pipeline_stalled)
        limit = Limit(
            "limited by storage" if on_storage else "input-bound",
            input_cost,
            _input_cause(evidence, wait, input_cost, stages, on_storage),
            limits.STAGE_REMEDIES.get(stages[0].name if stages else "", limits.INPUT_REMEDY),
        )
    elif overhead >= COSTLY_OVERHEAD:
        limit = Limit("overhead-bound", overhead, overhead_cause, limits.OVERHEAD_REMEDY)
    elif on_gpu and not split and nvml_utilization is None:
        cause = f"input takes {input_cost:.0%} of each step, and the GPU's work was not traced"
        limit, compute = Limit("not input-bound", 0.0, cause), 0.0
    else:
        cause = _compute_cause(evidence, split, input_cost, on_gpu)
        limit = Limit("compute-bound", 0.0, cause, limits.COMPUTE_REMEDY)
    limit = limits.with_augmentation(limit, operations, evidence._layer_places)

    epoch = sum(evidence.epoch_parts.values())
    found = Findings(
        stage_shares={stage.name: stage.share for stage in stages},
        on_storage=limit.verdict == "limited by storage",
        config=evidence.config,
        knobs_on=knobs_on,
        pipeline_bound=pipeline_bound(evidence, batch_size),
        epoch_shares={part: seconds / epoch for part, seconds in evidence.epoch_parts.items()},
        steps=evidence.steps,
        step_seconds=evidence.step_seconds and evidence.step_seconds / _steps_per_call(evidence),
        convolutions=_convolutions(trace, evidence),
        recompiling=evidence.recompiling,
    )
    stepping = found.stepping_share
    found = dataclasses.replace(
        found,
        input_cost=input_cost * stepping,
        overhead=overhead * stepping,
        compute=compute * stepping,
        input_bound=input_bound(evidence, found, compute if on_gpu and split else None),
    )
    of_steps = dataclasses.replace(limit, cost=limit.cost * stepping)
    limit = main_limit(of_steps, found, evidence)
    suggestions, by_hand = suggest(found, evidence, limit, on_gpu, batch_size)
    again = functools.partial(
        diagnose, trace, expect_gpu=expect_gpu, nvml_utilization=nvml_utilization,
        operations=operations,
    )  # fmt: skip
    return Diagnosis(
        limit.verdict, limit.summary, suggestions, split, stages, input_cost, found,
        by_hand, limit, batch_size, of_steps, stepping, _again=again,
    )  # fmt: skip


def main_limit(of_steps: Limit, found: Findings, evidence: Evidence) -> Limit:
    """Return the limit of the steps, or what costs an epoch more around them."""
    around = limits.limits_around_steps(found, evidence._outline)
    return max([of_steps, *around], key=lambda each: each.cost)


def advised_again(
    diagnosis: Diagnosis, evidence: Evidence, found: Findings | None = None
) -> Diagnosis:
    """Return the diagnosis with new suggestions, given what the evidence now rules out."""
    found = found or diagnosis._findings
    assert found and diagnosis._limit
    suggestions, by_hand = suggest(
        found, evidence, diagnosis._limit, evidence.has_gpu, diagnosis._batch_size
    )
    return dataclasses.replace(diagnosis, suggestions=suggestions, by_hand=by_hand)


def _with_input_cost(split: StepSplit, input_cost: float, on_gpu: bool) -> StepSplit:
    """Give the input its whole cost. A trace shows a step that it slows as a busy one."""
    shares, left = {}, max(0.0, input_cost - split.input_wait)
    # A GPU's kernels are not slowed by the host's work.
    for name in ("other", "launch", "copies") if on_gpu else ("compute", "other", "launch"):
        taken = min(left, getattr(split, name))
        shares[name], left = getattr(split, name) - taken, left - taken
    sharing = max(0.0, input_cost - split.input_wait) - left
    return dataclasses.replace(split, **shares, input_sharing=sharing)


def _shows_kernels(trace: Trace, on_gpu: bool) -> bool:
    if on_gpu:
        return bool(trace.gpus)
    return bool(trace.operations_per_step or trace.split.compute)


def _convolutions(trace: Trace | None, evidence: Evidence) -> float | None:
    if not trace or not (total := sum(trace.operation_seconds.values())):
        outline = evidence._outline
        return 0.0 if outline and not outline.job.model.convolves else None
    seconds = trace.operation_seconds.items()
    return sum(each for (name, kind), each in seconds if "conv" in f"{name} {kind}".lower()) / total


def _steps_per_call(evidence: Evidence) -> int:
    return evidence.config.get("steps_per_execution", 1)


def _short_steps(evidence: Evidence) -> tuple[float, str]:
    """The least overhead that calls this short can have, whatever a trace shows."""
    seconds = evidence.step_seconds
    if not seconds or seconds > SHORT_STEP_SECONDS:
        return 0.0, ""
    return 0.5, f"a step takes only {seconds * 1000:.1f} ms, and returns to Python each time"


def _compute_cause(
    evidence: Evidence, split: StepSplit | None, input_cost: float, on_gpu: bool
) -> str:
    if split:
        return (
            f"the {'GPU' if on_gpu else 'CPU'} computes the model for {split.compute:.0%} of each "
            f"step, and input takes {input_cost:.0%}{_unexplained(evidence, input_cost)}"
        )
    if evidence.input_wait is None and not evidence.ceiling:
        return "many steps run in each call, so Python costs little, and the model takes the rest"
    return f"input takes only {input_cost:.0%} of each step, and the model takes the rest"


def _gap_to_ceiling(evidence: Evidence) -> float | None:
    rate = evidence.examples_per_second
    return max(0.0, 1 - rate / evidence.ceiling) if rate and evidence.ceiling else None


def _unexplained(evidence: Evidence, input_cost: float) -> str:
    """Word any gap to synthetic data that the input does not explain, as the chart shows it."""
    gap = _gap_to_ceiling(evidence)
    if gap is None or gap - input_cost < UNEXPLAINED:
        return ""
    return (
        f". Without any pipeline a step was {gap:.0%} shorter, which may be noise: the pipeline "
        "does too little work for that"
    )


def _untraced_split(trace: Trace, evidence: Evidence) -> StepSplit:
    """The trace's split, with the untraced input wait and without what tracing added."""
    split, wait = trace.split, evidence.input_wait
    if trace.gpus and evidence.step_seconds:
        return _untraced_gpu_split(trace, evidence.step_seconds, wait)
    if wait is None:
        return split
    overhead = split.launch + split.other
    kept = 1.0
    if evidence.step_seconds and overhead:
        added = 1 - split.input_wait - (1 - wait) * evidence.step_seconds / trace.step_seconds
        # Beyond half of the overhead, the difference is likelier noise than the profiler's cost.
        kept -= min(max(added / overhead, 0.0), 0.5)
    busy = split.copies + split.compute + overhead * kept
    if not busy:
        return dataclasses.replace(split, input_wait=wait, other=1 - wait)
    scale = (1 - wait) / busy
    return StepSplit(
        input_wait=wait,
        copies=split.copies * scale,
        compute=split.compute * scale,
        launch=split.launch * kept * scale,
        other=split.other * kept * scale,
    )


def _untraced_gpu_split(trace: Trace, step_seconds: float, wait: float | None) -> StepSplit:
    """Split the untraced step: kernels and copies as when traced, and the rest for the host."""
    split, compute = trace.split, trace.over_untraced_step(step_seconds).gpu_utilization
    assert compute is not None
    scale = trace.step_seconds / step_seconds
    wait = min(split.input_wait * scale if wait is None else wait, 1 - compute)
    copies = min(split.copies * scale, 1 - compute - wait)
    host = 1 - compute - wait - copies
    launch = host * split.launch / (split.launch + split.other) if split.launch else 0.0
    return StepSplit(wait, copies, compute, launch, other=host - launch)


def _hidden_input_cost(evidence: Evidence) -> float:
    """Estimate the share of a step that prefetching costs by taking the model's cores."""
    rate, gap = evidence.examples_per_second, _gap_to_ceiling(evidence)
    if not (rate and gap):
        return 0.0
    if not evidence.pipeline_rate:  # as for a script, which took turns with its ceiling instead
        return gap
    # So short a measurement is noisy, so believe only as much as the pipeline's work can explain.
    explained = rate / evidence.pipeline_rate
    if evidence.input_wait is not None and evidence.pipeline_cores and evidence.cores:
        explained *= evidence.pipeline_cores / evidence.cores
    return min(gap, explained)


def _knobs_on(trace: Trace | None, evidence: Evidence) -> frozenset[str]:
    chosen = {knob for knob, value in evidence.config.items() if value}
    if trace:
        return trace.knobs_on | chosen
    return frozenset(chosen if "tf_function" in evidence.config else {*chosen, "tf_function"})


def _overhead(
    trace: Trace | None,
    split: StepSplit | None,
    knobs_on: frozenset[str],
    batch_size: int | None,
    nvml_utilization: float | None,
    wait: float | None,
) -> tuple[float, str]:
    """The share of the step that is neither input nor useful arithmetic, and its cause."""
    busy = 1 - (wait or 0.0)
    if split is None:
        if nvml_utilization is not None:
            idle = max(0.0, busy - nvml_utilization)
            return idle, f"the GPU does not wait for input, yet is idle for {idle:.0%} of the time"
        return (0.0, "") if "tf_function" in knobs_on else (busy, "the steps run eagerly")
    share = split.launch + split.other + split.copies
    cause = f"{share:.0%} of each step goes to Python and to starting operations, not to computing"
    if "tf_function" not in knobs_on:
        # An eager kernel's time includes its set-up, so the trace shows only part of the cost.
        return min(busy, 2 * share), f"the steps run eagerly, and {cause}"
    if trace and not trace.gpus and trace.operations_per_step and batch_size:
        mean = sum(trace.operation_seconds.values()) / trace.operations_per_step
        if batch_size <= TINY_BATCH and mean < SHORT_OPERATION_SECONDS:
            return busy, (
                f"each step starts {trace.operations_per_step:,.0f} tiny operations, of "
                f"{mean * 1e6:.0f} µs on average, for a batch of only {batch_size}"
            )
    return share, cause


def _waits_on_storage(evidence: Evidence, stages: tuple[StageTime, ...]) -> bool:
    if evidence.pipeline_stalled is not None:
        return evidence.pipeline_stalled >= STALLED_ON_STORAGE
    return any(stage.name == "read" and stage.share >= 0.5 for stage in stages)


def _python_waits_as_reads(stages: tuple[StageTime, ...], stalled: float) -> tuple[StageTime, ...]:
    """Rank the stages, counting the time that Python code used no core as reading data."""
    seconds = {"read": 0.0, "python": 0.0} | {stage.name: stage.seconds for stage in stages}
    waiting = min(seconds["python"], max(0.0, stalled * sum(seconds.values()) - seconds["read"]))
    seconds["read"] += waiting
    seconds["python"] -= waiting
    return rank_stages(seconds)


def _input_cause(
    evidence: Evidence,
    wait: float | None,
    input_cost: float,
    stages: tuple[StageTime, ...],
    on_storage: bool,
) -> str:
    if wait is not None and input_cost - wait < UNEXPLAINED:
        cause = f"each step waits {input_cost:.0%} of its time for its batch"
    else:
        cause = f"the input pipeline takes {input_cost:.0%} of each step"
        if wait is not None and wait >= UNEXPLAINED:
            cause += f". The step waits for {wait:.0%}, and is also slowed as they share the CPU"
        elif wait is not None:
            cause += ". The step hardly waits, but is slowed as they share the CPU"
    if stages and (work := WORK.get(stages[0].name)):
        cause += f". Of the pipeline's time, {stages[0].share:.0%} is {work}"
    if on_storage and evidence.pipeline_stalled:
        cause += f". By itself, it waits for storage {evidence.pipeline_stalled:.0%} of the time"
    return cause + _unexplained(evidence, input_cost)
