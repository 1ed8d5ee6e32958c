"""A script gets the Keras that it would get alone, and edits in the names that it has for it."""

import subprocess

import nbformat
import pytest

import workbench as wb
from tests.script_jobs.test_other_stacks import refusal

pytestmark = pytest.mark.long

BODY = """
import numpy as np
x = np.ones((64, 4), "float32")
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", "mse")
model.fit(x, x[:, 0], verbose=0)
"""
LEGACY = "import os\nos.environ['TF_USE_LEGACY_KERAS'] = '1'\n"
BUNDLED = "from tensorflow import keras\n"


@pytest.mark.parametrize("stack", ["tf_keras"], indirect=True)
@pytest.mark.parametrize(
    ("head", "in_shell", "major"),
    [
        (BUNDLED, "1", "2"),
        (BUNDLED, "0", "3"),
        (LEGACY + BUNDLED, "0", "2"),
        (BUNDLED + "keras.Model\n" + LEGACY, "0", "3"),
        (f"import tensorflow as tf\n{LEGACY}keras = tf.keras\n", "0", "2"),
        ("import tf_keras as keras\n", "0", "2"),
        ("import keras\n", "1", "3"),
    ],
)
def test_which_keras_runs(bench_on, stack, monkeypatch, head, in_shell, major):
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", in_shell)
    alone = subprocess.check_output([stack.python, "-c", f"{head}print(keras.Model.__module__)"])
    assert alone.startswith(b"tf_keras.") == (major == "2")
    run = bench_on(head + BODY).run()
    assert run.error is None and run.versions["keras"][0] == major


@pytest.mark.parametrize("stack", ["tf_keras"], indirect=True)
def test_an_edit_names_tf_keras_where_tf_keras_is_keras_3(bench_on, monkeypatch):
    monkeypatch.delenv("TF_USE_LEGACY_KERAS")
    head = "import tensorflow as tf\nfrom tf_keras import Input, Sequential, layers\n"
    bench = bench_on(head + BODY.replace("keras.", ""), learning_rate=0.5)
    assert "+import tf_keras\n" in bench.patch() and "(tf_keras.optimizers.SGD(" in bench.patch()


@pytest.mark.parametrize("stack", ["tf_keras"], indirect=True)
def test_both_at_once(bench_on):
    head = "import keras, tf_keras\ntf_keras.optimizers.SGD()\n"
    assert "both keras and tf_keras" in refusal(bench_on(head + BODY))


@pytest.mark.parametrize("stack", ["2.15"], indirect=True)
def test_a_variable_that_the_script_has_no_use_for(bench_on, monkeypatch):
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", "1")
    assert bench_on(f"import keras{BODY}").run().error is None


@pytest.mark.parametrize("stack", ["2.10", "2.15"], indirect=True)
@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (
            f"{BUNDLED}import tensorflow as tf\ntf.compat.v1.disable_eager_execution(){BODY}",
            "1 code",
        ),
        (
            "import tensorflow as tf\n"
            "estimator = tf.estimator.LinearRegressor([tf.feature_column.numeric_column('x')])\n"
            "estimator.train(lambda: ({'x': tf.ones((4, 1))}, tf.ones(4)))",
            "1 code",
        ),
        (f"from tensorflow.python import keras{BODY}", "Import from tensorflow.keras"),
    ],
    ids=["graph mode", "estimator", "private"],
)
def test_older_ways_to_train(bench_on, text, advice):
    assert advice in refusal(bench_on(text))


def test_a_notebook_that_opens_a_session_only_for_its_options(stack, bench_on, tmp_path):
    cells = ["import tensorflow as tf\nsession = tf.compat.v1.Session()", BUNDLED + BODY]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbformat.write(notebook, tmp_path / "train.ipynb")
    with wb.Workbench(script="train.ipynb", python=stack.python, batch_size=16) as bench:
        assert bench.run().error is None and "batch_size=16" in bench.patch()


def test_the_guard_keeps_checkpoints_and_logs_from_the_project(bench_on, tmp_path):
    (tmp_path / "model.h5").write_text("precious")
    saving = """
model.fit(x, x[:, 0], epochs=2, verbose=0, callbacks=[
    keras.callbacks.ModelCheckpoint("model.h5"), keras.callbacks.ModelCheckpoint("served"),
    keras.callbacks.ModelCheckpoint("weights/{epoch}", save_weights_only=True),
    keras.callbacks.TensorBoard("logs"), keras.callbacks.CSVLogger("log.csv")])
keras.models.load_model("served").load_weights(tf.train.latest_checkpoint("weights"))
keras.models.load_model("model.h5")
"""
    run = bench_on(f"import tensorflow as tf\n{BUNDLED}{BODY}{saving}").run()
    assert run.error is None and "fails" not in str(run), run
    assert sorted(each.name for each in tmp_path.iterdir()) == ["model.h5", "train.py"]
    assert (tmp_path / "model.h5").read_text() == "precious"
