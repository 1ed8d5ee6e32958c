from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.gpu import GROUP
from workbench.knobs.knob import Card, Knob
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OR_DEFAULT
from workbench.outline.outline import Outline, Statement


def apply(outline: Outline, value: bool | None) -> Outline:
    mode = "gpu_private" if value else "global"
    line = f'os.environ["TF_GPU_THREAD_MODE"] = "{mode}"'
    return outline.with_statement(Statement("process", line, imports=("import os",), early=True))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if outline.situation.hardware.gpu:
        yield Proposal({"gpu_private_threads": True}, 0.05 * found.step_cost)


KNOB = Knob(
    "gpu_private_threads",
    GROUP,
    OR_DEFAULT,
    None,
    Card(
        does="Gives each GPU threads of its own to launch kernels.",
        helps="A busy input pipeline delays the launches.",
        backfires="With few cores, the pipeline loses them.",
        hardware="A GPU.",
    ),
    unavailable=needs.no_gpu,
    apply=apply,
    propose=propose,
    position=2,
)
