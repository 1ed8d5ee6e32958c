from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from workbench.knobs.kernels import GROUP
from workbench.knobs.knob import Card, Conflict, Knob, Purpose, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline, Statement
from workbench.outline.snippets import Snippet

if TYPE_CHECKING:  # only the script runs the snippet
    import keras

SNIPPET = Snippet(__file__, "channels_first")


def check(job: JobFacts) -> None:
    if job.kind == "script":
        raise Obstacle("It rebuilds the model from new layers, which your script would not see.")
    if job.model.fixed_layout:
        raise Obstacle(job.model.fixed_layout)


def caution(job: JobFacts) -> str | None:
    return None if job.hardware.gpu else "This job runs on a CPU; expect a gain on a GPU."


def apply(outline: Outline, value: str) -> Outline:
    line = f'{{model}} = with_layout({{model}}, "{value}")'
    return outline.with_statement(Statement("built", line, (SNIPPET,), early=True))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if outline.job.hardware.gpu:
        yield Proposal({"data_format": "channels_first"}, 0.03 * found.compute, depends_on=("amp",))


KNOB = Knob(
    "data_format",
    GROUP,
    OneOf(("channels_last", "channels_first")),
    "channels_last",
    Card(
        does="Lays images out as NHWC or NCHW inside the model. Its inputs stay NHWC.",
        helps="NCHW suits float32 convolutions in cuDNN.",
        backfires="Tensor Cores and CPUs prefer NHWC, and TensorFlow often transposes itself.",
    ),
    check=check,
    caution=caution,
    apply=apply,
    propose=propose,
    conflicts=(
        Conflict(
            lambda k, job: (
                k["data_format"] == "channels_first" and not (k["tf_function"] or job.hardware.gpu)
            ),
            "On a CPU, Keras compiles each NCHW convolution, so that needs tf_function=True.",
        ),
    ),
    traits=Trait.ROUNDS,
    held={Purpose.INFERENCE: "channels_last"},
    position=5,
)


# --- Snippet: channels_first ---


SPATIAL_LAYERS = (
    "Conv2D Conv2DTranspose DepthwiseConv2D SeparableConv2D MaxPooling2D AveragePooling2D "
    "GlobalMaxPooling2D GlobalAveragePooling2D ZeroPadding2D Cropping2D UpSampling2D"
)
ELEMENTWISE_LAYERS = "Activation Add LeakyReLU Multiply ReLU"


def with_layout(model: keras.Model, layout: str) -> keras.Model:
    """The model with this layout inside wherever its layers allow. Its ends stay as they are."""
    there, back, axis = (3, 1, 2), (2, 3, 1), 1
    if layout == "channels_last":
        there, back, axis = back, there, 3
    twins: dict[int, tuple] = {}  # by a tensor's id: that tensor, and its form in the new layout

    def rebuilt(layer: Any) -> Any:
        if isinstance(layer, keras.Function | keras.Sequential) and layer.built:
            return with_layout(layer, layout)
        if type(layer) is keras.layers.BatchNormalization:
            on_images = layer.input_spec.ndim == 4 and layer.axis % 4 == 4 - axis
            changes: dict[str, Any] = {"axis": axis} if on_images else {}
        else:
            spatial = type(layer).__name__ in SPATIAL_LAYERS.split()
            on_images = spatial and layer.data_format != layout
            changes = {"data_format": layout} if on_images else {}
        if not changes or getattr(layer, "activation", None) is keras.activations.softmax:
            return layer
        originals[layer.name] = layer
        return type(layer).from_config(layer.get_config() | changes)

    def turn(order: tuple, policy: Any) -> keras.Layer:
        # Named here, since an automatic name may be one that a loaded model has.
        return keras.layers.Permute(order, dtype=policy, name=f"{layout}_{len(twins)}")

    def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
        inputs = keras.tree.flatten(args)
        passes_through = (
            type(layer).__name__ in ELEMENTWISE_LAYERS.split()
            and getattr(layer, "activation", None) is not keras.activations.softmax
            and all(id(tensor) in twins for tensor in inputs)
        )
        if layer.name not in originals and not passes_through:
            return layer(*args, **kwargs)
        policy = getattr(layer, "dtype_policy", inputs[0].dtype)
        if id(inputs[0]) not in twins:
            twins[id(inputs[0])] = (inputs[0], turn(there, policy)(inputs[0]))
        turned = layer(*keras.tree.map_structure(lambda x: twins[id(x)][1], args), **kwargs)
        if layer.name in originals:
            layer.set_weights(originals[layer.name].get_weights())
        if len(turned.shape) < 4:
            return turned
        # Where only turned layers follow, nothing uses this tensor, and Keras leaves it out.
        as_before = turn(back, policy)(turned)
        twins[id(as_before)] = (as_before, turned)
        return as_before

    originals: dict[str, Any] = {}
    ends = (model.inputs[0], model.outputs[0])
    if not isinstance(model, keras.Sequential):
        ends = (model.input, model.output)
    graph = keras.Model(*ends, name=model.name)
    clone = keras.models.clone_model(graph, clone_function=rebuilt, call_function=call)
    if model.compiled:  # with a new optimizer, since the old one belongs to the old weights
        optimizer = type(model.optimizer).from_config(model.optimizer.get_config())
        clone.compile(**model._compile_config.config | {"optimizer": optimizer})
    return clone
