from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.augmenting import GROUP
from workbench.knobs.knob import Card, Knob, Purpose, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.stages import Stage


def check(job: JobFacts) -> None:
    needs.generated_script(job)
    needs.gpu(job)
    if job.kind == "dataset" and job.looked_at and not (job.train.batches or job.train.endless):
        raise Obstacle(
            "It needs your pipeline's length. Add tf.data.experimental.assert_cardinality."
        )


def apply(outline: Outline, value: bool) -> Outline:
    function = 'tf.data.experimental.prefetch_to_device("/gpu:0")'
    return outline.with_stages(Stage("apply", name=function, role="to device"))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if outline.job.hardware.gpu:
        yield Proposal({"prefetch_to_device": True}, 0.3 * found.input_cost)


KNOB = Knob(
    "prefetch_to_device",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Copies the next batch to the GPU while this one trains.",
        helps="The timeline shows the GPU idle during copies.",
        backfires="It takes GPU memory, and must end the pipeline.",
        hardware="A GPU.",
    ),
    check=check,
    apply=apply,
    propose=propose,
    traits=Trait.ONE_DEVICE,
    held={Purpose.INFERENCE: False},
    position=4,
)
