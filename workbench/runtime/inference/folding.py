"""Folds batch norms into the layers before them."""

from typing import Any

import keras
import numpy as np

from workbench.errors import WorkbenchError
from workbench.runtime.adapter import keras3

layers = keras.layers
FOLDABLE = (
    layers.Conv1D, layers.Conv2D, layers.Conv3D, layers.DepthwiseConv1D, layers.DepthwiseConv2D,
    layers.SeparableConv1D, layers.SeparableConv2D, layers.Dense,
)  # fmt: skip


def is_graph(model: Any) -> bool:
    return isinstance(model, keras.Function | keras.Sequential) and model.built


def folded(model: Any) -> Any:
    if not is_graph(model):
        raise WorkbenchError("Folding needs a functional or sequential model; not a subclass.")
    graph = keras3.functional_form(model)
    norms = _norms_to_fold(graph)
    weights = {}

    def rebuilt(layer: Any) -> Any:
        if is_graph(layer):
            return folded(layer)
        if layer.name not in norms:
            return layer
        weights[layer.name] = _folded_weights(layer, norms[layer.name])
        return type(layer).from_config(layer.get_config() | {"use_bias": True})

    def call(layer: Any, *args: Any, **kwargs: Any) -> Any:
        if any(layer is norm for norm in norms.values()):
            return args[0]
        outputs = layer(*args, **kwargs)
        if layer.name in weights:
            layer.set_weights(weights[layer.name])
        return outputs

    plain = keras.Model(graph.input, graph.output, name=model.name)
    return keras.models.clone_model(plain, clone_function=rebuilt, call_function=call)


def _norms_to_fold(graph: Any) -> dict[str, Any]:
    """Return the batch norms by the name of the layer before, if nothing else uses that."""
    nodes = keras3.nodes_of(graph)
    calls = [node.operation.name for node in nodes]
    uses = [id(tensor) for node in nodes for tensor in node.input_tensors]
    uses += map(id, graph.outputs)
    found = {}
    for node in nodes:
        if type(norm := node.operation) is not layers.BatchNormalization:
            continue
        tensor = node.input_tensors[0]
        before, rank = keras3.maker_of(tensor), len(tensor.shape)
        if (
            type(before) in FOLDABLE
            and before.activation is keras.activations.linear
            and getattr(before, "data_format", "channels_last") == "channels_last"
            and not getattr(before, "lora_enabled", False)
            and norm.axis % rank == rank - 1
            and uses.count(id(tensor)) == calls.count(before.name) == calls.count(norm.name) == 1
        ):
            found[before.name] = norm
    return found


def _folded_weights(layer: Any, norm: Any) -> list[np.ndarray]:
    weights = layer.get_weights()
    bias = weights.pop() if layer.use_bias else 0
    gamma = norm.gamma.numpy() if norm.scale else 1
    beta = norm.beta.numpy() if norm.center else 0
    scale = gamma / np.sqrt(norm.moving_variance.numpy() + norm.epsilon)
    kernel = weights.pop()  # of a separable convolution, the pointwise one
    # A depthwise kernel's outputs run over its last two axes.
    outputs = kernel.shape[-2:] if "Depthwise" in type(layer).__name__ else -1
    shift = (bias - norm.moving_mean.numpy()) * scale + beta
    return [*weights, kernel * scale.reshape(outputs), shift]
