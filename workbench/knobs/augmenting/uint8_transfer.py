from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.augmenting import GROUP
from workbench.knobs.knob import Card, Knob, Purpose
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline


def apply(outline: Outline, value: bool) -> Outline:
    return outline.moved_into_step("scale")


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    share = 0.4 if outline.job.hardware.gpu else 0.1
    yield Proposal({"uint8_transfer": True}, share * found.input_cost, depends_on=("cache",))


KNOB = Knob(
    "uint8_transfer",
    GROUP,
    OneOf(),
    False,
    Card(
        does=(
            "Sends images to the device as uint8, and scales them there, like augment_on='device'."
        ),
        helps="Copying to the device is slow: uint8 is a quarter of the size.",
        backfires="The step does slightly more work.",
    ),
    check=needs.built_in_pipeline,
    apply=apply,
    propose=propose,
    held={Purpose.INFERENCE: False},
    position=3,
)
