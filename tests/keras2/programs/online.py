"""A `fit` for each batch."""

import numpy as np
from tensorflow import keras

x = np.random.default_rng(0).normal(size=(12, 8, 4)).astype("float32")
model = keras.Sequential([keras.layers.Dense(1, input_shape=(4,))])
model.compile("sgd", "mse")
for rows in x:
    history = model.fit(rows, rows[:, 0], verbose=0)
    print(history.history["loss"][0])
