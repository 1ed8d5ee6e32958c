from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob, Purpose, Trait
from workbench.knobs.proposal import KERNEL_CHOICES, Findings, Proposal
from workbench.knobs.threads import GROUP, MOST_THREADS, automatic, pool_of
from workbench.knobs.values import Integer
from workbench.outline.outline import Outline


def apply(outline: Outline, value: int) -> Outline:
    return outline.with_statement(pool_of("intra", value), wanted=value)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    hardware = outline.job.hardware
    on_cpu = 0.0 if hardware.gpu else found.compute
    yield from automatic("intra_op_threads", outline, found, on_cpu, found.pipeline_bound)
    yield Proposal({"intra_op_threads": 0, "inter_op_threads": 0}, 0.1 * found.step_cost)
    if hardware.cores > 2 and not hardware.gpu:
        half = {"intra_op_threads": hardware.cores // 2}
        yield Proposal(half, 0.04 * found.step_cost, depends_on=KERNEL_CHOICES)


KNOB = Knob(
    "intra_op_threads",
    GROUP,
    Integer(0, MOST_THREADS),
    0,
    Card(
        does="Sets the threads that split one operation across cores. 0 is automatic.",
        helps="The job shares its cores, or its operations are too small to split.",
        backfires="Too few leave cores idle; too many fight over them.",
    ),
    read=lambda outline: outline.job.tf_config.get("intra_op_parallelism", 0),
    caution=needs.one_core,
    apply=apply,
    propose=propose,
    traits=Trait.ROUNDS,
    held={Purpose.INFERENCE: 0},
    position=1,
)
