import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.data.makers import class_folders, write
from tests.loading import TINY_MODEL
from workbench.cli import main
from workbench.cli.main import build_parser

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
        (("compare", "--fail-if-slower", "5"), "nothing to compare"),
        (("compare", "--against", "HEAD"), "Pass script="),
        (("compare", "--set", "cache=True", "--fail-if-different"), "Only a script"),
        (("compare", "--seconds", "soon"), "invalid float value"),
        (("compare", "--agianst", "HEAD"), "unrecognized arguments"),
        (("sweep",), "required: --knob"),
        (("race",), "two versions to compare"),
        (("tuen",), "invalid choice"),
        (("check", "nowhere"), "nothing is at"),
        (("profile", "nowhere"), "does not exist"),
    ],
)
def test_refused_input_exits_2(command, arguments, message):
    status, answer, printed = command(*arguments)
    assert status == 2 and message in answer["error"] and message in printed


def test_a_gate_on_a_script_needs_something_to_compare(command, tmp_path):
    script = write(tmp_path / "train.py", b"pass")
    for more in ((), ("--against", script)):
        status, answer, _ = command("compare", script, "--fail-if-slower", 5, *more)
        assert status == 2 and "nothing to compare" in answer["error"]


@pytest.mark.parametrize(
    ("arguments", "key", "count"),
    [
        (("sweep", "--knob", "batch_size=4,8", "--seconds", 0.2), "points", 2),
        (("lr", "--steps", 20), "rates", 20),
        (("race", "--set", "batch_size=4", "--seeds", 1, "--epochs", 1), "changes", 1),
        pytest.param(
            ("scaling", "--replicas", 2, "--seconds", 0.2, "--set", "batch_size=4"),
            "points",
            4,
            marks=pytest.mark.long,
        ),
    ],
)
def test_studies(command, photos, arguments, key, count):
    job = ("--data", photos, "--model", TINY_MODEL, "--image-size", 8)
    status, result, _ = command(*arguments, *job)
    assert status == 0 and 0 < len(result[key]) <= count


def test_the_documented_job_is_a_valid_workflow_with_a_valid_command(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "comparing.md").read_text()
    file = write(
        tmp_path / "speed.yml", re.search("```yaml\n(.*?)```", manual, re.DOTALL)[1].encode()
    )
    linter = [
        sys.executable,
        "-m",
        "check_jsonschema",
        "--builtin-schema",
        "vendor.github-workflows",
    ]
    subprocess.run([*linter, file], check=True)
    (job,) = yaml.safe_load(file.read_text())["jobs"].values()
    (line,) = (x["run"] for x in job["steps"] if x.get("run", "").startswith("workbench"))
    args = build_parser().parse_args(shlex.split(line)[1:])
    assert args.against and args.fail_if_different and args.fail_if_slower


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
