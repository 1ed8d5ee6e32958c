# --set tf_function=True
# Right behaviour: refused. Mixup must draw a new lambda in each step (about 32 distinct values).
# NumPy generators are known only by the names `rng` and `random_state`.
import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
gen = np.random.default_rng(0)
x = np.random.normal(size=(256, 8)).astype("float32")
ds = tf.data.Dataset.from_tensor_slices((x, x[:, :1] * 0.1)).batch(16)
model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(1, kernel_initializer="zeros")])
optimizer = keras.optimizers.SGD(0.001)


@tf.function
def train_step(x, y):
    lam = gen.beta(0.05, 0.05) * 0.98 + 0.01 * gen.random()
    x, y = lam * x + (1 - lam) * x[::-1], lam * y + (1 - lam) * y[::-1]
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(x) - y) ** 2) + 1.0
    optimizer.apply_gradients(zip(tape.gradient(loss, model.weights), model.weights))
    return lam


seen = []
for epoch in range(2):
    for xb, yb in ds:
        seen.append(train_step(xb, yb))
print("RESULT distinct lambdas", len({float(each) for each in seen}))
