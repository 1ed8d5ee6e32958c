"""An eager loop with a GradientTape."""

import numpy as np
import tensorflow as tf

x = np.random.default_rng(0).normal(size=(96, 4)).astype("float32")
data = tf.data.Dataset.from_tensor_slices((x, x[:, :1])).shuffle(96).batch(12)
model = tf.keras.Sequential([tf.keras.layers.Dense(8, "relu"), tf.keras.layers.Dense(1)])
optimizer = tf.keras.optimizers.Adam(learning_rate=0.01)


def step(inputs, wanted):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(inputs, training=True) - wanted) ** 2)
    gradients = tape.gradient(loss, model.trainable_variables)
    optimizer.apply_gradients(zip(gradients, model.trainable_variables))
    return loss


for epoch in range(3):
    for inputs, wanted in data:
        loss = step(inputs, wanted)
    print(epoch, float(loss))
