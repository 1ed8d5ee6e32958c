from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.input import GROUP
from workbench.knobs.knob import Card, Knob, Phase, Trait
from workbench.knobs.pipelines import READING_ROLES, reading_records
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.stages import ahead_of_reading, has_stage


def read(outline: Outline) -> bool:
    return outline.storage.sharded or (
        outline.job.kind == "script" and outline.job.train.reads_records
    )


def check(job: JobFacts) -> None:
    if job.kind != "script" or job.train.reads_records:
        return needs.loose_files(job)
    source = job.train.stages[0]
    if source.kind == "arrays":
        raise Obstacle("The data is in memory, and no files are read.")
    if source.kind == "from_tensor_slices" and source.file_bytes is None:
        raise Obstacle("The pipeline does not begin with a list of files on this machine.")
    for data in (job.train, job.validation):
        if has_stage(data.stages, "zip") and data.stages[0].random:
            advice = (
                "This list is zipped with another, and both are shuffled alike. Give "
                "from_tensor_slices both sorted lists, and shuffle the pairs."
            )
            raise Obstacle(advice, data.stages[0].site)
    # A shuffle ahead of the map will hold the files' bytes, and no longer their names.
    shuffles = [s for s in ahead_of_reading(job.train.stages) if s.kind == "shuffle"]
    held = sum(min(s.arguments.get("buffer_size", 0), source.count or 0) for s in shuffles)
    if source.kind == "list_files" and source.random and source.count:
        held += source.count
    size, site = held * (source.file_bytes or 0), (shuffles or [source])[0].site
    fix = "Shuffle the list of files once, and give the dataset's shuffle a smaller buffer."
    needs.room(job, "Records are read in order, so the shuffle", size, fix, site)


def apply(outline: Outline, value: bool) -> Outline:
    if outline.job.kind == "images":
        outline = outline.without(*READING_ROLES).with_stages(*reading_records())
    return outline.with_storage(sharded=value)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    share = found.stages("read")
    saving = 0.7 * share * found.input_cost
    if share >= 0.3:
        reason = (
            f"Reading takes {share:.0%} of the input time; this knob packs the files into a few "
            "large TFRecord files, which read faster."
        )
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
        backfires=(
            "Files in the OS cache gain nothing. It stores a second copy, rewritten whenever a "
            "script's list of files changes."
        ),
    ),
    read=read,
    check=check,
    apply=apply,
    propose=propose,
    traits=Trait.REORDERS,
    phase=Phase.SOURCE,
    position=1,
)
