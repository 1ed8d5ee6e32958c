# --set batch_size=128
# Right behaviour: the batch becomes 128, and the layer keeps its 32 units.
import keras
import numpy as np
import tensorflow as tf

N = 128
x = np.random.normal(size=(1024, 8)).astype("float32")
ds = tf.data.Dataset.from_tensor_slices((x, x[:, 0])).batch(N)
model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(N, "relu"), keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(ds, epochs=3, verbose=0)
print("RESULT units", model.layers[0].units, "steps in an epoch", len(ds))
