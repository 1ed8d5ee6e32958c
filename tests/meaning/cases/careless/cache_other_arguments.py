# --set cache=True ; then run the patched script with --augment
# Right behaviour: with --augment, epochs differ. At least the hand-over says that the patch holds
# only for the arguments that were measured, and names the branch that was not taken.
import sys

import keras
import numpy as np
import tensorflow as tf

AUGMENT = "--augment" in sys.argv
x = np.random.uniform(size=(64, 16, 16, 1)).astype("float32")


def prepare(image, label):
    image = tf.image.resize(image, (8, 8))
    if AUGMENT:
        image = tf.image.random_brightness(image, 0.5)
    return image, label


ds = tf.data.Dataset.from_tensor_slices((x, x[:, 0, 0])).map(prepare).cache().batch(16)
model = keras.Sequential([keras.Input((8, 8, 1)), keras.layers.Flatten(), keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(ds, epochs=2, verbose=0)
first, second = (np.concatenate([image for image, _ in ds]) for _ in range(2))
print("RESULT epochs differ:", not np.array_equal(first, second))
