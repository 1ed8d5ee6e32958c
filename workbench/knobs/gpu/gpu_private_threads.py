from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.gpu import GROUP
from workbench.knobs.knob import Card, Knob
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OR_DEFAULT
from workbench.outline.outline import Outline, Statement

VARIABLE = "TF_GPU_THREAD_MODE"


def read(outline: Outline) -> bool | None:
    mode = outline.environment.get(VARIABLE)
    return None if mode is None else mode == "gpu_private"


def apply(outline: Outline, value: bool | None) -> Outline:
    mode = "gpu_private" if value else "global"
    if outline.job.kind == "script":  # which may start the GPU in one of its imports
        return outline.with_variable(VARIABLE, None if value is None else mode)
    line = f'os.environ["{VARIABLE}"] = "{mode}"'
    return outline.with_statement(Statement("process", line, imports=("import os",), early=True))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if outline.job.hardware.gpu:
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
    read=read,
    check=needs.gpu,
    apply=apply,
    variable=VARIABLE,
    propose=propose,
    position=2,
)
