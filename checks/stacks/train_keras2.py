"""A script as people wrote them for Keras 2, with a slow Sequence."""

import humanize
import numpy as np
from tensorflow import keras

features = np.random.default_rng(0).normal(size=(640, 64, 64)).astype("float32")
labels = (features[:, 0, 0] > 0).astype("float32")


class Spectra(keras.utils.Sequence):
    def __len__(self):
        return len(labels) // 32

    def __getitem__(self, index):
        rows = slice(32 * index, 32 * index + 32)
        return np.linalg.svd(features[rows])[1][:, :8] / 10, labels[rows]


model = keras.Sequential([keras.layers.Dense(1, activation="sigmoid", input_shape=(8,))])
model.compile(keras.optimizers.legacy.SGD(lr=0.1), "binary_crossentropy")
checkpoint = keras.callbacks.ModelCheckpoint("last.h5")
model.fit_generator(Spectra(), epochs=8, callbacks=[checkpoint], verbose=0)
print("Trained on", humanize.intcomma(len(labels)))
