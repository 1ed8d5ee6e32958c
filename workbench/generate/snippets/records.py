import contextlib
import fcntl
import hashlib
import io
import os

import tensorflow as tf


# --- Snippet: with_contents ---
def with_contents(files: tf.data.Dataset, folder: str = "records") -> tf.data.Dataset:
    """Add its file's bytes to each example, from TFRecords that are written once for this list.

    When a new list is written, the records that no running script uses are deleted.
    """
    rows = files.map(lambda *row: row)
    paths = [row[0] for row in rows.as_numpy_iterator()]
    stats = map(tf.io.gfile.stat, paths)
    stamp = repr([paths, [(each.length, each.mtime_nsec) for each in stats]])
    name = f"{folder}/files-{hashlib.sha256(stamp.encode()).hexdigest()[:16]}.tfrecord"
    os.makedirs(folder, exist_ok=True)
    turn = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(turn, fcntl.LOCK_EX)  # runs that share the folder take turns
        if not os.path.exists(name):
            for old in tf.io.gfile.glob(f"{folder}/files-{'[0-9a-f]' * 16}.tfrecord"):
                with contextlib.suppress(OSError), open(old, "rb+") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # fails if it is in use
                    os.remove(old)
            with tf.io.TFRecordWriter(unfinished := f"{name}.{os.getpid()}") as writer:
                for path in paths:
                    writer.write(tf.io.read_file(path).numpy())
            os.replace(unfinished, name)
        records = tf.data.TFRecordDataset(os.path.abspath(name))
        records.in_use = io.FileIO(name)  # the lock lasts as long as the dataset
        fcntl.flock(records.in_use, fcntl.LOCK_SH)
    finally:
        os.close(turn)
    records = records.apply(tf.data.experimental.assert_cardinality(len(paths)))
    return tf.data.Dataset.zip((rows, records)).map(lambda row, record: (*row, record))


# --- Snippet: shuffled_with_contents ---
def shuffled_with_contents(files: tf.data.Dataset) -> tf.data.Dataset:
    """For list_files, whose order is new in each epoch."""
    paths = sorted(files.as_numpy_iterator())
    return with_contents(tf.data.Dataset.from_tensor_slices(paths)).shuffle(len(paths))
