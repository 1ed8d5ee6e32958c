# --set cache=True
# Right behaviour: the files still come in a new order in each epoch, or the edit is refused.
# shuffle(len(files)) is moved behind flat_map and the cache, where it is a buffer of 6 EXAMPLES.
import os

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(0)
os.makedirs("shards", exist_ok=True)
files = [f"shards/{n}.csv" for n in range(6)]  # one for each subject, day or class
for n, file in enumerate(files):
    np.savetxt(file, np.c_[np.random.normal(n, 1, (100, 2)), [n] * 100], delimiter=",")


def parse(line):
    row = tf.strings.to_number(tf.strings.split(line, ","))
    return tf.reshape(row[:2], [2]), row[2]


ds = tf.data.Dataset.from_tensor_slices(files)
ds = ds.flat_map(tf.data.TextLineDataset)
ds = ds.map(parse).cache().shuffle(len(files))
ds = ds.batch(20)
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(6, activation="softmax")])
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(ds, epochs=3, verbose=0)
orders = ["".join(str(int(np.median(y))) for _, y in list(ds)[2::5]) for _ in range(4)]
print("RESULT order of the files in four epochs", orders)
