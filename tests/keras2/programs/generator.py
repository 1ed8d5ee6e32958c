"""fit_generator, an ImageDataGenerator, `lr=`, a legacy optimizer, and an HDF5 checkpoint."""

import os

import numpy as np
from PIL import Image
from tensorflow.keras import Sequential, callbacks, layers, optimizers
from tensorflow.keras.preprocessing.image import ImageDataGenerator

for number in range(60):
    os.makedirs(f"pictures/{number % 2}", exist_ok=True)
    pixels = np.random.default_rng(number).integers(0, 100 + 100 * (number % 2), (12, 12, 3))
    if not os.path.exists(name := f"pictures/{number % 2}/{number}.png"):
        Image.fromarray(pixels.astype("uint8")).save(name)

BATCH_SIZE = 10
train = ImageDataGenerator(rescale=1 / 255, horizontal_flip=True).flow_from_directory(
    "pictures", (8, 8), batch_size=BATCH_SIZE
)
held_out = ImageDataGenerator(rescale=1 / 255).flow_from_directory(
    "pictures", (8, 8), batch_size=BATCH_SIZE, shuffle=False
)
model = Sequential([layers.Flatten(input_shape=(8, 8, 3)), layers.Dense(2, activation="softmax")])
model.compile(optimizers.legacy.SGD(lr=0.02, decay=1e-3), "categorical_crossentropy")
model.fit_generator(
    generator=train,
    steps_per_epoch=len(train),
    epochs=3,
    validation_data=held_out,
    callbacks=[callbacks.ModelCheckpoint("best.h5", save_best_only=True)],
    verbose=0,
)
print(model.evaluate_generator(held_out))
