"""Each script runs in a fresh folder, and again among the files of a real run."""

from workbench.runtime.guard.shadow import LARGE

SAVING = """
import keras, numpy as np, tensorflow as tf
model = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])
model.compile("sgd", "mse")
calls, x = keras.callbacks, np.ones((4, 2), "float32")
model.fit(x, x[:, 0], epochs=2, verbose=0, callbacks=[
    calls.ModelCheckpoint(at("out/best.keras")),
    calls.ModelCheckpoint(at("out/last.weights.h5"), save_weights_only=True),
    calls.CSVLogger(at("out/log.csv")),
    calls.TensorBoard(at("out/board")),
    calls.BackupAndRestore(at("out/backup")),
])
same = lambda other: np.testing.assert_allclose(other(x), model(x), rtol=1e-5)
same(keras.models.load_model(at("out/best.keras")))
model.save(at("out/old.h5"))
same(keras.models.load_model(at("out/old.h5"), compile=False))
model.export(at("out/exported"), verbose=False)
exported = tf.saved_model.load(at("out/exported"))
same(exported.serve)
clone = keras.models.clone_model(model)
clone.load_weights(at("out/last.weights.h5"))
same(clone)
assert tf.io.gfile.glob(at("out/board/train/events*"))[0].startswith(at("out/board"))

value = tf.Variable(np.random.rand())
checkpoint, saved = tf.train.Checkpoint(value=value), value.numpy()
manager = tf.train.CheckpointManager(checkpoint, at("out/steps"), max_to_keep=1)
manager.save(), manager.save(), checkpoint.write(at("out/single"))
for path in (tf.train.latest_checkpoint(at("out/steps")), at("out/single")):
    value.assign(0)
    checkpoint.read(path).expect_partial()
    assert value.numpy() == saved
"""

READING = """
import shutil, time, uuid
import keras, numpy as np, tensorflow as tf
gfile, word = tf.io.gfile, uuid.uuid4().hex.encode()
gfile.rmtree(at("logs"))
assert not os.path.exists(at("logs"))
gfile.makedirs(at("logs/run"))
with gfile.GFile(at("logs/run/a"), "wb") as file:
    file.write(word)
gfile.copy(at("logs/run/a"), at("notes.txt"), overwrite=True)
gfile.rename(at("logs/run/a"), at("logs/run/b"))
assert gfile.listdir(at("logs/run")) == ["b"] and tf.io.read_file(at("notes.txt")) == word
with tf.io.TFRecordWriter(at("a.tfrecord")) as writer:
    writer.write(word)
records = tf.data.TFRecordDataset([at("a.tfrecord")])
assert list(records.cache(at("logs/cache"))) == [word] and gfile.glob(at("logs/cache*"))
records.save(at("saved"))
assert list(tf.data.Dataset.load(at("saved"))) == [word]

traces = len(gfile.glob(at("traces/plugins/profile/*/*.pb")))
with tf.profiler.experimental.Profile(at("traces")):
    time.sleep(1 if traces else 0)  # a trace is named by the second
assert len(gfile.glob(at("traces/plugins/profile/*/*.pb"))) == traces + 1

shade = np.random.randint(255)
tf.io.write_file(at("made/cats/1.png"), tf.io.encode_png(np.full((4, 4, 3), shade, "uint8")))
shutil.unpack_archive(shutil.make_archive(at("photos"), "zip", at("made")), at("photos"))
images, _ = next(iter(keras.utils.image_dataset_from_directory(at("photos"), image_size=(4, 4))))
assert images[0, 0, 0, 0] == shade
files = tf.data.Dataset.list_files(at("photos/*/*.png"))
assert next(iter(files)).numpy().decode() == at("photos/cats/1.png")
assert next(iter(files.map(lambda f: tf.io.decode_png(tf.io.read_file(f)))))[0, 0, 0] == shade
"""

EMPTY_BUCKET = """
from tensorflow.python.lib.io import _pywrap_file_io as native
def exists(path, exists=native.FileExists):
    return exists(b"/none-such" if b"://" in os.fsencode(path) else path)
native.FileExists = exists
"""


def first_and_later_runs(project, script):
    project.run(script)
    project.run(script, guarded=False)
    project.run(script)


def test_keras_saves_and_loads_back(tensorflow_project, at):
    first_and_later_runs(tensorflow_project, at + SAVING)


def test_tensorflow_reads_what_the_script_wrote(tensorflow_project, at):
    first_and_later_runs(tensorflow_project, at + READING)


def test_tensorflow_reads_in_a_large_folder(tensorflow_project, at):
    tensorflow_project.write({f"{number}.txt": str(number) for number in range(2 * LARGE)})
    (tensorflow_project.files / "data/here").symlink_to(tensorflow_project.folder)
    tensorflow_project.run(f"""
        {at}
        import tensorflow as tf
        open(at("1.txt"), "w").write("new")
        names = ["1.txt", "2.txt", "logs/run/old.txt", "../data/a.txt", "../data/here/3.txt"]
        files = tf.data.Dataset.from_tensor_slices([at(name) for name in names])
        assert list(files.map(tf.io.read_file)) == [b"new", b"2", b"old", b"a", b"3"]
        assert list(tf.data.Dataset.list_files(at("logs/*/*"))) == [at("logs/run/old.txt").encode()]
        assert (at("") or "./") + "190.txt" in tf.io.gfile.glob(at("19?.txt"))
        os.remove(at("11.txt"))
        assert len(tf.io.gfile.glob(at("1?.txt"))) == 9 and "11.txt" not in tf.io.gfile.listdir(".")
    """)
    tensorflow_project.run(at + READING)


def test_writes_to_a_bucket_stay_here_and_are_read_back(tensorflow_project):
    """TensorFlow has no file system for this scheme, so a write that got through would fail."""
    script = """
        import keras, numpy as np, pandas as pd, tensorflow as tf
        model = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        board = keras.callbacks.TensorBoard("hdfs://bucket/logs")
        model.fit(np.ones((4, 2)), np.ones(4), verbose=0, callbacks=[board])
        model.save("hdfs://bucket/models/a.keras")
        keras.models.load_model("hdfs://bucket/models/a.keras")
        model.export("hdfs://bucket/exported", verbose=False)
        tf.saved_model.load("hdfs://bucket/exported")
        checkpoint = tf.train.Checkpoint(value=tf.Variable(1))
        checkpoint.restore(checkpoint.save("hdfs://bucket/steps/a")).assert_consumed()
        tf.io.gfile.copy("notes.txt", "hdfs://bucket/notes.txt")
        assert tf.io.gfile.glob("hdfs://bucket/*.txt") == ["hdfs://bucket/notes.txt"]
        tf.function(lambda path: tf.io.write_file(path, "x") and None)("hdfs://bucket/graph")
        tf.io.gfile.rmtree("hdfs://bucket/old")
        import pyarrow as pa, pyarrow.parquet as pq
        pq.write_table(pa.table({"a": [1]}), "hdfs://bucket/a.parquet")
        try:
            tf.io.read_file("hdfs://bucket/theirs")
        except tf.errors.UnimplementedError:
            print("asked the bucket")
    """
    assert "asked the bucket" in tensorflow_project.run(script, before=EMPTY_BUCKET)
    notes = tensorflow_project.held_back
    assert "Held back: train.py:6 writes to hdfs://bucket." in " ".join(notes)
    assert "train.py:17" in notes[-1]


def test_a_bucket_is_still_read(tensorflow_project, web):
    """TensorFlow's own client asks a proxy on loopback, which sees the host and goes no further."""
    tensorflow_project.run(
        f"""
        import threading, time, urllib.request, tensorflow as tf
        tf.io.write_file("gs://bucket/model", "trained for a few steps")
        threading.Thread(target=tf.io.read_file, args=["gs://bucket/data"], daemon=True).start()
        for _ in range(100):  # it would try again for minutes
            if urllib.request.urlopen("{web.url}/tunnel").read() == b"asked":
                break
            time.sleep(0.1)
        """,
        before=f"os.environ.update(https_proxy={web.url!r}, no_proxy='', NO_PROXY='', "
        "GOOGLE_AUTH_TOKEN_FOR_TESTING='made-up', NO_GCE_CHECK='true')",
    )
    assert "CONNECT storage.googleapis.com:443" in web.requests
    assert len(tensorflow_project.held_back) == 1
