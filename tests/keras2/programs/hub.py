"""A frozen TensorFlow Hub layer, a Sequence on processes, and checkpoints of the weights."""

import numpy as np
import tensorflow as tf
import tensorflow_hub as hub
from tensorflow import keras

x = np.random.default_rng(0).normal(size=(64, 6)).astype("float32")
kernel = tf.Variable(np.random.default_rng(1).normal(size=(6, 200)).astype("float32"))
module = tf.train.Checkpoint(variables=[kernel])
module.__call__ = tf.function(
    lambda rows: tf.tanh(rows @ kernel), input_signature=[tf.TensorSpec((None, 6))]
)
tf.saved_model.save(module, "module")


class Rows(keras.utils.Sequence):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return x[8 * index : 8 * index + 8], x[8 * index : 8 * index + 8, 0]


model = keras.Sequential([hub.KerasLayer("module", input_shape=(6,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
saving = keras.callbacks.ModelCheckpoint("weights/last", save_weights_only=True)
model.fit(Rows(), epochs=3, callbacks=[saving], verbose=0, workers=2, use_multiprocessing=True)
print(model.predict(x, verbose=0).shape)
