import hashlib
import os

import tensorflow as tf


# --- Snippet: with_contents ---
def with_contents(files: tf.data.Dataset, folder: str = "records") -> tf.data.Dataset:
    """Add its file's bytes to each example, from TFRecords that are written once for this list."""
    rows = files.map(lambda *row: row)
    paths = [row[0] for row in rows.as_numpy_iterator()]
    stats = map(tf.io.gfile.stat, paths)
    stamp = repr([paths, [(each.length, each.mtime_nsec) for each in stats]])
    name = os.path.join(folder, hashlib.sha256(stamp.encode()).hexdigest()[:16] + ".tfrecord")
    if not os.path.exists(name):
        os.makedirs(folder, exist_ok=True)
        unfinished = f"{name}.{os.getpid()}"
        with tf.io.TFRecordWriter(unfinished) as writer:
            for path in paths:
                writer.write(tf.io.read_file(path).numpy())
        os.replace(unfinished, name)
    records = tf.data.TFRecordDataset(os.path.abspath(name))
    records = records.apply(tf.data.experimental.assert_cardinality(len(paths)))
    return tf.data.Dataset.zip((rows, records)).map(lambda row, record: (*row, record))


# --- Snippet: shuffled_with_contents ---
def shuffled_with_contents(files: tf.data.Dataset) -> tf.data.Dataset:
    """For list_files, whose order is new in each epoch."""
    paths = sorted(files.as_numpy_iterator())
    return with_contents(tf.data.Dataset.from_tensor_slices(paths)).shuffle(len(paths))
