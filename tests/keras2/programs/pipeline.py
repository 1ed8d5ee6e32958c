"""tf.data, a new-style optimizer, and a SavedModel."""

import glob
import os

import numpy as np
import tensorflow as tf
from PIL import Image
from tensorflow import keras

os.makedirs("pictures", exist_ok=True)
for number in range(60):
    pixels = np.random.default_rng(number).integers(0, 100 + 100 * (number % 2), (12, 12, 3))
    if not os.path.exists(name := f"pictures/{number % 2}_{number}.png"):
        Image.fromarray(pixels.astype("uint8")).save(name)


def decode(path):
    image = tf.io.decode_png(tf.io.read_file(path), channels=3)
    label = tf.strings.regex_full_match(path, ".*/1_.*")
    return tf.image.resize(image, (8, 8)) / 255, tf.cast(label, tf.int32)


def flip(image, label):
    return tf.image.random_flip_left_right(image), label


train = tf.data.Dataset.list_files("pictures/*.png").map(decode).map(flip).batch(10)
held_out = tf.data.Dataset.from_tensor_slices(sorted(glob.glob("pictures/*.png"))[::2])
held_out = held_out.map(decode).batch(10)
model = keras.Sequential(
    [
        keras.layers.Conv2D(6, 1, input_shape=(8, 8, 3)),
        keras.layers.BatchNormalization(),
        keras.layers.GlobalAveragePooling2D(),
        keras.layers.Dropout(0.1),
        keras.layers.Dense(2, activation="softmax"),
    ]
)
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(train, validation_data=held_out, epochs=12, verbose=0)
model.save("served")
print(model.evaluate(held_out, verbose=0), model.predict(held_out, verbose=0).shape)
