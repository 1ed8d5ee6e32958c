from collections.abc import Iterator

from workbench.knobs import requirements as needs
from workbench.knobs.epochs import GROUP, LEAST_SAVING, epoch_seconds
from workbench.knobs.knob import Card, Knob, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.threads import MOST_THREADS
from workbench.knobs.values import Integer
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.stages import Stage

UNLOCKED = 0.6  # about how much of decoding and NumPy runs outside the interpreter's lock
FIRST_TRY = 4


def read(outline: Outline) -> int:
    return outline.train[0].arguments.get("workers") or 1


def check(job: JobFacts) -> None:
    if job.kind != "script":
        raise Obstacle("It is for a script that gives fit a Sequence or PyDataset.")
    source = job.train.stages[0]
    if source.kind == "generator":
        advice = "A generator gives one batch at a time. Make it a keras.utils.PyDataset."
        raise Obstacle(job.dialect.spelled(advice), job.loop_site)
    if source.kind != "sequence":
        raise Obstacle("The data does not come from a Sequence or PyDataset.")
    if not job.fit:
        raise Obstacle("Only fit runs a Sequence on threads.")
    if source.arguments.get("workers", 1) > 1:
        return
    both = job.dialect.workers_in_fit  # one number then serves validation too
    for stage in (source, *job.validation.stages[: int(both)]):
        if stage.kind == "generator":
            advice = "Threads would share the validation generator. Make it a Sequence."
            raise Obstacle(advice, job.loop_site)
        if stage.kind == "sequence" and stage.shared_state:
            site, what = stage.shared_state
            advice = f"Threads would share {what}. Make each batch from its index alone."
            raise Obstacle(advice, site or stage.site)
        if both and stage.kind == "sequence" and (stage.counts_epochs or stage.varies == "state"):
            advice = (
                f"With threads, {job.dialect.name} may call on_epoch_end twice in an epoch, and "
                "this Sequence keeps a count or another state."
            )
            raise Obstacle(advice, stage.site)


def apply(outline: Outline, value: int) -> Outline:
    def threaded(stage: Stage) -> Stage:
        return stage if stage.shared_state and value > 1 else stage.with_arguments(workers=value)

    if value == 1 and outline.fit.get("use_multiprocessing"):  # or one process would be left
        outline = outline.with_fit(use_multiprocessing=None)
    return outline.with_each("sequence", threaded)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    source = outline.train[0] if outline.train else None
    if not source or source.kind != "sequence":
        return
    wait, seconds = outline.job.worker_wait, epoch_seconds(found)
    lost = wait / seconds if wait and seconds else 0.0
    if source.arguments.get("workers", 1) > 1:
        if lost >= LEAST_SAVING:
            reason = (
                f"With workers, {outline.job.dialect.name} waits {wait:g} s at the end of each "
                "epoch; this knob makes the batches without them."
            )
            yield Proposal({"generator_workers": 1}, min(lost, 0.95), reason, (), ("cache",))
        return
    if any(stage.name == "cache_batches" for stage in outline.train):
        return
    cores = outline.job.hardware.cores
    workers = min(cores, FIRST_TRY)
    saving = found.input_cost * UNLOCKED * (1 - 1 / workers)
    if found.on_storage:
        workers, saving = FIRST_TRY, found.input_cost * (1 - 1 / FIRST_TRY)
    if (saving := saving - lost) >= LEAST_SAVING:
        reason = (
            f"One thread makes every batch of {source.name}, and the steps wait for it; this knob "
            "uses several threads."
        )
        knobs = {"generator_workers": workers}
        largest = {} if found.on_storage else {"generator_workers": cores}
        yield Proposal(knobs, saving, reason, (found.input_bound,), ("cache",), largest)


KNOB = Knob(
    "generator_workers",
    GROUP,
    Integer(1, MOST_THREADS),
    1,
    Card(
        does=(
            "Makes the batches of a Sequence, PyDataset or ImageDataGenerator on this many "
            "threads. Random augmentation gets different, equivalent draws."
        ),
        helps="The steps wait for code that reads files or runs in Pillow, OpenCV or NumPy.",
        backfires=(
            "Plain Python holds the GIL, and gains little. Refused where batches share a buffer, "
            "file or seed, as an image and its mask may. ImageDataGenerator's seed= no longer "
            "makes runs repeatable. From 2.11, Keras 2 then waits 5 s after each epoch."
        ),
        hardware="More than one core.",
    ),
    read=read,
    check=check,
    caution=needs.one_core,
    apply=apply,
    propose=propose,
    traits=Trait.REORDERS | Trait.EDITS_STAGES,
    position=5,
)
