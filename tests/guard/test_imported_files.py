import os

import pytest

import workbench as wb
from workbench.edit.sources import LiveCells

TRAINS_AT_IMPORT = """
import argparse, os, shutil, sys
import keras, numpy as np, tensorflow as tf

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=10**6)
options = parser.parse_args()
assert sys.argv == [__file__]
x, y = np.ones((64, 4), "float32"), np.zeros(64, "int32")

def build():
    return keras.Sequential([keras.Input([4]), keras.layers.Dense(2)])

def batches(batch_size=8):
    return tf.data.Dataset.from_tensor_slices((x, y)).batch(batch_size)

shutil.rmtree("logs")
model = build()
model.compile("sgd", "sparse_categorical_crossentropy")
saving = keras.callbacks.ModelCheckpoint("best.keras", save_best_only=True)
model.fit(x, y, 8, options.epochs, validation_split=0.25, callbacks=[saving])
assert model.optimizer.iterations == 1
keras.models.load_model("best.keras")
"""


@pytest.mark.parametrize("mechanism", ["overlay", "redirect"])
def test_a_file_that_trains_at_its_top_level(tmp_path, monkeypatch, mechanism):
    monkeypatch.setenv("WORKBENCH_GUARD", mechanism)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    (tmp_path / "best.keras").write_text("weeks of work")
    (tmp_path / "job.py").write_text(TRAINS_AT_IMPORT)
    with wb.Workbench(model="job.py:build", dataset="job.py:batches") as bench:
        run = bench.run()
    assert run.error is None
    assert sorted(os.listdir()) == ["best.keras", "job.py", "logs"]
    assert (tmp_path / "best.keras").read_text() == "weeks of work"


def test_a_caught_refusal_reaches_the_user_with_its_cell(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_GUARD", "redirect")
    cells = ["import io, os", "try:\n    io.FileIO(os.getcwd() + '/made', 'w')\nexcept:\n    pass"]
    with (
        pytest.raises(wb.WorkbenchError, match=r"^cell 2, line 2 writes to .*made"),
        wb.Workbench(script=LiveCells(cells, tmp_path)) as bench,
    ):
        bench.run()
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("mechanism", ["overlay", "redirect"])
def test_a_notebook_that_writes_its_own_helper(tmp_path, monkeypatch, mechanism):
    monkeypatch.setenv("WORKBENCH_GUARD", mechanism)
    cells = [
        "%%writefile parts.py\nimport keras\nmodel = keras.Sequential([keras.layers.Dense(1)])",
        "import numpy as np\nfrom parts import model",
        "model.compile('sgd', 'mse')\nmodel.fit(np.ones((64, 2)), np.ones(64))",
    ]
    with wb.Workbench(script=LiveCells(cells, tmp_path)) as bench:
        assert "parts.py" not in bench.patch()
    assert not os.listdir(tmp_path)
