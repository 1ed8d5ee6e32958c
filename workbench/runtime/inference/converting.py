"""Writes a Keras model in another runtime's format."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from workbench.runtime.adapter import adapter
from workbench.runtime.protocol import Failure


def to_litert(model: Any, calibration: np.ndarray, quantize: str | bool, file: Path) -> None:
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    graph = _as_graph(model).get_concrete_function(_spec(calibration))
    # Left as variables, Keras 3's weights would be neither folded nor quantised.
    frozen = convert_variables_to_constants_v2(graph, lower_control_flow=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen])
    if quantize:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if quantize == "float16":
        converter.target_spec.supported_types = [tf.float16]
    elif quantize in ("int8", "qat"):
        converter.representative_dataset = lambda: ([example[None]] for example in calibration)
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    try:
        file.write_bytes(converter.convert())
    except Exception as error:
        unknown = r"'tf\.(\w+)' op (?:is neither|requires)|not yet supported for op: '(\w+)'"
        _name_unsupported("LiteRT", map("".join, re.findall(unknown, str(error))))
        raise


def to_onnx(model: Any, examples: np.ndarray, file: Path) -> None:
    import onnx
    import tf2onnx

    graph = _as_graph(model)
    converted, _ = tf2onnx.convert.from_function(graph, [_spec(examples)])
    # The converter passes on what it does not know, under TensorFlow's name for it.
    nodes = converted.graph.node
    _name_unsupported("ONNX", (n.op_type for n in nodes if not onnx.defs.has(n.op_type, n.domain)))
    file.write_bytes(converted.SerializeToString())


def _as_graph(model: Any) -> Any:
    for layer in adapter.all_layers(model):
        if hasattr(layer, "use_cudnn"):
            layer.use_cudnn = False  # beside a GPU it traces as CudnnRNNV3, which neither converts
    return tf.function(lambda inputs: model(inputs, training=False))  # or augmentation stays on


def _spec(examples: np.ndarray) -> tf.TensorSpec:
    return tf.TensorSpec((None, *examples.shape[1:]), examples.dtype, "inputs")


def _name_unsupported(runtime: str, operations: Any) -> None:
    if names := ", ".join(sorted(set(operations))):
        raise Failure(f"{runtime} does not support: {names}. Replace it, or use another runtime.")
