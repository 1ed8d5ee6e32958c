from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob
from workbench.knobs.reading import GROUP
from workbench.knobs.values import Number
from workbench.outline.outline import Outline


def apply(outline: Outline, value: float) -> Outline:
    return outline.with_storage(shard_mb=value)


KNOB = Knob(
    "shard_mb",
    GROUP,
    Number(),
    100.0,
    Card(
        does="Sets the size of the shards that tfrecords writes.",
        helps="Smaller shards give interleave and shuffling more to work with.",
        backfires="Very small shards bring back the cost of opening files.",
    ),
    check=needs.loose_files,
    apply=apply,
    position=6,
)
