"""Runs 1x1 convolutions as matrix products."""

import keras
import tensorflow as tf


def multiply_pointwise(model: keras.Model) -> None:
    """Run 1x1 convolutions as matrix products. The layers still save as ordinary ones."""

    def product(inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        channels, filters = kernel.shape[2:]
        rows = tf.reshape(inputs, (-1, channels)) @ tf.reshape(kernel, (channels, filters))
        outputs = tf.reshape(rows, [*tf.unstack(tf.shape(inputs))[:-1], filters])
        return tf.ensure_shape(outputs, [*inputs.shape[:-1], filters])

    for layer in model._flatten_layers():
        if is_pointwise(layer):
            layer.convolution_op = product


def is_pointwise(layer: keras.Layer) -> bool:
    plain = type(layer) is keras.layers.Conv2D and layer.data_format == "channels_last"
    return plain and layer.kernel_size == layer.strides == (1, 1) and layer.groups == 1
