# --set pointwise_matmul=True --set unroll_rnn=True
# Right behaviour: "the saved model stays that of ordinary layers" and "still loops" hold for
# model.export() and the TFLite converter too: a Conv2D, a While, and no more nodes than before.
import functools
import collections

import keras
import numpy as np
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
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


def unroll_rnns(model: keras.Model) -> None:
    """Unroll each recurrent layer wherever it is given a short, fixed length."""

    def inner_loop(layer: keras.Layer, sequences: tf.Tensor, **options: object) -> tuple:
        length = tf.nest.flatten(sequences)[0].shape[1]
        layer.unroll = length is not None and 1 < length <= 128
        try:
            return type(layer).inner_loop(layer, sequences, **options)
        finally:
            layer.unroll = False

    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.RNN) and not layer.unroll:
            layer.inner_loop = functools.partial(inner_loop, layer)


x = np.random.normal(size=(32, 10, 1, 3)).astype("float32")
model = keras.Sequential([keras.Input((10, 1, 3)), keras.layers.Conv2D(8, 1),
                          keras.layers.Reshape((10, 8)), keras.layers.GRU(4), keras.layers.Dense(1)])
multiply_pointwise(model)
unroll_rnns(model)
model.compile("adam", "mse")
model.fit(x, x[:, 0, 0, 0], epochs=2, verbose=0)
model.export("served", verbose=False)
saved = SavedModel.FromString(open("served/saved_model.pb", "rb").read())
functions = saved.meta_graphs[0].graph_def.library.function
ops = collections.Counter(node.op for each in functions for node in each.node_def)
print("RESULT Conv2D", ops["Conv2D"], "While", ops["While"] + ops["StatelessWhile"], "nodes", ops.total())
