# --set validation_batch_size=256
# Right behaviour: refused, or the same val_loss. Under a mask, Keras averages over a batch's valid
# tokens, and then over batches by their rows. The check compares no validation figure.
import keras
import numpy as np

keras.utils.set_random_seed(0)
lengths = np.sort(np.random.randint(1, 40, 256))  # sorted by length, as is usual for text
x = (np.arange(40) < lengths[:, None]) * np.where(lengths[:, None] < 12, 1, 2)
y = np.where(lengths[:, None] < 12, np.random.randint(0, 4, x.shape), 0)  # short ones are harder
model = keras.Sequential([keras.Input((40,), dtype="int32"),
                          keras.layers.Embedding(3, 4, mask_zero=True), keras.layers.Dense(4)])
model.compile(keras.optimizers.Adam(0.1), keras.losses.SparseCategoricalCrossentropy(True))
history = model.fit(x, y, batch_size=16, validation_data=(x, y), epochs=3, verbose=0,
                    validation_batch_size=256)
print("RESULT val_loss %.4f" % history.history["val_loss"][-1])
