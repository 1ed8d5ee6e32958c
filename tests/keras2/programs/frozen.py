"""Arrays, a frozen base, and a head that is saved with it."""

import numpy as np
from tensorflow import keras
from tensorflow.keras import layers

x = np.random.default_rng(0).normal(size=(70, 8, 8, 3)).astype("float32")
y = keras.utils.to_categorical(x.mean((1, 2, 3)) > 0)
base = keras.Sequential(
    [
        layers.Conv2D(16, 3, input_shape=(8, 8, 3)),
        layers.BatchNormalization(),
        layers.DepthwiseConv2D(3),
        layers.BatchNormalization(),
    ]
)
base.trainable = False
inputs = keras.Input((8, 8, 3))
pooled = layers.GlobalAveragePooling2D()(base(inputs, training=False))
model = keras.Model(inputs, layers.Dense(2, activation="softmax")(layers.Dropout(0.2)(pooled)))
model.compile(keras.optimizers.Adam(0.01), "categorical_crossentropy")
model.fit(x, y, batch_size=8, epochs=3, validation_split=0.2, verbose=0)
model.save("model.h5")
model.save("served")
print(keras.models.load_model("model.h5").predict(x[:4], verbose=0).shape)
