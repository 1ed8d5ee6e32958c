from collections.abc import Iterator
from dataclasses import replace

from workbench.knobs.knob import Card, Knob, Situation
from workbench.knobs.model_work import GROUP, frozen_features
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline


def apply(outline: Outline, value: bool) -> Outline:
    outline = frozen_features.apply(outline, value)
    return replace(outline, fit={**outline.fit, "keep_random": False})


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if unavailable(outline.situation):
        return
    if share := frozen_features.saving(outline.situation.model_work.steady_base, outline, found):
        reason = "But for what is random ahead of the head, the frozen base could run only once."
        yield Proposal({"frozen_augmentation": True}, share, reason)


def unavailable(situation: Situation) -> str | None:
    work = situation.model_work
    if work.base == work.steady_base and not work.base.obstacle:
        return "Nothing ahead of the head is random, so frozen_features loses nothing."
    return work.steady_base.obstacle


KNOB = Knob(
    "frozen_augmentation",
    GROUP,
    OneOf(),
    False,
    Card(
        does="As frozen_features, at the price of what is random ahead of the head: the "
        "pipeline's augmentation is drawn once, and that in the model is left out, as is dropout "
        "in the base.",
        helps="Augmentation is all that makes a frozen base run in every epoch.",
        backfires="The head overfits sooner. Race it before you keep it.",
        changes_learning=True,
    ),
    unavailable=unavailable,
    apply=apply,
    propose=propose,
    traits=frozen_features.TRAITS,
    position=2,
)
