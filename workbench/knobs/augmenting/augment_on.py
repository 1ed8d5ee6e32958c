from collections.abc import Iterator
from dataclasses import replace

from workbench.knobs import requirements as needs
from workbench.knobs.augmenting import GROUP
from workbench.knobs.knob import Card, Conflict, Knob, Purpose, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline

MOVED = ("augment", "scale")


def apply(outline: Outline, value: str) -> Outline:
    if value == "device":
        return outline.moved_into_step(*MOVED)
    moved = [stage for stage in outline.train if stage.role in MOVED]
    rest = outline.without(*MOVED).train
    place = 1 + [stage.role for stage in rest].index("batch")
    return replace(outline, train=(*rest[:place], *moved, *rest[place:]))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    saving = 0.6 * (1 - found.stages("read", "decode", "resize")) * found.input_cost
    yield Proposal({"augment_on": "batches"}, saving, depends_on=("cache",))


KNOB = Knob(
    "augment_on",
    GROUP,
    OneOf(("images", "batches", "device")),
    "images",
    Card(
        does=(
            "Augments and scales per image, per batch, or in the training step on the device. "
            "Each image always gets its own random draw."
        ),
        helps="The cost per call outweighs the work, or the CPU is busy and the GPU is not.",
        backfires="On the device it no longer overlaps with the step.",
    ),
    check=needs.built_in_pipeline,
    apply=apply,
    propose=propose,
    conflicts=(
        Conflict(
            lambda k, job: (
                (k["augment"], k["augment_on"]) == ("full", "device")
                and (k["xla"] is True or (k["xla"] and job.hardware.gpu))
            ),
            "XLA has no kernel for the crop of augment='full', so with augment_on='device' that "
            "needs "
            "xla=False.",
        ),
    ),
    traits=Trait.REORDERS,
    held={Purpose.INFERENCE: lambda value: "batches" if value == "device" else value},
    position=2,
)
