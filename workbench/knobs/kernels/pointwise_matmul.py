from collections.abc import Iterator

from workbench.knobs.kernels import GROUP
from workbench.knobs.knob import Card, Conflict, Knob, Purpose, Situation
from workbench.knobs.proposal import KERNEL_CHOICES, Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline, Statement, shared_snippet

SAVED = 0.15  # of the step of a model whose arithmetic is all in such convolutions
DEPENDS_ON = (*KERNEL_CHOICES, "frozen_features", "frozen_augmentation")  # which skip the base


def apply(outline: Outline, value: bool) -> Outline:
    snippet = shared_snippet("pointwise_matmul")
    return outline.with_statement(Statement("built", "multiply_pointwise({model})", (snippet,)))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    situation, config = outline.situation, found.config
    if situation.hardware.gpu or not config.get("onednn") or config.get("xla") is True:
        return
    if found.convolutional and (share := situation.model_work.pointwise):
        reason = "Most of the arithmetic is in 1x1 convolutions, which are matrix products."
        saving, bounds = SAVED * share * found.compute, (found.pipeline_bound,)
        knobs = {"pointwise_matmul": True}
        yield Proposal(knobs, saving, reason if share > 0.5 else "", bounds, DEPENDS_ON)


def unavailable(situation: Situation) -> str | None:
    if situation.model_work.pointwise or not situation.looked_at:
        return None
    return "The model has no 1x1 convolution with a stride of 1."


def caution(situation: Situation) -> str | None:
    return (
        "This job runs on a GPU; expect a gain only on a CPU." if situation.hardware.gpu else None
    )


KNOB = Knob(
    "pointwise_matmul",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Runs each 1x1 convolution as the matrix product that it is. The weights, and the "
        "saved model, stay those of ordinary layers.",
        helps="MobileNets and other models made mostly of them, on a CPU with oneDNN.",
        backfires="TensorFlow's plain CPU kernel does so already.",
    ),
    unavailable=unavailable,
    caution=caution,
    apply=apply,
    propose=propose,
    conflicts=(
        Conflict(
            lambda k, _: k["pointwise_matmul"] and k["data_format"] == "channels_first",
            "pointwise_matmul multiplies along the last axis, so it needs "
            "data_format='channels_last'.",
        ),
    ),
    held={Purpose.INFERENCE: False},
    position=6,
)
