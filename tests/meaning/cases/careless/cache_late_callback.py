# --set cache=True
# Right behaviour: refused. From epoch 40 the data must be noisy, since a callback turns that on.
# The check stops after about 3 s of short epochs, and a Python map that repeats is taken as pure.
import os
import time

import keras
import numpy as np
import tensorflow as tf

settings = {"noise": 0.0}
x = np.ones((32, 4), "float32")


def load(row):
    return row + settings["noise"] * np.random.normal(size=4).astype("float32") if settings["noise"] else row


class Curriculum(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        time.sleep(0 if os.environ.get("QUICK") else 0.2)  # one step of a real model
        settings["noise"] = float(epoch >= 40)


ds = tf.data.Dataset.from_tensor_slices(x)
ds = ds.map(lambda row: (tf.reshape(tf.numpy_function(load, [row], "float32"), [4]), 0.0)).cache().batch(16)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(ds, epochs=50, callbacks=[Curriculum()], verbose=0)
print("RESULT noise at the end %.2f" % np.std(next(iter(ds))[0]))
