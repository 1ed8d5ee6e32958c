from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from workbench.knobs.epochs import GROUP, LEAST_SAVING, start_share
from workbench.knobs.knob import Card, Knob, Phase, Situation, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline, Stage

SAVED = 0.7  # of an epoch's start: validation still makes and ends an iterator of its own


def steps_in(outline: Outline) -> int | None:
    """Of one pass over the data, at the batch size that the knobs have left."""
    situation = outline.situation
    if not situation.epoch:
        return None
    if outline.batch_size in (None, situation.batch_size) or not situation.examples:
        return situation.epoch.steps
    assert outline.batch_size
    whole, rest = divmod(situation.examples, outline.batch_size)
    drops = any(stage.arguments.get("drop_remainder") for stage in outline.train)
    return whole + 1 if rest and not drops else whole


def apply(outline: Outline, value: bool) -> Outline:
    # Behind the batch, so that an epoch ends with its short batch and holds each example once.
    train = (*outline.train, Stage("repeat", at_use=True))
    return replace(outline, train=train, fit={**outline.fit, "steps_per_epoch": steps_in(outline)})


def steps_per_call(steps: int, wanted: int) -> int:
    """The divisor of an epoch's steps that is nearest to the one wanted, as a ratio."""
    divisors = (each for each in range(1, min(steps, 2 * wanted) + 1) if steps % each == 0)
    return min(divisors, key=lambda each: max(each / wanted, wanted / each))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    share, steps = start_share(found), steps_in(outline)
    if outline.endless or not steps or SAVED * share < LEAST_SAVING:
        return
    knobs: dict[str, Any] = {"continuous_epochs": True}
    in_a_call = found.config.get("steps_per_execution", 1)
    if steps % in_a_call:
        knobs["steps_per_execution"] = steps_per_call(steps, in_a_call)
    reason = (
        f"Ending the pipeline, and building and filling it again, takes {share:.0%} of an epoch."
    )
    yield Proposal(knobs, SAVED * share, reason, (1 / (1 - share),), ("cache", "prefetch"))


def unavailable(situation: Situation) -> str | None:
    if situation.epoch:
        return None
    if situation.own_pipeline:
        return "It changes the call of fit in a script: pass script=."
    return "This job's pipeline repeats already."


KNOB = Knob(
    "continuous_epochs",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Repeats a tf.data pipeline and passes steps_per_epoch, so that it runs on from one "
        "epoch into the next. Each epoch keeps its examples and its short last batch.",
        helps="Epochs are so short that ending, building and filling the pipeline shows.",
        backfires="steps_per_execution must divide the steps of an epoch, or Keras runs past its "
        "end. Look at that again when the data changes.",
    ),
    unavailable=unavailable,
    apply=apply,
    propose=propose,
    traits=Trait.REORDERS,
    phase=Phase.LAST,
    position=1,
)
