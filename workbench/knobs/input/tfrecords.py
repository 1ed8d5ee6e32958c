from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.input import GROUP
from workbench.knobs.knob import Card, Knob, Phase, Trait
from workbench.knobs.pipelines import READING_ROLES, reading_records
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline


def apply(outline: Outline, value: bool) -> Outline:
    return (
        outline.without(*READING_ROLES).with_stages(*reading_records()).with_storage(sharded=True)
    )


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    share = found.stages("read")
    saving = 0.7 * share * found.input_cost
    if share >= 0.3:
        reason = f"Reading takes {share:.0%} of the input time; a few large files read faster."
        yield Proposal({"tfrecords": True}, saving, reason, (found.input_bound,))
    elif share > 0.15:
        yield Proposal({"tfrecords": True}, saving)


KNOB = Knob(
    "tfrecords",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Reads the encoded images from shards of about 100 MB, not from loose files.",
        helps="Opening files is slow: network storage, hard disks, data larger than memory.",
        backfires="It does nothing for files in the OS cache, and stores a second copy.",
    ),
    unavailable=needs.no_loose_files,
    apply=apply,
    propose=propose,
    traits=Trait.REORDERS,
    phase=Phase.SOURCE,
    position=1,
)
