from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from workbench.knobs.kernels import GROUP
from workbench.knobs.knob import Card, Knob, Purpose, Trait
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

STATEMENT = Statement(
    "built", "fuse_batch_norms({model})", (*PATCHING, Snippet(__file__, "fused_batch_norm"))
)


def check(job: JobFacts) -> None:
    if job.dialect.fuses_batch_norm:
        raise Obstacle(f"{job.dialect.name} runs each batch norm as one kernel already.")
    if not job.model.has_batch_norm:
        raise Obstacle(
            "The model has no batch norm to fuse: one on images, trainable, and made before "
            "build()."
        )


def apply(outline: Outline, value: bool) -> Outline:
    return outline.with_statement(STATEMENT, value)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    config, on_gpu = found.config, outline.job.hardware.gpu
    if "fused_batch_norm" not in config:  # a trace alone does not tell whether there are any
        return
    alone, compiled = {"fused_batch_norm": True}, config.get("xla") is True
    if (on_gpu or config.get("onednn")) and not compiled:
        reason = "Each batch norm runs as a dozen operations; this knob runs it as one fast kernel."
        yield Proposal(alone, 0.22 * found.compute, reason, (found.pipeline_bound,), KERNEL_CHOICES)
        return
    yield Proposal(alone, 0.15 * found.compute, depends_on=KERNEL_CHOICES)
    if not on_gpu:  # oneDNN has the fast kernel, and XLA would bypass both
        no_xla = {"xla": False} if compiled else {}
        yield Proposal({"onednn": True, **alone, **no_xla}, 0.35 * found.compute)


KNOB = Knob(
    "fused_batch_norm",
    GROUP,
    OneOf(),
    False,
    Card(
        does=(
            "Runs each batch norm as one kernel, not Keras 3's dozen operations. Weights and "
            "saved or exported models keep ordinary layers."
        ),
        helps="With cuDNN or oneDNN, which have a fast kernel for it.",
        backfires="TensorFlow's plain CPU kernel gains little, and XLA fuses it anyway.",
    ),
    read=lambda outline: outline.has_statement(STATEMENT),
    check=check,
    apply=apply,
    propose=propose,
    traits=Trait.ON_THE_MODEL | Trait.SWAPS_KERNELS | Trait.ROUNDS,
    held={Purpose.INFERENCE: False},
    position=3,
)


# --- Snippet: fused_batch_norm ---


def fuse_batch_norms(model: keras.Model) -> None:
    """Train each batch norm with one kernel. The layers still save as ordinary ones."""
    for layer in layers_in(model):
        if type(layer) is keras.layers.BatchNormalization:
            patch_for_steps(layer, "call", functools.partial(fused_call, layer))


def fused_call(
    layer: keras.Layer, inputs: tf.Tensor, training: bool = False, mask: tf.Tensor | None = None
) -> tf.Tensor:
    on_images = inputs.shape.rank == 4 and layer.axis in (-1, 1, 3) and mask is None
    plain = not (getattr(layer, "renorm", False) or layer.synchronized) and layer.epsilon >= 1e-5
    if not (training and layer.trainable and on_images and plain):
        return type(layer).call(layer, inputs, training, mask)
    channels = inputs.shape[layer.axis]
    outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
        inputs,
        scale=layer.gamma if layer.scale else tf.ones(channels),
        offset=layer.beta if layer.center else tf.zeros(channels),
        epsilon=layer.epsilon,
        data_format="NCHW" if layer.axis == 1 else "NHWC",
    )
    # The kernel divides the variance by n - 1, and Keras by n.
    variance *= 1 - channels / tf.cast(tf.size(inputs), tf.float32)
    for moving, batch in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
        moving.value.assign_sub((moving.value - batch) * (1 - layer.momentum))
    return tf.cast(outputs, layer.compute_dtype)
