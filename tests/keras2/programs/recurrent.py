"""Arrays, one-hot labels, a masked LSTM, and `predict` in a loop."""

import numpy as np
from tensorflow import keras
from tensorflow.keras import layers

words = np.random.default_rng(0).integers(1, 9, (96, 6)) * (np.arange(6) < 4)
labels = keras.utils.to_categorical(words[:, 0])
model = keras.Sequential(
    [
        layers.Embedding(9, 4, input_length=6, mask_zero=True),
        layers.Bidirectional(layers.LSTM(4)),
        layers.Dense(9, activation="softmax"),
    ]
)
model.compile("rmsprop", "categorical_crossentropy", metrics=["accuracy"])
model.fit(words, labels, epochs=3, batch_size=16, verbose=0)
for row in words[:6]:
    print(model.predict(row[None], verbose=0).argmax())
