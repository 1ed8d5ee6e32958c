"""Every use that workers make of Keras's private parts, and what differs between its versions.

A script's own few uses are in its text, since that must run without the workbench.
"""

import inspect
import platform
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from workbench.runtime.protocol import Failure

# In early versions, keras.Variable is a subclass of what layers and optimizers really make.
VARIABLE = keras.src.backend.Variable
ENQUEUER = keras.src.trainers.data_adapters.py_dataset_adapter.PyDatasetEnqueuer
VERSION = tuple(map(int, keras.__version__.split(".")[:2]))
# Whether train_on_batch reports its own batch. Early versions give the mean of all so far.
BATCH_LOGS = "reset_metrics" in inspect.unwrap(keras.Model.train_on_batch).__code__.co_names


def versions() -> dict[str, str]:
    return {
        "python": platform.python_version(),
        "tensorflow": tf.__version__,
        "keras": keras.__version__,
        "numpy": np.__version__,
    }


def unsupported(what: str) -> Failure:
    return Failure(
        f"The workbench cannot work with Keras {keras.__version__} on TensorFlow "
        f"{tf.__version__}: {what}. Update the workbench, or use a version in docs/limits.md."
    )


def is_keras(thing: Any) -> bool:
    """Tell whether Keras defines a class, a function or an object's class."""
    return str(getattr(thing, "__module__", "")).startswith("keras.")


def all_layers(layer: Any) -> list[Any]:
    """Return the layer, and those inside it at any depth."""
    return list(_private(layer, "_flatten_layers")())


def own_weights(layer: Any) -> list[Any]:
    """Return a layer's weights, without those of the layers inside it."""
    return [*_private(layer, "_trainable_variables"), *_private(layer, "_non_trainable_variables")]


def build_for_training(model: Any, batch: Any) -> None:
    """Make the optimizer's and metrics' variables, from a batch of symbolic tensors."""
    _private(model, "_symbolic_build")(data_batch=batch)


def follows_schedule(optimizer: Any) -> bool:
    return not isinstance(_private(optimizer, "_learning_rate"), VARIABLE)


def count_of_steps(optimizer: Any) -> Any:
    """Return the variable in which an optimizer counts its steps."""
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    return getattr(optimizer, "_iterations", optimizer.iterations)  # that name is from Keras 3.6


def trained_by(optimizer: Any) -> list[Any]:
    """Return the variables that an optimizer has been built for."""
    return list(getattr(optimizer, "_trainable_variables", ()))


def renormalizes(batch_norm: Any) -> bool:
    return getattr(batch_norm, "renorm", False)  # from Keras 3.14


def functional_form(model: Any) -> Any:
    return _private(model, "_functional") if isinstance(model, keras.Sequential) else model


def nodes_of(graph: Any) -> list[Any]:
    """Return each call of a layer in a functional model."""
    return [node for depth in _private(graph, "_nodes_by_depth").values() for node in depth]


def users_of(layer: Any) -> list[Any]:
    """Return the operations that take a layer's output."""
    return [node.operation for node in _private(layer, "_outbound_nodes")]


def maker_of(tensor: Any) -> Any:
    return _private(tensor, "_keras_history").operation


def validation_batches(model: Any) -> int | None:
    """Return the number of validation batches during `fit`, if Keras knows it."""
    return getattr(getattr(model, "_eval_epoch_iterator", None), "num_batches", None)


def drop_unused_batches(enqueuer: Any) -> None:
    """Forget what a PyDataset's workers made ahead. From Keras 3.6, the next pass would get it."""
    if waiting := getattr(enqueuer, "ready_queue", None):
        waiting.queue.clear()


def _private(owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError:
        raise unsupported(f"{type(owner).__name__} has no {name}") from None
