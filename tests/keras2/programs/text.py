"""Text, with a vocabulary inside the model, frozen embeddings, and an evaluation of no length."""

import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers

words = np.random.default_rng(0).choice(list("abcdef"), (64, 3))
texts, labels = np.array([[" ".join(each)] for each in words]), (words[:, 0] == "a") * 1.0
vectorize = layers.TextVectorization(output_sequence_length=3)
vectorize.adapt(texts)
inputs = keras.Input((1,), dtype="string")
embedded = layers.Dense(32, trainable=False)(
    layers.Embedding(8, 32, trainable=False)(vectorize(inputs))
)
attended = layers.Attention()([embedded, embedded])
model = keras.Model(inputs, layers.Dense(1)(layers.GlobalAveragePooling1D()(attended)))
model.compile("adam", "mse")
model.fit(texts, labels, batch_size=8, epochs=3, verbose=0)
rows = tf.data.Dataset.from_tensor_slices((texts, labels)).filter(lambda _, label: label > 0)
print(model.evaluate(rows.batch(8), verbose=0))
