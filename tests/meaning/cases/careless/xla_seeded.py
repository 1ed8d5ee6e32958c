# --set xla=True ; run the patched script twice
# Right behaviour: a seeded script still gives one result, or the patch says that it will not.
# Under XLA, tf.random ignores seeds.
import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)


class Sampling(keras.layers.Layer):  # as in a VAE
    def call(self, mean):
        return mean + 0.1 * tf.random.normal(tf.shape(mean))


x = np.random.normal(size=(256, 4)).astype("float32")
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(4), Sampling(), keras.layers.Dense(1)])
model.compile("adam", "mse", jit_compile=True)
print("RESULT loss %.6f" % model.fit(x, x[:, 0], epochs=3, verbose=0).history["loss"][-1])
