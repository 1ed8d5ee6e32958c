"""Measures each number of replicas in turns with one replica, on this machine."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from workbench.common import machine
from workbench.errors import WorkbenchError
from workbench.jobs.job import Job
from workbench.jobs.plan import Plan
from workbench.knobs.checklist import held_for
from workbench.knobs.knob import Config, Purpose
from workbench.knobs.scaling.distribute import STRATEGIES
from workbench.knobs.scaling.replicas import MOST_REPLICAS
from workbench.knobs.step.multiple_of_8 import effective_batch_size
from workbench.knobs.values import Integer, OneOf, checked, optional
from workbench.measure.context import RunContext
from workbench.measure.paired import LONGEST_SECONDS, PairedComparison, lasting
from workbench.measure.results import Comparison, timings
from workbench.measure.statistics import throughput
from workbench.outline.hardware import Hardware
from workbench.runtime.protocol import Stopped
from workbench.studies.scaling.result import Scaling, ScalingPoint, from_waits, project

POINT_SECONDS = 4
MOST_USUAL_PROCESSES = 4  # each holds its own TensorFlow


def checked_counts(replicas: Any, hardware: Hardware) -> list[int]:
    if replicas is None:
        most = max(2, hardware.gpu_count or min(hardware.cores, MOST_USUAL_PROCESSES))
        return sorted({most, *(2**power for power in range(1, most.bit_length()))})
    listed = replicas if isinstance(replicas, Iterable) else [replicas]
    counts = {checked("replicas", Integer(1, MOST_REPLICAS), count) for count in listed} - {1}
    if not counts:
        raise WorkbenchError(
            f"replicas takes counts above 1, as in [2, 4]. Received: {replicas!r}."
        )
    return sorted(counts)


def checked_strategy(distribute: Any) -> str | None:
    return optional("distribute", OneOf(STRATEGIES), distribute)


def measure_scaling(
    context: RunContext,
    job: Job,
    knobs: Config,
    counts: Sequence[int],
    distribute: str | None,
    seconds: float | None,
    gigabits: float,
) -> Scaling:
    config, hardware = job.config(knobs), context.hardware
    usual = "mirrored" if hardware.gpu_count > 1 else "multi_worker"
    strategy = distribute or config["distribute"] or usual
    cores = _cores_for(strategy, max(counts), hardware)
    batch = effective_batch_size(config)
    held = held_for(Purpose.SCALING, config)
    knobs = {**knobs, **held, "batch_size": batch}
    one = _pinned(job.plan({**knobs, "distribute": False}, context), cores[:1])
    notes = [*one.notes]
    if held:
        notes.append(f"Not used in any of these runs, even with one replica: {', '.join(held)}.")
    plans: list[tuple[str, Plan]] = []
    for count in counts:
        for mode, own in (("weak", batch), ("strong", batch // count)):
            size = own if strategy == "parameter_server" else own * count
            if mode == "strong" and batch % count:
                notes.append(
                    f"No strong scaling at {count} replicas, which does not divide batch_size."
                )
                continue
            values = {"distribute": strategy, "replicas": count, "batch_size": size}
            plan = job.plan({**knobs, **values}, context)
            plans.append((mode, _pinned(plan, cores[:count])))
    if cores:
        notes.append(
            f"Each replica was pinned to {len(cores[0])} of the cores, even in the run with one "
            "replica."
        )
    notes.append(f"Weak scaling grows the batch, with lr_scaling={config['lr_scaling']!r}.")

    results, weights = list[tuple[str, Comparison]](), 0
    try:
        for done, (mode, plan) in enumerate(plans):
            label = f"Scaling: {plan.config['replicas']} replicas, {mode}"
            part = context.part(label, done / len(plans))
            part.monitor.check()
            paired = PairedComparison(part, one, plan, enough=lasting(seconds or POINT_SECONDS))
            results.append((mode, paired.measure(max(seconds or 0, LONGEST_SECONDS))))
            weights = paired.trainable_weights or weights
            if results[-1][1].before.error:
                break
    except Stopped:
        notes.append("Stopped before every number of replicas was measured.")
    notes += list(dict.fromkeys(text for _, each in results for text in each.warnings))[:2]
    shared = not cores and max(counts) > hardware.gpu_count
    study = Scaling(strategy, _points(results, batch), shared, unit=one.unit, notes=tuple(notes))
    blocks = [block for _, result in results for block in result._blocks[0]]
    if not blocks or strategy == "parameter_server":
        return study
    busy = sum(block.seconds - (block.input_seconds or 0) for block in blocks)
    compute = busy / sum(block.steps for block in blocks)
    size = weights * (2 if config["half_gradients"] else 4)
    return replace(
        study,
        gradient_bytes=size,
        compute_seconds=compute,
        gigabits=gigabits,
        projection=project(batch, compute, size, gigabits),
    )


def _cores_for(strategy: str, most: int, hardware: Hardware) -> list[tuple[int, ...]]:
    """Return separate cores for each worker, where the machine has enough."""
    cpus, each = machine.allowed_cpus(), hardware.cores // most
    if strategy != "multi_worker" or hardware.gpu or not hasattr(os, "sched_setaffinity"):
        return []
    return [tuple(cpus[n * each : (n + 1) * each]) for n in range(most)] if each else []


def _pinned(plan: Plan, cores: Sequence[tuple[int, ...]]) -> Plan:
    return replace(plan, script=replace(plan.script, cores=tuple(cores)))


def _points(results: Sequence[tuple[str, Comparison]], batch: int) -> tuple[ScalingPoint, ...]:
    blocks = [block for _, result in results for block in result._blocks[0]]
    alone = throughput(timings(blocks))[0] if blocks else 0.0
    modes = dict.fromkeys(mode for mode, _ in results) if blocks else ()
    points = [ScalingPoint(mode, 1, batch, alone, efficiency=1.0) for mode in modes]
    for mode, result in results:
        count, size = (result.after.config[name] for name in ("replicas", "batch_size"))
        if not result.speedup:
            points.append(ScalingPoint(mode, count, size, error=result.error))
            continue
        own = result._blocks[1]
        waits = zip(*(block.gradient_waits for block in own), strict=True)
        spent = sum(block.seconds for block in own)
        points.append(
            ScalingPoint(
                mode,
                count,
                size,
                alone * result.speedup,
                result.low and alone * result.low,
                result.high and alone * result.high,
                efficiency=result.speedup / count,
                **from_waits([sum(each) / spent for each in waits]),
            )
        )
    return tuple(points)
