# --set num_parallel_calls=True
# Right behaviour: refused, as for one map with two such streams. No mask may be flipped otherwise
# than its image. Here the two streams with one seed are in two maps, which are zipped.
import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
x = np.random.uniform(size=(512, 32, 32, 1)).astype("float32")


def flip_image(image):
    return tf.image.random_flip_left_right(tf.image.resize(image, (96, 96)), seed=1)


def flip_mask(mask):
    return tf.image.random_flip_left_right(tf.image.resize(mask, (96, 96)), seed=1)


def misaligned(y, same):
    return keras.ops.cast(keras.ops.max(abs(y - same), axis=(1, 2, 3)) > 1e-4, "float32")


images = tf.data.Dataset.from_tensor_slices(x).shuffle(512, seed=2).map(flip_image, num_parallel_calls=tf.data.AUTOTUNE)
masks = tf.data.Dataset.from_tensor_slices(x).shuffle(512, seed=2).map(flip_mask, num_parallel_calls=tf.data.AUTOTUNE)
ds = tf.data.Dataset.zip((images, masks)).batch(32)
model = keras.Sequential([keras.Input((96, 96, 1)), keras.layers.Conv2D(1, 1, kernel_initializer="ones")])
model.compile(keras.optimizers.SGD(0.0), "mse", metrics=[misaligned])
history = model.fit(ds, epochs=4, verbose=0)
print("RESULT share of misaligned masks %.3f" % np.mean(history.history["misaligned"]))
