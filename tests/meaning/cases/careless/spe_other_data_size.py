# --set continuous_epochs=True --set steps_per_execution=32 ; then run the patch with argument 1056
# Right behaviour: 33 steps in an epoch for 1,056 examples, and a schedule that ends with the run.
# The docs advise measuring on a part of the data. The patch holds 32, and runs 64 steps an epoch.
import sys

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
count = int(sys.argv[1]) if sys.argv[1:] else 1024
x = np.random.normal(size=(count, 4)).astype("float32")
ds = tf.data.Dataset.from_tensor_slices((x, x[:, 0])).shuffle(count).batch(32)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
rate = keras.optimizers.schedules.CosineDecay(0.01, 6 * len(ds))
model.compile(keras.optimizers.Adam(rate), "mse", steps_per_execution=32)
model.fit(ds.repeat(), epochs=6, verbose=0, steps_per_epoch=len(ds))
print("RESULT steps in an epoch", int(model.optimizer.iterations) / 6)
