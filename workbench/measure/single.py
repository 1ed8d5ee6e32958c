"""Measures one configuration by itself."""

import time
from collections.abc import Sequence

from workbench.jobs.plan import Plan
from workbench.measure.accounting import account_for, with_stalls
from workbench.measure.arm import Arm
from workbench.measure.conditions import Conditions, drift_warnings, storage_warnings
from workbench.measure.context import RunContext
from workbench.measure.epoch_arm import arm_for
from workbench.measure.profiling import Profiler
from workbench.measure.results import Run, run_from_blocks, timings
from workbench.measure.statistics import throughput
from workbench.runtime.protocol import Block

SHORTEST_SECONDS, LONGEST_SECONDS = 3, 20
PRECISION = 0.15  # either way
BLOCK_SECONDS = 0.2
FEWEST_BLOCKS = 3
MOST_LAYERS_NAMED = 6


def run_alone(
    context: RunContext, plan: Plan, profiler: Profiler, seconds: float | None = None
) -> Run:
    with context.device_lock(scripts=[plan.script]):
        return context.with_room(lambda: _measure(context, plan, profiler, seconds), plan.script)


def _measure(context: RunContext, plan: Plan, profiler: Profiler, seconds: float | None) -> Run:
    arm = arm_for(plan, context.on_wait)
    context.warm_up([arm])
    assert arm.started
    conditions, began = Conditions(arm.worker.pids), time.monotonic()
    while (done := progress(arm.blocks, time.monotonic() - began, seconds)) < 1:
        context.monitor.check()
        context.monitor.report("timing", "Measuring", done)
        # A few whole epochs are true to the last step. Many short ones narrow the interval.
        whole = not seconds and len(arm.blocks) < FEWEST_BLOCKS
        arm.blocks.append(arm.block(BLOCK_SECONDS, whole=whole))
    run = run_from_blocks(
        plan,
        with_stalls(arm.blocks)[0],
        context.hardware.cores,
        arm.started,
        notes=tuple(notes_on(arm)),
        warnings=(
            *context.warnings,
            *context.held_back(),
            *conditions.warnings(),
            *drift_warnings(arm.blocks),
            *storage_warnings(plan.config, arm.blocks),
        ),
    )
    return profiler.add_to(run, arm, context, afresh=True)


def progress(blocks: Sequence[Block], spent: float, seconds: float | None) -> float:
    """Return how far a run has got, from 0 to 1.

    Without `seconds`, it ends once the interval is narrow, or time is up.
    """
    if seconds:
        return spent / seconds if blocks else 0.0
    if len(blocks) < FEWEST_BLOCKS:
        return min(spent / LONGEST_SECONDS, 0.9)
    rate, _, high = throughput(timings(blocks))
    return spent / (SHORTEST_SECONDS if high < rate * (1 + PRECISION) else LONGEST_SECONDS)


def notes_on(arm: Arm) -> list[str]:
    """Return what the user should know of the data and the model, whatever the figures."""
    notes = [*arm.plan.notes, *arm.plan.timing_notes]
    if started := arm.started:
        notes += [*started.notes, *account_for(started.first_epoch, arm.blocks).notes]
        if (layers := started.unaligned_layers) and arm.plan.config["multiple_of_8"]:
            named = ", ".join(layers[:MOST_LAYERS_NAMED])
            if len(layers) > MOST_LAYERS_NAMED:
                named += f" and {len(layers) - MOST_LAYERS_NAMED} more"
            notes.append(f"These layers' widths are not multiples of 8: {named}.")
    return notes
