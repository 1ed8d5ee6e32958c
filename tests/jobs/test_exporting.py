"""Exported scripts, run as processes that can import no workbench and see no cache."""

import ast
import json
import os
import runpy
import shutil
import subprocess

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import workbench as wb
from tests.data.makers import class_folders, write
from tests.loading import load, tiny_model
from tests.warm_start.plugin import WARM_PYTHON

RUN = """
import runpy, sys
sys.path.remove("")
sys.modules["workbench"] = None
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
ODD_NAME = 'it\'s "odd"\nimport os; {x} \\'


def run(script, *arguments):
    command = [*WARM_PYTHON, "-c", RUN, script, *arguments]
    done = subprocess.run(command, cwd=script.parent, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def imported(script, cache):
    assert str(cache) not in script.read_text()
    return runpy.run_path(str(script))


def functions(text):
    return {n.name: ast.dump(n) for n in ast.parse(text).body if isinstance(n, ast.FunctionDef)}


def test_a_clean_folder_gives_one_file_with_the_measured_functions(tmp_path):
    folder = class_folders(tmp_path / ODD_NAME, **{ODD_NAME: 10, "b": 10, "c": 10})
    knobs = {"cache": True, "tfrecords": True, "uint8_transfer": True, "batch_size": 8}
    (out := tmp_path / "out").mkdir()
    with wb.Workbench(folder, tiny_model, image_size=8, **knobs) as bench:
        script, measured = bench.export(out / "train.py"), functions(bench.script())
    assert os.listdir(out) == ["train.py"]
    exported = functions(script.read_text())
    assert all(exported[name] == measured[name] for name in measured if name != "load_pickled")
    assert "Validation accuracy" in run(script, "--epochs", "2")
    assert keras.saving.load_model(out / "trained.keras").output_shape == (None, 3)
    assert ODD_NAME in runpy.run_path(str(script))["CLASS_NAMES"]


def test_it_reads_the_whole_set_and_converts_odd_files(tmp_path, private_cache):
    folder = class_folders(tmp_path / "photos", a=6, b=6)
    write(folder / "a" / "broken.jpg", b"\xff\xd8\xff")
    Image.new("RGB", (9, 9), "red").save(folder / "b" / "red.tiff")
    for number in range(2700):
        os.link(next((folder / "a").glob("*0*")), folder / "ab"[number % 2] / f"copy{number}.jpg")
    with wb.Workbench(folder, image_size=8, presize=True, cold_storage=True) as bench:
        assert load(bench).TRAIN_EXAMPLES <= 2048
        module = imported(bench.export(tmp_path / "train.py"), private_cache)
    assert len(module["TRAIN_FILES"]) + len(module["VALIDATION_FILES"]) == 2713
    train = module["make_dataset"]().unbatch().take(module["TRAIN_EXAMPLES"])
    images = [
        image
        for image, _ in train.concatenate(module["make_validation"]().unbatch()).as_numpy_iterator()
    ]
    assert sum(image[..., 0].mean() - image[..., 2].mean() > 0.9 for image in images) == 1
    assert "evicted" not in module and len(os.listdir(folder)) == 2


def test_the_sample_and_copied_records_go_beside_the_script(bench, tmp_path, private_cache):
    assert imported(bench.export(tmp_path / "sample.py"), private_cache)["TRAIN_EXAMPLES"] == 480
    (records := tmp_path / "records").mkdir()
    shutil.copy(load(bench, tfrecords=True).TRAIN_SHARDS[0], records)
    with wb.Workbench(records, image_size=16, presize=True) as other:
        module = imported(other.export(tmp_path / "records.py"), private_cache)
    assert next(iter(module["make_dataset"]()))[0].shape == (32, 16, 16, 3)
    assert sum(len(labels) for _, labels in module["make_validation"]()) == 96


def test_notebook_functions_go_in_as_source_and_their_data_beside_it(tmp_path):
    inputs, width = np.random.default_rng(0).random((64, 4), dtype=np.float32), 5

    class Doubled(keras.layers.Layer):
        def call(self, x):
            return 2 * x

    def make_dataset(batch_size=16):
        return tf.data.Dataset.from_tensor_slices((inputs, inputs[:, :1])).batch(batch_size)

    def make_model():
        hidden = keras.layers.Dense(width)
        return keras.Sequential([keras.Input((4,)), hidden, Doubled(), keras.layers.Dense(1)])

    with wb.Workbench(dataset=make_dataset, model=make_model, loss="mse", prefetch=True) as bench:
        script = bench.export(tmp_path / "train.py")
    assert "class Doubled" in script.read_text() and "width = 5" in script.read_text()
    assert (tmp_path / "train_files" / "captured.pickle").exists()
    last_line = run(script, "--benchmark", "0.2").splitlines()[-1]
    assert json.loads(last_line)["examples_per_second"] > 0


def test_a_live_model_is_copied_beside_the_script(photos, tmp_path, private_cache):
    model = tiny_model((8, 8, 3), 3)
    with wb.Workbench(photos, model) as bench:
        module = imported(bench.export(tmp_path / "train.py"), private_cache)
    np.testing.assert_array_equal(module["make_model"]().weights[0], model.weights[0])


def test_nothing_of_the_users_is_lost_or_written_among_their_data(photos, tmp_path, bench):
    (tmp_path / "train.py").write_text("mine")
    write(tmp_path / "other_files" / "notes.txt", b"mine too")
    bench.export(tmp_path / "train.py")
    bench.export(tmp_path / "train.py")
    assert [file.read_text() for file in tmp_path.glob("train.py.*")] == ["mine"]
    with pytest.raises(wb.WorkbenchError, match="in the way"):
        bench.export(tmp_path / "other.py")
    with (
        wb.Workbench(photos, tfrecords=True) as own,
        pytest.raises(wb.WorkbenchError, match="in your data folder"),
    ):
        own.export(photos / "train.py")


def test_it_does_not_replace_the_code_that_it_imports(photos, tmp_path):
    code = b"from tests.loading import tiny_model\ndef build(): return tiny_model((8, 8, 3), 3)"
    file = write(tmp_path / "train.py", code)
    with (
        wb.Workbench(photos, f"{file}:build") as bench,
        pytest.raises(wb.WorkbenchError, match="holds your own code"),
    ):
        bench.export(file)
