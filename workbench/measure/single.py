"""One configuration, run by itself."""

import time

from workbench.measure.conditions import Conditions, drift_warnings, storage_warnings
from workbench.measure.plan import Plan
from workbench.measure.profiling import Profiler
from workbench.measure.results import Run, run_from_blocks
from workbench.measure.rig import Rig
from workbench.measure.side import Side
from workbench.workers.protocol import Failure, OutOfMemory

USUAL_SECONDS = 3
BLOCK_SECONDS = 0.2
FEWEST_BLOCKS = 3
MOST_LAYERS_NAMED = 6


def run_alone(rig: Rig, plan: Plan, profiler: Profiler, seconds: float | None = None) -> Run:
    with rig.turn():
        try:
            try:
                return _measure(rig, plan, profiler, seconds)
            except OutOfMemory:
                if all(worker.ended for worker in rig.pool.workers):
                    raise
                rig.pool.release_all()  # suspended workers keep their memory
                return _measure(rig, plan, profiler, seconds)
        except Failure as failure:
            return Run(plan.config, error=rig.cause_of(failure), unit=plan.unit)


def _measure(rig: Rig, plan: Plan, profiler: Profiler, seconds: float | None) -> Run:
    side = Side(plan, rig.on_wait)
    rig.warm_up([side])
    assert side.started
    conditions, began = Conditions(side.worker.pids), time.monotonic()
    fewest, ceiling = (1, seconds) if seconds else (FEWEST_BLOCKS, USUAL_SECONDS)
    while (spent := time.monotonic() - began) < ceiling or len(side.blocks) < fewest:
        rig.monitor.check()
        rig.monitor.report("timing", "Measuring", min(1.0, spent / ceiling))
        side.blocks.append(side.block(BLOCK_SECONDS))
    run = run_from_blocks(
        plan,
        side.blocks,
        rig.hardware.cores,
        warmup=side.started.warmup,
        notes=tuple(notes_on(side)),
        warnings=(
            *rig.warnings,
            *conditions.warnings(),
            *drift_warnings(side.blocks),
            *storage_warnings(plan.config, side.blocks),
        ),
    )
    return profiler.add_to(run, side, rig, afresh=True)


def notes_on(side: Side) -> list[str]:
    """What the user should know of the data and the model, whatever the figures."""
    notes = list(side.plan.notes)
    if started := side.started:
        notes += started.notes
        if (layers := started.unaligned_layers) and side.plan.config["multiple_of_8"]:
            more = len(layers) - MOST_LAYERS_NAMED
            named = ", ".join(layers[:MOST_LAYERS_NAMED]) + (f" and {more} more" * (more > 0))
            notes.append(f"These layers' widths are not multiples of 8: {named}.")
    return notes
