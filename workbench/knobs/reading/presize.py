from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.reading import GROUP
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline


def apply(outline: Outline, value: bool) -> Outline:
    outline = outline.with_storage(resized=True)
    return outline.with_each("read shards", lambda s: s.with_arguments(compression_type=None))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if (share := found.stages("decode", "resize")) > 0.2:
        yield Proposal({"presize": True}, 0.8 * share * found.input_cost)


KNOB = Knob(
    "presize",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Resizes the training images once, ahead of training, and stores them as JPEGs.",
        helps="The photos are far larger than the model's input, and too many to cache.",
        backfires="Pixels change slightly, and each image size needs its own copy.",
        changes_learning=True,
    ),
    check=needs.built_in_pipeline,
    apply=apply,
    propose=propose,
    position=3,
)
