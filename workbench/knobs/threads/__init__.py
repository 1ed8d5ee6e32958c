"""TensorFlow's thread pools."""

from collections.abc import Iterator

from workbench.knobs.proposal import Findings, Proposal
from workbench.outline.outline import Outline, Statement

GROUP = "Threads"
MOST_THREADS = 1024


def pool_of(kind: str, size: int | str) -> Statement:
    line = f"tf.config.threading.set_{kind}_op_parallelism_threads({size})"
    return Statement("process", line, key=f"{kind}_op pool")


def automatic(
    knob: str, outline: Outline, found: Findings, cost: float, bound: float | None
) -> Iterator[Proposal]:
    """Propose 0 for a pool that is held below the cores. `cost` is its share of the step."""
    count, cores = found.config.get(knob), outline.job.hardware.cores
    if isinstance(count, int) and 0 < count < cores:
        reason = f"This thread pool is limited to {count} of {cores} cores; 0 lifts the limit."
        yield Proposal({knob: 0}, 0.7 * cost * (1 - count / cores), reason, (bound,))
