from collections.abc import Iterator

from workbench.knobs.arrays import as_datasets, check_arrays
from workbench.knobs.epochs import GROUP, LEAST_SAVING, epoch_seconds, start_share
from workbench.knobs.knob import Card, Knob, Phase, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline
from workbench.outline.parts import VALIDATION

START_SECONDS = 0.03  # about what Keras takes to start a pass over arrays
ROW_SECONDS = 3e-6  # and what a dataset takes to slice and shuffle one row
COMMENT = "Datasets start each epoch far sooner than the pipeline that Keras makes for arrays."


def apply(outline: Outline, value: bool) -> Outline:
    return as_datasets(outline, COMMENT)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    train, seconds = outline.job.train, epoch_seconds(found)
    if not (train.holders and train.examples and seconds) or outline.fit.get("epochs", 1) == 1:
        return
    fixed = start_share(found) + min(found.epoch_shares.get(VALIDATION, 0), START_SECONDS / seconds)
    if (saving := 0.9 * fixed - ROW_SECONDS * train.examples / seconds) >= LEAST_SAVING:
        reason = (
            f"Keras's fixed cost for each pass over arrays takes {found.in_words(fixed)}; "
            "this knob gives fit tf.data datasets, which start sooner."
        )
        yield Proposal({"array_datasets": True}, saving, reason, (), ("steps_per_execution",))


KNOB = Knob(
    "array_datasets",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Gives fit its arrays as tf.data datasets, with the same batch size, split and "
        "shuffling.",
        helps="Many short epochs: Keras starts a costly pipeline for each epoch and validation.",
        backfires="On long arrays, slicing row by row costs more than it saves.",
    ),
    check=check_arrays,
    apply=apply,
    propose=propose,
    remedies="limited by each epoch's start",
    traits=Trait.REORDERS,
    phase=Phase.LAST,
    position=6,
)
