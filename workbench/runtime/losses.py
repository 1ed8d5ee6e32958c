"""Works out the loss and label format that fit a model's outputs, or asks."""

from typing import Any

import numpy as np
import tensorflow as tf

from workbench.errors import WorkbenchError
from workbench.runtime.adapter import keras


def is_whole(labels: Any) -> bool:
    """Whether each example has one label, which could be a class index."""
    values = np.asarray(labels)
    one_each = values.size == len(values)
    binary = np.isin(values, (0, 1)).all()
    return one_each and bool(binary or (labels.dtype.is_integer and values.min() >= 0))


def is_one_hot(labels: Any) -> bool:
    values = np.asarray(labels, dtype=float)
    return values.ndim == 2 and values.shape[1] > 1 and _are_probabilities(values)


def check_classifier(outputs: Any, num_classes: int) -> None:
    if not isinstance(outputs, tf.Tensor) or outputs.shape.rank != 2:
        shapes = tf.nest.map_structure(lambda output: tuple(output.shape), outputs)
        raise WorkbenchError(
            f"With data=, the model must give one score for each class. Its output is {shapes}. "
            "Add pooling and a Dense layer, or pass your own dataset=."
        )
    width = outputs.shape[-1]
    if width < num_classes and (width, num_classes) != (1, 2):
        raise WorkbenchError(
            f"The model has {width} outputs, and the data has {num_classes} classes. "
            f"Give it a last layer with {num_classes}."
        )


def infer(model: Any, outputs: Any, labels: Any) -> str:
    """Return the source text of the loss that fits the model's outputs and the labels."""
    tensors = isinstance(outputs, tf.Tensor) and isinstance(labels, tf.Tensor)
    if tensors and outputs.shape.rank == 2 and labels.dtype.is_numeric:
        logits = not _are_probabilities(np.asarray(outputs, dtype=float))
        if outputs.shape[-1] == 1 and np.isin(labels, (0, 1)).all():
            return f"keras.losses.BinaryCrossentropy(from_logits={not ends_in_sigmoid(model)})"
        if outputs.shape[-1] > 1 and is_whole(labels):
            logits = logits and not ends_in_sigmoid(model)
            return f"keras.losses.SparseCategoricalCrossentropy(from_logits={logits})"
        if labels.shape == outputs.shape and is_one_hot(labels):
            return f"keras.losses.CategoricalCrossentropy(from_logits={logits})"
    raise WorkbenchError(
        "The labels are not classes that fit the model's outputs, so the loss cannot be worked "
        "out. Pass loss=, such as loss='mse', or compile the model."
    )


def wants_one_hot(loss: Any, outputs: Any) -> bool:
    if isinstance(loss, list | tuple | dict):
        loss = tf.nest.flatten(loss)[0]
    if loss is None or outputs.shape[-1] == 1:
        return False
    # A batch of 7, unlike one as wide as the output, cannot broadcast against it by chance.
    rows = 7 if outputs.shape[-1] != 7 else 5
    scores = tf.cast(tf.repeat(outputs[:1], rows, axis=0), tf.float32)
    function = keras.losses.get(loss)
    try:
        function(tf.one_hot([0] * rows, outputs.shape[-1]), scores)
    except (ValueError, TypeError, tf.errors.InvalidArgumentError):
        return False
    return True


def _are_probabilities(rows: Any) -> bool:
    return bool((rows >= 0).all() and np.allclose(rows.sum(axis=-1), 1, atol=0.02))


def ends_in_sigmoid(model: Any) -> bool:
    last = model
    while getattr(last, "layers", None):
        last = last.layers[-1]
    return getattr(last, "activation", None) is keras.activations.sigmoid
