from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from workbench.knobs.knob import Card, Conflict, Knob, Purpose, Trait
from workbench.knobs.layer_patches import PATCHING, layers_in, patch_for_steps
from workbench.knobs.model_work import GROUP
from workbench.knobs.proposal import KERNEL_CHOICES, Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline, Statement
from workbench.outline.snippets import Snippet

if TYPE_CHECKING:  # only the script runs the snippet
    import keras
    import tensorflow as tf

SAVING = 0.35  # of the arithmetic's time, where every convolution has such a batch norm
SNIPPET = Snippet(__file__, "fold_frozen")
STATEMENT = Statement("built", "fold_frozen_norms({model})", (*PATCHING, SNIPPET))


def check(job: JobFacts) -> None:
    if job.looked_at and not job.model.foldable:
        raise Obstacle("The model has no frozen batch norm that follows a convolution.")


def apply(outline: Outline, value: bool) -> Outline:
    return outline.with_statement(STATEMENT, value)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    share = outline.job.model.foldable
    if not share or found.knobs_on & {"frozen_features", "frozen_augmentation"}:
        return
    if found.config.get("model.frozen") is False:
        return
    if found.config.get("xla") is not True:  # which fuses them itself
        reason = (
            "Each frozen batch norm makes its own passes over a feature map; this knob merges it "
            "into the convolution before it."
        )
        saving = SAVING * share * found.step_cost
        yield Proposal({"fold_frozen": True}, saving, reason, depends_on=KERNEL_CHOICES)


KNOB = Knob(
    "fold_frozen",
    GROUP,
    OneOf(),
    False,
    Card(
        does=(
            "Folds each frozen batch norm into the convolution before it, during tracing. Weights "
            "and saved or exported models are unchanged."
        ),
        helps="A frozen base must run in each step, as after augmentation.",
        backfires="XLA fuses them anyway, and an eager step is left alone.",
    ),
    read=lambda outline: outline.has_statement(STATEMENT),
    check=check,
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
    traits=Trait.ROUNDS,
    held={Purpose.INFERENCE: False},
    position=3,
)


# --- Snippet: fold_frozen ---


def fold_frozen_norms(model: keras.Model) -> None:
    """Scale small kernels, and not large feature maps. No weight changes, nor the saved model."""
    call = model.call

    def folded_call(*args: object, **kwargs: object) -> object:
        pairs = [] if tf.executing_eagerly() else foldable_pairs(model)  # as frozen by now
        for conv, norm in pairs:
            conv.call = functools.partial(folded_conv, conv, norm)
            norm.call = lambda inputs, **_: inputs
        try:
            return call(*args, **kwargs)
        finally:
            for conv, norm in pairs:
                del conv.call, norm.call

    patch_for_steps(model, "call", folded_call)


def foldable_pairs(model: keras.Model) -> list[tuple[keras.Layer, keras.Layer]]:
    """Each convolution whose output goes to a frozen batch norm, and nowhere else."""
    graphs = [x for x in layers_in(model) if isinstance(x, keras.Function)]
    graphs += [x._functional for x in layers_in(model) if getattr(x, "_functional", None)]
    graphs = list({id(x): x for x in graphs}.values())
    nodes = [node for x in graphs for level in x._nodes_by_depth.values() for node in level]
    uses = [id(x) for node in nodes for x in (node.operation, *node.input_tensors)]
    uses += [id(output) for x in graphs for output in x.outputs]
    pairs = []
    for node in nodes:
        norm = node.operation
        if type(norm) is keras.layers.BatchNormalization and not norm.trainable:
            conv = node.input_tensors[0]._keras_history.operation
            if (
                type(conv) in (keras.layers.Conv2D, keras.layers.DepthwiseConv2D)
                and conv.activation is keras.activations.linear
                and (conv.data_format, norm.axis % 4) == ("channels_last", 3)
                and all(uses.count(id(x)) == 1 for x in (conv, norm, node.input_tensors[0]))
            ):
                pairs.append((conv, norm))
    return pairs


def folded_conv(conv: keras.Layer, norm: keras.Layer, inputs: tf.Tensor) -> tf.Tensor:
    gamma, beta, mean, variance, kernel, bias = (
        tf.cast(x, "float32")
        for x in (
            norm.gamma if norm.scale else 1,
            norm.beta if norm.center else 0,
            norm.moving_mean,
            norm.moving_variance,
            conv.kernel,
            conv.bias if conv.use_bias else 0,
        )
    )
    scale = gamma * tf.math.rsqrt(variance + norm.epsilon)
    if isinstance(conv, keras.layers.DepthwiseConv2D):
        kernel = tf.cast(kernel * tf.reshape(scale, kernel.shape[-2:]), inputs.dtype)
        options = conv.strides, conv.padding, conv.data_format, conv.dilation_rate
        outputs = keras.ops.depthwise_conv(inputs, kernel, *options)
    else:
        outputs = conv.convolution_op(inputs, tf.cast(kernel * scale, inputs.dtype))
    return tf.nn.bias_add(outputs, tf.cast((bias - mean) * scale + beta, inputs.dtype))
