# --set generator_workers=4
# Right behaviour: refused. No mask may be transformed otherwise than its image.
# random_transform(x, seed=s) calls np.random.seed inside Keras, which threads share.
import keras
import numpy as np
from tensorflow.keras.preprocessing.image import ImageDataGenerator

keras.utils.set_random_seed(0)
images = np.random.uniform(size=(256, 32, 32, 1)).astype("float32")
augment = ImageDataGenerator(rotation_range=30, zoom_range=0.2, width_shift_range=0.1,
                             horizontal_flip=True)


class Masks(keras.utils.PyDataset):
    def __len__(self):
        return 16

    def __getitem__(self, index):
        xs, ys = [], []
        for image in images[16 * index : 16 * index + 16]:
            seed = np.random.randint(2**31)
            xs.append(augment.random_transform(image, seed=seed))
            ys.append(augment.random_transform(image, seed=seed))  # the mask
        return np.array(xs), np.array(ys)


def misaligned(y, same):
    return keras.ops.cast(keras.ops.max(abs(y - same), axis=(1, 2, 3)) > 1e-6, "float32")


inputs = keras.Input((32, 32, 1))
model = keras.Model(inputs, keras.layers.Conv2D(1, 1, kernel_initializer="ones")(inputs))
model.compile(keras.optimizers.SGD(0.0), "mse", metrics=[misaligned])
data = Masks()
data.workers = 4
history = model.fit(data, epochs=4, verbose=0)
print("RESULT share of misaligned masks %.3f" % np.mean(history.history["misaligned"]))
