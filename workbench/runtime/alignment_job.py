"""The jobs of the alignment sweeps: layers of one width, on a repeated batch."""

from typing import Any

import keras
import tensorflow as tf


def dense_model(width: int = 8) -> keras.Model:
    hidden = [keras.layers.Dense(width, "relu") for _ in range(4)]
    return keras.Sequential([keras.Input((256,)), *hidden, keras.layers.Dense(8)])


def dense_batches() -> Any:
    return _repeated((2048, 256))


def conv_model(width: int = 8) -> keras.Model:
    hidden = [keras.layers.Conv2D(width, 3, activation="relu") for _ in range(2)]
    head = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(8)]
    return keras.Sequential([keras.Input((16, 16, 8)), *hidden, *head])


def conv_batches() -> Any:
    return _repeated((256 if tf.config.list_physical_devices("GPU") else 8, 16, 16, 8))


def _repeated(shape: tuple[int, ...]) -> Any:
    batch = tf.random.stateless_uniform(shape, (0, 0)), tf.range(shape[0]) % 8
    return tf.data.Dataset.from_tensors(batch).repeat()
