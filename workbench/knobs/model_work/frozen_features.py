from collections.abc import Iterator
from dataclasses import replace

from workbench.knobs.knob import Card, Knob, Situation, Trait
from workbench.knobs.model_work import GROUP
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline import parts
from workbench.outline.outline import Outline, Statement, shared_snippet
from workbench.outline.situation import FrozenBase

FUNCTION = "fit_on_features"
LEAST_SHARE = 0.3  # of the model's arithmetic
HEAD_COST = 0.1  # of an epoch: what is left of it however small the head is
TRAITS = Trait.REORDERS | Trait.REPLACES_INPUTS | Trait.ONE_DEVICE


def apply(outline: Outline, value: bool) -> Outline:
    statement = Statement("fit", FUNCTION, (shared_snippet(FUNCTION),), key=FUNCTION)
    shuffle = outline.situation.model_work.shuffle
    if shuffle not in (None, outline.fit.get("shuffle", True)):
        outline = replace(outline, fit={**outline.fit, "shuffle": shuffle})
    return outline.with_statement(statement)


def saving(base: FrozenBase, outline: Outline, found: Findings) -> float:
    """Of each epoch but the first. The input pipeline goes too, and most of the saving to disk."""
    epochs = outline.fit.get("epochs", 1) - outline.fit.get("initial_epoch", 0)
    if base.obstacle or base.share < LEAST_SHARE or epochs < 2:
        return 0.0
    shares = found.epoch_shares or {parts.STEPS: found.step_cost, parts.INPUT: found.input_cost}
    in_model = sum(shares.get(part, 0.0) for part in (parts.STEPS, parts.VALIDATION))
    gone = (parts.INPUT, parts.EPOCH_START, parts.callback_part("ModelCheckpoint"))
    return (1 - HEAD_COST) * (base.share * in_model + sum(shares.get(x, 0.0) for x in gone))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if share := saving(outline.situation.model_work.base, outline, found):
        reason = "The frozen base computes the same features in every epoch."
        yield Proposal({"frozen_features": True}, share, reason)


def unavailable(situation: Situation) -> str | None:
    return situation.model_work.base.obstacle


KNOB = Knob(
    "frozen_features",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Runs a frozen base once for each example, and trains the head on what it gives. "
        "Callbacks, checkpoints and later code still get the whole model. Checkpoints are "
        "written once a minute, and at the end.",
        helps="Transfer learning for several epochs, with nothing random ahead of the head.",
        backfires="The features are held in memory, and all are computed before the first step, "
        "also when it is measured.",
    ),
    unavailable=unavailable,
    apply=apply,
    propose=propose,
    traits=TRAITS,
    position=1,
)
