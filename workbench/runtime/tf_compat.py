"""The parts of TensorFlow that its older versions lack, or keep elsewhere."""

import importlib
import os
from typing import Any

import tensorflow as tf
from tensorflow.python.util import lazy_loader

LEGACY = "TF_USE_LEGACY_KERAS"
# The function that traces a tf.function, by the end of its file's path in each version.
TRACERS = {
    "polymorphic_function/tracing_compilation.py": "_create_concrete_function",
    "polymorphic_function/tracing_compiler.py": "_create_concrete_function",
    "tensorflow/python/eager/function.py": "_create_graph_function",
}


def _moved(name: str, earlier: str, later: str) -> Any:
    found = getattr(importlib.import_module(f"tensorflow.python.{earlier}"), name, None)
    return found or getattr(importlib.import_module(f"tensorflow.python.{later}"), name)


could_possibly_record = _moved("could_possibly_record", "eager.tape", "eager.record")
maybe_set_static_shape = _moved("maybe_set_static_shape", "framework.tensor_util", "ops.shape_util")


def asks_for_tf_keras() -> bool:
    """Tell whether `tf.keras` would now be `tf_keras`. Using that name would settle it for good."""
    has_choice = hasattr(lazy_loader, "KerasLazyLoader")
    return has_choice and os.environ.get(LEGACY) in ("true", "True", "1")


def is_numeric(dtype: Any) -> bool:
    return bool(dtype.is_integer or dtype.is_floating or dtype.is_complex)


def sync_device() -> None:
    """Wait until the current device has run its kernels."""
    if hasattr(tf.raw_ops, "SyncDevice"):
        tf.raw_ops.SyncDevice()
    else:
        (tf.zeros(1) + 1).numpy()  # which is queued behind them
