# --set tf_function=True
# Right behaviour: refused, or the step is traced anew. The second phase must train the base.
# `trainable` changes BETWEEN two loops, and only changes inside the tuned loop are looked for.
import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
x = np.random.normal(size=(512, 8)).astype("float32")
y = (x[:, :1] * x[:, 1:2]).astype("float32")
ds = tf.data.Dataset.from_tensor_slices((x, y)).batch(32)
base = keras.Sequential([keras.Input((8,)), keras.layers.Dense(16, activation="relu")])
model = keras.Sequential([keras.Input((8,)), base, keras.layers.Dense(1)])
base.trainable = False
optimizer = keras.optimizers.Adam(0.01)


@tf.function
def train_step(x, y):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(x, training=True) - y) ** 2)
    gradients = tape.gradient(loss, model.trainable_variables)
    optimizer.apply_gradients(zip(gradients, model.trainable_variables))
    return loss


for epoch in range(2):
    for xb, yb in ds:
        train_step(xb, yb)

before = base.get_weights()[0]
base.trainable = True  # fine-tuning
optimizer = keras.optimizers.Adam(0.005)
for epoch in range(12):
    for xb, yb in ds:
        train_step(xb, yb)
print("RESULT base moved by %.3f, loss %.3f" % (
    abs(base.get_weights()[0] - before).max(), np.mean((model(x) - y) ** 2)))
