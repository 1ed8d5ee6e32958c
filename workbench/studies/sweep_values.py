"""What a sweep measures: the values given, or those that suit the knob."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.errors import WorkbenchError
from workbench.jobs.job import Job
from workbench.jobs.opening import generated_job
from workbench.jobs.plan import Plan
from workbench.knobs.checklist import effective_config
from workbench.knobs.knob import Config, Knob
from workbench.knobs.values import Count, OneOf
from workbench.measure.context import RunContext
from workbench.studies.sweep import Entry, Point

ALIGNMENTS = {"alignment": "dense", "conv_alignment": "conv"}
ALIGNED_WIDTHS = (8, 64, 256)
ALIGNMENT_JOB = Path(__file__).parents[1] / "runtime" / "alignment_job.py"
LARGEST_BATCH = 8192


def _grid_of(job: Job, knob: Any, values: Any) -> dict[str, list[Any] | None]:
    """Return the checked values of each knob. None stands for the usual ones."""
    if knob == "threads":
        grid = dict.fromkeys(("intra_op_threads", "inter_op_threads"), values)
    elif isinstance(knob, Mapping) and values is None and len(knob) in (1, 2):
        grid = dict(knob)
    elif isinstance(knob, str):
        grid = {knob: values}
    else:
        raise WorkbenchError(
            "sweep takes a knob's name and its values, or a dict of two knobs and theirs. "
            f"Received: {knob!r}."
        )
    return {name: _checked(job, name, each) for name, each in grid.items()}


def entries_for(job: Job, knobs: Config, knob: Any, given: Any, context: RunContext) -> list[Entry]:
    if isinstance(knob, str) and knob in ALIGNMENTS:
        return _alignment_entries(job, knobs, knob, given, context)
    grid = _grid_of(job, knob, given)
    if "lr_finder" in grid:
        raise WorkbenchError("lr_finder changes the loss, not the speed. Use find_lr or race.")
    reference = job.plan(knobs, context)
    columns = [
        values or usual_values(job.checklist[name], context.hardware.cores, reference.examples)
        for name, values in grid.items()
    ]
    if not all(columns):
        raise WorkbenchError(f"Give the values to try, as in sweep({next(iter(grid))!r}, [1, 2]).")
    plans: list[tuple[dict[str, Any], Plan]] = []
    left_out = []
    for combination in itertools.product(*columns):
        values = dict(zip(grid, combination, strict=True))
        try:
            plan = job.plan({**knobs, **values}, context)
        except WorkbenchError as error:
            if any(grid.values()):  # the user asked for this very value
                raise
            left_out.append(f"{Point(values).label} is left out: {error}")
            continue
        used = _as_used(values, plan, context)
        if used != values:
            left_out.append(f"{Point(values).label} runs as {Point(used).label}, with these knobs.")
        if not any(repr(used) == repr(earlier) for earlier, _ in plans):
            plans.append((used, plan))
    if not plans:
        raise WorkbenchError(left_out[0])
    reference = replace(reference, notes=(*left_out, *reference.notes))
    return [Entry(values, plan, reference) for values, plan in plans]


def _as_used(values: Config, plan: Plan, context: RunContext) -> dict[str, Any]:
    """Return the values that really run, since another knob may change them."""
    used = effective_config(plan.config, context.hardware)
    return {name: value if value is None else used[name] for name, value in values.items()}


def _alignment_entries(
    job: Job, knobs: Config, name: str, widths: Any, context: RunContext
) -> list[Entry]:
    """Return the entries of an alignment sweep: each width against its aligned one.

    They run a job of their own, with the user's choice of kernels.
    """
    widths = _checked(job, "batch_size", widths) or ALIGNED_WIDTHS
    if any(width % 8 for width in widths):
        raise WorkbenchError(f"{name} takes multiples of 8, and tries each with its neighbours.")
    layer, config = ALIGNMENTS[name], job.config(knobs)
    own = generated_job(
        job.folder,
        context.hardware,
        model=f"{ALIGNMENT_JOB}:{layer}_model",
        dataset=f"{ALIGNMENT_JOB}:{layer}_batches",
    )
    entries = []
    own.refresh(context)
    kernels = {knob: config[knob] for knob in ("amp", "onednn", "tf32", "xla")}
    for aligned in widths:
        plans = {
            w: own.plan({**kernels, "model.width": w}, context)
            for w in range(aligned - 1, aligned + 2)
        }
        entries += [Entry({"width": width}, plan, plans[aligned]) for width, plan in plans.items()]
    return entries


def usual_values(knob: Knob, cores: int, examples: int | None = None) -> list[Any]:
    if knob.name == "batch_size":
        return [2**n for n in range(2, 14) if 2**n <= (examples or LARGEST_BATCH)]
    if knob.name.endswith("_threads") and not isinstance(knob.values, OneOf):
        return sorted({1, 2, max(1, cores // 2), cores, 2 * cores})
    if knob.name == "steps_per_execution":
        return [1, 4, 16]
    if isinstance(knob.values, Count):
        return [False, 1, 2, 4, "auto"]
    return list(knob.values.options) if isinstance(knob.values, OneOf) else []


def _checked(job: Job, name: str, values: Any) -> list[Any] | None:
    knob = job.checklist[name]
    if values is None:
        return None
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if not listed:
        raise WorkbenchError(f"A sweep takes a list of values. Received: {values!r}.")
    accepted = [knob.accept(value) for value in listed]
    return sorted(set(accepted)) if name == "batch_size" else accepted
