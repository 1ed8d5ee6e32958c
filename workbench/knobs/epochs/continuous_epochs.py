from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from workbench.knobs import requirements as needs
from workbench.knobs.epochs import GROUP, LEAST_SAVING, start_share
from workbench.knobs.knob import Card, Knob, Phase, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.stages import Stage

SAVED = 0.7  # of an epoch's start: validation still makes and ends an iterator of its own


def steps_in(outline: Outline) -> int | None:
    """Return the number of steps in a script's epoch, at the edited batch size."""
    train, size = outline.job.train, outline.batch_size
    if outline.job.kind != "script":
        return None
    if not (size and train.examples) or size == train.batch_size:
        return train.batches
    whole, rest = divmod(train.examples, size)
    drops = any(stage.arguments.get("drop_remainder") for stage in outline.train)
    return whole + 1 if rest and not drops else whole


def read(outline: Outline) -> bool:
    """Tell whether the pipeline ends by repeating, and an epoch is just one pass over it."""
    stages = [each for each in outline.train if each.kind not in ("prefetch", "with_options")]
    if len(stages) < 2 or not (steps := outline.fit.get("steps_per_epoch")):
        return False
    *_, one_pass, last = stages
    return _is_endless(last) and one_pass.count == steps


def _is_endless(stage: Stage) -> bool:
    return stage.kind == "repeat" and not stage.arguments


def check(job: JobFacts) -> None:
    if job.kind == "images":
        raise Obstacle("This job's pipeline repeats already.")
    given, train = needs.fit_call(job).arguments, job.train
    if train.stages[0].kind == "sequence":
        raise Obstacle("A Sequence needs its on_epoch_end call, to shuffle or move on.")
    needs.tf_data(job)
    if read(Outline(job, train.stages, fit=given)):
        return
    if train.endless or given.get("steps_per_epoch"):
        raise Obstacle("The pipeline already keeps running from one epoch into the next.")
    epochs, first = given.get("epochs", 1), given.get("initial_epoch", 0)
    if isinstance(epochs, int) and isinstance(first, int) and epochs - first < 2:
        raise Obstacle("This call of fit runs one epoch.")
    has_own_callback = any(each.is_own for each in job.callbacks)
    for stage in train.stages:
        is_steered = stage.reads_variables or (stage.runs_python and has_own_callback)
        if is_steered or stage.varies in ("state", "unknown"):
            advice = (
                "This part of the pipeline may read a value that changes between epochs. If it "
                "kept running, it would read the old value."
            )
            raise Obstacle(advice, stage.site)
    if not train.batches:
        advice = "It needs the pipeline's length. Add tf.data.experimental.assert_cardinality."
        raise Obstacle(advice, train.stages[-1].site)


def apply(outline: Outline, value: bool) -> Outline:
    if not value:
        train = tuple(stage for stage in outline.train if not _is_endless(stage))
        return replace(outline, train=train).with_fit(steps_per_epoch=None)
    # Behind the batch, so that an epoch ends with its short batch and holds each example once.
    train = (*outline.train, Stage("repeat", at_use=True))
    return replace(outline, train=train).with_fit(steps_per_epoch=steps_in(outline))


def steps_per_call(steps: int, wanted: int) -> int:
    """Return the divisor of an epoch's steps that is nearest to the one wanted, as a ratio."""
    divisors = (each for each in range(1, min(steps, 2 * wanted) + 1) if steps % each == 0)
    return min(divisors, key=lambda each: max(each / wanted, wanted / each))


def ordinary(count: int) -> int:
    """Return the power of two from this count up. A script settles for a divisor as it runs."""
    return 1 << (count - 1).bit_length()


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    share, steps = start_share(found), steps_in(outline)
    if outline.endless or not steps or SAVED * share < LEAST_SAVING:
        return
    knobs: dict[str, Any] = {"continuous_epochs": True}
    in_a_call = found.config.get("steps_per_execution", 1)
    if steps % in_a_call:
        knobs["steps_per_execution"] = ordinary(steps_per_call(steps, in_a_call))
    reason = (
        f"Restarting the input pipeline takes {found.in_words(share)}; this knob keeps it "
        "running from one epoch into the next."
    )
    yield Proposal(knobs, SAVED * share, reason, (1 / (1 - share),), ("cache", "prefetch"))


KNOB = Knob(
    "continuous_epochs",
    GROUP,
    OneOf(),
    False,
    Card(
        does=(
            "Repeats a tf.data pipeline and passes steps_per_epoch, so that it never restarts. "
            "Each epoch keeps its examples and its short last batch."
        ),
        helps="Epochs are so short that restarting the pipeline matters.",
        backfires="steps_per_execution falls to a divisor of the epoch's steps, possibly 1.",
    ),
    read=read,
    check=check,
    apply=apply,
    propose=propose,
    traits=Trait.REORDERS,
    phase=Phase.LAST,
    position=1,
)
