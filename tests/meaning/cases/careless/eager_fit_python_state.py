# --set tf_function=True
# Right behaviour: refused. docs/edits.md says tf_function is left out where "the loops change a
# Python value that it reads". The penalty must come in, and the weights' norm fall to near 0.
import keras
import numpy as np

keras.utils.set_random_seed(0)
x = np.random.normal(size=(256, 8)).astype("float32")
y = x @ np.ones((8, 1), "float32")


class Penalised(keras.layers.Dense):
    beta = 0.0  # warmed up as a VAE's KL weight is; the reason for run_eagerly

    def call(self, inputs):
        self.add_loss(self.beta * keras.ops.sum(self.kernel**2))
        return super().call(inputs)


class WarmUp(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        layer.beta = 2.0 * epoch


layer = Penalised(1)
model = keras.Sequential([keras.Input((8,)), layer])
model.compile(keras.optimizers.Adam(0.05), "mse")
model.fit(x, y, epochs=8, callbacks=[WarmUp()], verbose=0)
print("RESULT norm of the weights %.3f" % np.linalg.norm(layer.kernel.numpy()))
