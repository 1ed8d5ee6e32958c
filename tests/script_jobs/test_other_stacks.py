"""What cannot be measured here is told at once what to do, and shown no traceback."""

import json
import subprocess
import sys

import pytest

import workbench as wb
from workbench.common.backend import other_backend

SESSION = """\
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
weight = tf.Variable(1.0)
step = tf.train.GradientDescentOptimizer(0.1).minimize(weight**2)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    while True:
        session.run(step)
"""
FIT = "build().fit(x, y, verbose=0)"


def refusal(bench):
    try:
        told = bench.run().error
    except wb.WorkbenchError as error:
        told = str(error)
    assert "Traceback" not in told
    return told


@pytest.mark.parametrize(
    ("text", "line"), [(SESSION, 6), ("import tensorflow as tf\ntf.placeholder('float32')", 2)]
)
def test_tensorflow_1(bench_for, text, line):
    told = refusal(bench_for(text, head=""))
    assert f"train.py:{line}: " in told and "This is TensorFlow 1 code" in told


@pytest.mark.parametrize(
    "body",
    [
        "build().fit_generator(x)",
        "build().fit(x, y, workers=2)",
        "keras.optimizers.SGD(lr=0.1)",
        "tf.keras.optimizers.legacy.Adam()",
        "keras.callbacks.ModelCheckpoint('w.h5', save_weights_only=True)",
        "build().save('served')",
        "from keras.utils.np_utils import to_categorical",
        "import tf_keras",
    ],
)
def test_keras_2_under_keras_3_is_pointed_to_its_python(bench_for, body):
    told = refusal(bench_for(body))
    assert "train.py:15: " in told and "written for Keras 2" in told and "--python PATH" in told


@pytest.mark.parametrize(
    "body", ["import argparse; argparse.Namespace().lr", "(lambda: 0)(workers=4)"]
)
def test_an_error_of_the_scripts_own_is_not_blamed_on_keras(bench_for, body):
    error = bench_for(body).run().error
    assert "Traceback" in error and "Keras 2" not in error


def test_legacy_keras_that_is_not_installed(bench_for):
    head = "import os\nos.environ['TF_USE_LEGACY_KERAS'] = '1'\n"
    assert "has no tf_keras" in refusal(
        bench_for("import tensorflow as tf\ntf.keras.Model", head=head)
    )


def test_legacy_keras_that_the_shell_asks_for(tmp_path, monkeypatch):
    monkeypatch.setenv("TF_USE_LEGACY_KERAS", "1")
    (script := tmp_path / "train.py").write_text("import tensorflow as tf\ntf.keras.Model")
    command = [sys.executable, "-m", "workbench", "run", script]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "has no tf_keras" in (told := done.stdout + done.stderr) and "Traceback" not in told


def test_a_backend_that_the_script_chooses(bench_for):
    head = "import os\nos.environ['KERAS_BACKEND'] = 'jax'\nimport keras\n"
    assert "KERAS_BACKEND sets Keras to run on JAX" in refusal(bench_for("1 / 0", head=head))


def test_a_backend_that_the_shell_chooses(bench_for, project, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "torch")
    assert "on PyTorch" in refusal(bench_for(FIT))
    with pytest.raises(wb.WorkbenchError, match=r"on PyTorch.*Set KERAS_BACKEND=tensorflow"):
        wb.Workbench(model="small_resnet")
    own = "import os\nos.environ['KERAS_BACKEND'] = 'tensorflow'\n"
    assert bench_for(own + (project / "train.py").read_text(), head="", cache=False).patch() == ""


def test_a_backend_that_keras_json_chooses(bench_for, tmp_path, monkeypatch):
    monkeypatch.delenv("KERAS_BACKEND", raising=False)
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    (file := tmp_path / "keras.json").write_text(json.dumps({"backend": "jax"}))
    assert f"{file} sets Keras to run on JAX" in refusal(bench_for(FIT))
    monkeypatch.setenv("KERAS_BACKEND", "tensorflow")
    assert other_backend() is None


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b"{}", b"\xff\xfe{", b'{"backend": ""}'])
def test_a_keras_json_that_chooses_nothing(tmp_path, monkeypatch, content):
    monkeypatch.delenv("KERAS_BACKEND", raising=False)
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    (tmp_path / "keras.json").write_bytes(content)
    assert other_backend() is None


def on_windows(code):
    """Run code in a Python that calls itself Windows, and has none of the modules that it lacks."""
    lacks = "dict.fromkeys(['fcntl', 'resource', 'pwd', 'grp', 'termios'])"
    start = f"import runpy, sys; sys.platform = 'win32'; sys.modules.update({lacks})"
    return subprocess.run(
        [sys.executable, "-c", f"{start}\n{code}"], capture_output=True, text=True
    )


def test_the_command_on_windows():
    done = on_windows("runpy.run_module('workbench', run_name='__main__')")
    assert done.returncode == 2 and "WSL2" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("use", ["Workbench", "profile('x')", "load_ipython_extension(None)"])
def test_the_package_on_windows(use):
    code = f"import workbench as wb\ntry: wb.{use}\nexcept wb.WorkbenchError as error: print(error)"
    assert "wsl --install" in on_windows(code).stdout
