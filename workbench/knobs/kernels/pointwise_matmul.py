from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from workbench.knobs.kernels import GROUP
from workbench.knobs.knob import Card, Conflict, Knob, Purpose, Trait
from workbench.knobs.layer_patches import PATCHING, layers_in, patch_for_steps
from workbench.knobs.proposal import KERNEL_CHOICES, Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline, Statement
from workbench.outline.snippets import Snippet

if TYPE_CHECKING:  # only the script runs the snippet
    import keras
    import tensorflow as tf

SAVED = 0.15  # of the step of a model whose arithmetic is all in such convolutions
DEPENDS_ON = (*KERNEL_CHOICES, "frozen_features", "frozen_augmentation")  # which skip the base
SNIPPET = Snippet(__file__, "pointwise_matmul")
STATEMENT = Statement("built", "multiply_pointwise({model})", (*PATCHING, SNIPPET))


def check(job: JobFacts) -> None:
    if job.looked_at and not job.model.pointwise:
        raise Obstacle("The model has no 1x1 convolution with a stride of 1.")


def apply(outline: Outline, value: bool) -> Outline:
    return outline.with_statement(STATEMENT, value)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    job, config = outline.job, found.config
    if job.hardware.gpu or not config.get("onednn") or config.get("xla") is True:
        return
    if found.convolutional and (share := job.model.pointwise):
        reason = (
            "Most of the arithmetic is in 1x1 convolutions; this knob runs them as matrix products."
        )
        saving, bounds = SAVED * share * found.compute, (found.pipeline_bound,)
        knobs = {"pointwise_matmul": True}
        yield Proposal(knobs, saving, reason if share > 0.5 else "", bounds, DEPENDS_ON)


def caution(job: JobFacts) -> str | None:
    return "This job runs on a GPU; expect a gain only on a CPU." if job.hardware.gpu else None


KNOB = Knob(
    "pointwise_matmul",
    GROUP,
    OneOf(),
    False,
    Card(
        does=(
            "Runs each 1x1 convolution as a matrix product. Weights and saved or exported models "
            "keep ordinary layers."
        ),
        helps="MobileNets and other models made mostly of them, on a CPU with oneDNN.",
        backfires="TensorFlow's plain CPU kernel does so already.",
    ),
    read=lambda outline: outline.has_statement(STATEMENT),
    check=check,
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
    traits=Trait.ON_THE_MODEL | Trait.SWAPS_KERNELS | Trait.ROUNDS,
    held={Purpose.INFERENCE: False},
    position=6,
)


# --- Snippet: pointwise_matmul ---


def multiply_pointwise(model: keras.Model) -> None:
    """Run 1x1 convolutions as matrix products. The layers still save as ordinary ones."""

    def product(inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        channels, filters = kernel.shape[2:]
        rows = tf.reshape(inputs, (-1, channels)) @ tf.reshape(kernel, (channels, filters))
        outputs = tf.reshape(rows, [*tf.unstack(tf.shape(inputs))[:-1], filters])
        return tf.ensure_shape(outputs, [*inputs.shape[:-1], filters])

    for layer in layers_in(model):
        if is_pointwise(layer):
            patch_for_steps(layer, "convolution_op", product)


def is_pointwise(layer: keras.Layer) -> bool:
    plain = type(layer) is keras.layers.Conv2D and layer.data_format == "channels_last"
    return plain and layer.kernel_size == layer.strides == (1, 1) and layer.groups == 1
