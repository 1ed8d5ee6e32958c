from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob
from workbench.knobs.proposal import KERNEL_CHOICES, Findings, Proposal
from workbench.knobs.threads import GROUP, MOST_THREADS, pool_of
from workbench.knobs.values import Integer
from workbench.outline.outline import Outline


def apply(outline: Outline, value: int) -> Outline:
    return outline.with_statement(pool_of("inter", value), wanted=value)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if not outline.job.hardware.gpu:
        yield Proposal({"inter_op_threads": 1}, 0.045 * found.step_cost, depends_on=KERNEL_CHOICES)


KNOB = Knob(
    "inter_op_threads",
    GROUP,
    Integer(0, MOST_THREADS),
    0,
    Card(
        does="Sets the threads that run independent operations in parallel. 0 is automatic.",
        helps="The model has parallel branches, or too many threads are competing.",
        backfires="With one thread, a slow operation holds up all others.",
    ),
    read=lambda outline: outline.job.tf_config.get("inter_op_parallelism", 0),
    caution=needs.one_core,
    apply=apply,
    propose=propose,
    position=2,
)
