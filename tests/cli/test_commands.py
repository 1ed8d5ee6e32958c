import json

import pytest

from tests.data.makers import class_folders, write
from tests.loading import TINY_MODEL
from workbench.cli import main

PIPELINE = """
import tensorflow as tf

def batches(batch_size=8, broken=False):
    assert not broken, "as asked"
    return tf.data.Dataset.range(64).map(lambda n: (tf.ones((8, 8, 3)), n % 2)).batch(batch_size)
"""


@pytest.fixture
def command(capsys):
    def run(*arguments):
        status = main([*map(str, arguments), "--json"])
        printed = capsys.readouterr()
        return status, json.loads(printed.out), printed.err

    return run


def test_compare(command, photos):
    job = ("--data", photos, "--model", TINY_MODEL, "--image-size", 8, "--preset", "keras_defaults")
    knobs = ("--base", "batch_size=8", "--set", "cache=disk", "--seconds", 0.5)
    status, result, progress = command("compare", *job, *knobs)
    assert status == 0 and "Measuring" in progress
    assert {"before", "after", "speedup", "low", "high", "seconds", "verdict"} <= set(result)
    assert result["changes"] == {"cache": [False, "disk"]}
    assert result["after"]["config"]["batch_size"] == 8


def test_run_exits_1_when_the_job_fails(command, tmp_path):
    file = write(tmp_path / "job.py", PIPELINE.encode())
    job = ("--dataset", f"{file}:batches", "--model", TINY_MODEL)
    status, run, _ = command("run", *job)
    assert status == 0 and run["examples_per_second"] > 0 and run["gpu_utilization"] is None
    status, run, _ = command("run", *job, "--set", "dataset.broken=true")
    assert status == 1 and "as asked" in run["error"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "--set", "cache"), "K=V"),
        (("run", "--set", "amp=half"), "'float16' or 'bfloat16'"),
        (("compare", "--seconds", "-1"), "above 0"),
        (("compare", "--fail-if-slower", "120"), "from 0 to 99"),
        (("tune", "--export", "nowhere/train.py"), "no folder"),
        (("tune", "--pin", "cahce"), "Did you mean 'cache'"),
        (("check", "nowhere"), "nothing is at"),
        (("profile", "nowhere"), "does not exist"),
    ],
)
def test_refused_input_exits_2(command, arguments, message):
    status, answer, printed = command(*arguments)
    assert status == 2 and message in answer["error"] and message in printed


def test_knobs(command):
    _, knobs, _ = command("knobs")
    assert {"prefetch", "amp", "lr_finder"} <= {knob["name"] for knob in knobs}


def test_check(command, tmp_path):
    empty = write(class_folders(tmp_path, cat=3, dog=3) / "cat" / "empty.jpg", b"")
    status, found, _ = command("check", tmp_path)
    assert (status, found["images"], found["classes"]) == (0, 6, ["cat", "dog"])
    assert [skipped["path"] for skipped in found["skipped"]] == [str(empty)]


def test_profile(command, outside_data, tmp_path):
    trace = outside_data / "traces" / "bert-8gpu.xplane.pb"
    _, profile, _ = command("profile", trace, "--html", tmp_path / "page.html")
    assert profile["gpu_utilization"] == pytest.approx(0.72, abs=0.01)
    assert "<svg" in (tmp_path / "page.html").read_text()


VERSIONS = """
import time
import keras
import tensorflow as tf

def quick(pause=0.0):
    def wait(*batch):
        tf.numpy_function(lambda: time.sleep(pause), [], [])
        return batch

    return tf.data.Dataset.from_tensors((tf.ones((8, 4)), tf.range(8) % 2)).repeat().map(wait)

def slow():
    return quick(0.03)

def model():
    return keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])
"""


@pytest.mark.alone
@pytest.mark.parametrize(("old", "new", "status"), [("quick", "slow", 1), ("slow", "quick", 0)])
def test_the_gate_between_two_versions(command, tmp_path, old, new, status):
    file = write(tmp_path / "job.py", VERSIONS.encode())
    job = (
        "--model",
        f"{file}:model",
        "--dataset",
        f"{file}:{new}",
        "--base-dataset",
        f"{file}:{old}",
    )
    found, result, _ = command("compare", *job, "--fail-if-slower", 10, "--seconds", 40)
    assert (found, result["gate"]["failed"]) == (status, bool(status))
    assert result["changes"]["dataset"] == [old, new]


def test_export(command, photos, tmp_path):
    job = ("--data", photos, "--set", "cache=True", "--set", "batch_size=8")
    status, answer, _ = command("export", *job, "-o", tmp_path / "train.py")
    assert status == 0 and answer["config"]["batch_size"] == 8
    assert "dataset.cache()" in (tmp_path / "train.py").read_text()
