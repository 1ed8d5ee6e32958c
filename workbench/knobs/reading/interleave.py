from collections.abc import Iterator
from typing import Any

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Conflict, Knob, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.reading import GROUP
from workbench.knobs.values import Count
from workbench.outline.outline import Outline
from workbench.outline.stages import Stage


def apply(outline: Outline, value: Any) -> Outline:
    def interleaved(read: Stage) -> Stage:
        opener = read.name
        if compression := read.arguments.get("compression_type"):
            opener = f'lambda shard: {opener}(shard, "{compression}")'
        arguments = {"cycle_length": value, "num_parallel_calls": value}
        return Stage("interleave", arguments, opener, role=read.role)

    return outline.with_each("read shards", interleaved)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if (share := found.stages("read")) > 0.15:
        cost = share * found.input_cost
        yield Proposal({"interleave": True}, 0.5 * cost, depends_on=("tfrecords",))
        yield Proposal({"tfrecords": True, "interleave": True}, 0.6 * cost)


KNOB = Knob(
    "interleave",
    GROUP,
    Count(),
    False,
    Card(
        does="Reads several shards at once.",
        helps="One stream cannot fill the storage's bandwidth, as over a network.",
        backfires="A hard disk has to seek between the shards.",
    ),
    check=needs.built_in_pipeline,
    apply=apply,
    propose=propose,
    conflicts=(
        Conflict(
            lambda k, job: (
                k["interleave"]
                and job.looked_at
                and not (k["tfrecords"] or job.train.reads_records)
            ),
            "interleave reads shards, so it needs tfrecords=True.",
        ),
    ),
    traits=Trait.REORDERS,
    position=5,
)
