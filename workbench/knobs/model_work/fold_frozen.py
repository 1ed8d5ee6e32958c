from collections.abc import Iterator

from workbench.knobs.knob import Card, Conflict, Knob, Purpose, Situation
from workbench.knobs.model_work import GROUP
from workbench.knobs.proposal import KERNEL_CHOICES, Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline, Statement, shared_snippet

SAVING = 0.35  # of the arithmetic's time, where every convolution has such a batch norm


def apply(outline: Outline, value: bool) -> Outline:
    snippet = shared_snippet("fold_frozen")
    return outline.with_statement(Statement("built", "fold_frozen_norms({model})", (snippet,)))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    share = outline.situation.model_work.foldable
    if not share or found.knobs_on & {"frozen_features", "frozen_augmentation"}:
        return
    if found.config.get("model.frozen") is False:
        return
    if found.config.get("xla") is not True:  # which fuses them itself
        reason = "Each frozen batch norm makes its own passes over a feature map."
        saving = SAVING * share * found.step_cost
        yield Proposal({"fold_frozen": True}, saving, reason, depends_on=KERNEL_CHOICES)


def unavailable(situation: Situation) -> str | None:
    if situation.model_work.foldable or not situation.looked_at:
        return None
    return "The model has no frozen batch norm that follows a convolution."


KNOB = Knob(
    "fold_frozen",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Folds each frozen batch norm into the convolution before it, as the step is traced. "
        "The weights, and the saved model, stay as they are.",
        helps="A frozen base must run in each step, as it must behind augmentation.",
        backfires="XLA fuses them anyway, and an eager step is left alone.",
    ),
    unavailable=unavailable,
    apply=apply,
    propose=propose,
    conflicts=(
        Conflict(
            lambda k, _: k["fold_frozen"] and k["data_format"] == "channels_first",
            "fold_frozen needs data_format='channels_last'.",
        ),
        Conflict(
            lambda k, _: k["fold_frozen"] and k.get("model.frozen") is False,
            "fold_frozen acts on a frozen base, so it needs model.frozen=True.",
        ),
    ),
    held={Purpose.INFERENCE: False},
    position=3,
)
