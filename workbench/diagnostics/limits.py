"""What may limit a job besides its input and arithmetic, and what to change by hand."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from workbench.diagnostics.operations import Operation
from workbench.knobs.epochs import refilling_shuffle
from workbench.knobs.proposal import Findings
from workbench.outline.outline import Outline
from workbench.outline.parts import CALLBACK, EPOCH_START, VALIDATION
from workbench.outline.stages import NOT_TF_DATA
from workbench.runtime.tracing import AUGMENTING

Verdict = Literal[
    "input-bound",
    "compute-bound",
    "overhead-bound",
    "limited by storage",
    "limited by validation",
    "limited by a callback",
    "limited by each epoch's start",
    "limited by compiling",
    "limited by recompiling",
    "limited by small calls",
    "limited by padding",
    "limited by the optimizer",
    "limited by other code",
    "not input-bound",
]

# Shares of the epoch. Validation is useful work, so it takes more to name it.
COSTLY_PART, COSTLY_VALIDATION = 0.2, 0.3

STAGE_REMEDIES = {
    "read": "Keep the data on a local disk, or in a few large files, and read several at once.",
    "decode": "Decode once: cache the decoded examples ahead of shuffling, or store them smaller.",
    "resize": "Resize once: cache the resized examples ahead of shuffling, or store them smaller.",
    "augment": "Augment whole batches, after .batch(), or drop the costliest augmentation.",
    "python": "Do the pipeline's Python work once, ahead of training, or move it to TensorFlow's "
    "own operations.",
}
INPUT_REMEDY = (
    "Do less for each example: batch ahead of any map that can take a batch, and prepare once "
    "what is the same in every epoch."
)
OVERHEAD_REMEDY = "Give each step more work, or use fewer and larger operations in the model."
EPOCH_COST_REMEDY = (
    "Pass the arrays as a tf.data.Dataset, which is built once, or validate less often "
    "(validation_freq=)."
)
STALLING = "mostly idle, until tf.data's autotuning thread wakes"
WITHOUT_STALLS = "A dataset with options.autotune.enabled = False has no such thread."
COMPUTE_REMEDY = "What is left is the model's arithmetic: use a smaller model or input."


@dataclass(frozen=True)
class Limit:
    verdict: Verdict
    cost: float  # the share of the epoch that might be avoided
    cause: str
    remedy: str = ""
    beats_knobs: bool = False  # the remedy is worth naming beside any knob
    part: str = ""  # of the breakdown, where it is about one
    is_minor: bool = False  # it is the most that can be avoided, but other work takes longer

    @property
    def summary(self) -> str:
        if self.is_minor:
            return f"The largest cost that can be avoided: {self.cause}."
        return f"{self.verdict.capitalize()}: {self.cause}."

    @property
    def in_the_step(self) -> bool:
        return self.verdict in ("compute-bound", "overhead-bound", "not input-bound")


def limits_around_steps(found: Findings, outline: Outline | None) -> Iterator[Limit]:
    for part, share in found.epoch_shares.items():
        if part == VALIDATION and share >= COSTLY_VALIDATION:
            remedy = (
                "Validate less often (validation_freq=), on fewer examples, or in larger batches."
            )
            cause = f"validating takes {found.in_words(share)}"
            yield Limit("limited by validation", share, cause, remedy, part=part)
        elif part == EPOCH_START and share >= COSTLY_PART:
            yield replace(_epoch_start(share, found, outline), part=part)
        elif part.startswith(CALLBACK) and share >= COSTLY_PART:
            name = part.removeprefix(CALLBACK)
            cause = f"{name} takes {found.in_words(share)}"
            remedy = f"Have {name} do its work less often, such as every few epochs, or do less."
            yield Limit("limited by a callback", share, cause, remedy, part=part)


def recompiling(share: float) -> Limit:
    cause = f"XLA compiles the step again for each new shape, which takes {share:.0%} of the time"
    remedy = "Pad the batches to one shape, or to a few (bucket_by_sequence_length)."
    return Limit("limited by recompiling", share, cause, remedy, beats_knobs=True)


def with_augmentation(
    limit: Limit, operations: Sequence[Operation], places: Mapping[str, str]
) -> Limit:
    """Names the model's augmentation layers, if they take much of a step that limits the job."""
    shares = Counter[str]()
    for operation in operations:
        if operation.layer_class and operation.layer_class.startswith(AUGMENTING):
            shares.update({operation.layer_class: operation.share})
    if not limit.in_the_step or shares.total() < COSTLY_PART:
        return limit
    [(costliest, _)] = shares.most_common(1)
    place = f" at {places[costliest]}" if costliest in places else ""
    cause = (
        f"{limit.cause}; augmentation layers in the model take {shares.total():.0%} of its "
        f"operations' time, most of all {costliest}{place}"
    )
    remedy = (
        "Move the augmentation layers into a .map() after .batch(), where they run ahead of the "
        f"step if a core is free, or do without {costliest}."
    )
    cost = max(limit.cost, shares.total())
    return replace(limit, cost=cost, cause=cause, remedy=remedy, beats_knobs=True)


def _epoch_start(share: float, found: Findings, outline: Outline | None) -> Limit:
    if outline and (shuffle := refilling_shuffle(outline.train)):
        place = f" at {shuffle.site}" if shuffle.site else ""
        cause = f"{found.in_words(share)} passes while the shuffle{place} fills its buffer"
        remedy = f"Move the shuffle{place} ahead of the map, or give it a smaller buffer."
        return Limit("input-bound", share, cause, remedy)
    job = outline.job if outline else None
    source = job.train.stages[0].kind if job and job.train.stages else ""
    is_stalling = found.stalled > share / 2
    why = STALLING if is_stalling else "as the data is started again"
    if job and job.worker_wait and job.has_workers:
        why = f"as {job.dialect.name} waits {job.worker_wait:g} s for its workers' queue"
        remedy = "Leave workers= and use_multiprocessing= out of this call."
    elif job and job.step and is_stalling:
        remedy = WITHOUT_STALLS
    elif job and job.step:
        why = "or in their first steps"
        remedy = "The workbench does not know why: look at the lines around the steps."
    elif source == "arrays":
        why, remedy = "as Keras starts and ends a pipeline over the arrays", EPOCH_COST_REMEDY
    elif source in NOT_TF_DATA and is_stalling:
        why += ". Keras reads your generator through tf.data"
        remedy = "Give fit a tf.data.Dataset that repeats, and pass steps_per_epoch=."
    elif source in NOT_TF_DATA:
        remedy = "Look at your generator's on_epoch_end, and at how long its first batches take."
    elif outline and outline.endless:
        remedy = "The pipeline runs on from epoch to epoch already, so use fewer and longer epochs."
    else:
        remedy = (
            "Keep one iterator for all epochs: .repeat() the dataset, and pass steps_per_epoch=."
        )
    cause = f"{found.in_words(share)} passes between epochs, {why}"
    return Limit("limited by each epoch's start", share, cause, remedy)
