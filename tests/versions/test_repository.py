"""A project's commits, each against the first: is it faster, and does it train the same model?"""

import json

import numpy as np
import pytest

import workbench as wb
from tests.meaning.conftest import swapped
from tests.versions.conftest import commit, git, state_of
from workbench.cli import main

pytestmark = pytest.mark.alone

FILES = {
    "train.py": """\
import json

import keras

import data

config = json.load(open("config.json"))
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(8), keras.layers.Dense(1)])
model.compile(keras.optimizers.SGD(config["rate"]), "mse")
model.fit(data.batches(config["pause"]), epochs=6, verbose=0)
model.save("model.keras")

import report
""",
    "data.py": """\
import time

import numpy as np
import tensorflow as tf


def batches(pause):
    time.sleep(pause)
    rows = np.load("rows.npy")
    dataset = tf.data.Dataset.from_tensor_slices((rows[:, :4], rows[:, 4]))
    return dataset.shuffle(512).batch(16)
""",
    "report.py": "import time\n",
    "config.json": '{"rate": 0.01, "pause": 2.5}',
}
QUICK = ("data.py", "time.sleep(pause)", "pass")
COMMITS = {
    "reformat": ([("train.py", '"mse")', "'mse',\n)  # squares")], "same", "same", ""),
    "rename": ([("data.py", "dataset", "pairs")], "same unresolved", "same", ""),
    "wait less": ([QUICK], "faster", "same", "data.py:8"),
    "set no pause": ([("config.json", "2.5", "0")], "faster", "same", "data.py:8"),
    "run eagerly": (
        [("train.py", '"mse"', '"mse", run_eagerly=True')],
        "slower",
        "same",
        "train.py:10",
    ),
    "report slowly": (
        [("report.py", "time\n", "time\ntime.sleep(3)\n")],
        "slower",
        "same",
        "report.py:2",
    ),
    "drop data": (
        [QUICK, ("data.py", '.npy")', '.npy")[::2]')],
        "faster",
        "differs",
        "number 512, and not 1,024",
    ),
    "lose the shuffle": (
        [QUICK, ("data.py", ".shuffle(512)", "")],
        "faster",
        "differs",
        "same order",
    ),
    "change the loss": ([QUICK, ("train.py", '"mse"', '"mae"')], "faster", "differs", "loss is"),
    "freeze a layer": (
        [QUICK, ("train.py", "Dense(8", "Dense(8, trainable=False")],
        "faster",
        "differs",
        "no longer trains",
    ),
    "change the rate": (
        [QUICK, ("config.json", "0.01", "0.02")],
        "faster",
        "differs",
        "learning rate is 0.02",
    ),
    "break the end": (
        [QUICK, ("report.py", "time\n", "time\n1 / 0\n")],
        "failed",
        "differs",
        "ZeroDivisionError",
    ),
}


ALWAYS = ("reformat", "wait less", "report slowly", "drop data")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    commits = {"first": commit(folder, FILES)}
    for message, (swaps, *_) in COMMITS.items():
        files = dict(FILES)
        for name, old, new in swaps:
            files[name] = swapped(files[name], (old, new))
        commits[message] = commit(folder, files, message)
    np.save(folder / "rows.npy", np.random.default_rng(0).normal(size=(1024, 5)).astype("float32"))
    return folder, commits


@pytest.fixture
def checked_out(repository, monkeypatch):
    folder, commits = repository
    monkeypatch.chdir(folder)

    def check_out(message):
        git("checkout", "-q", commits[message])
        return folder, commits["first"]

    return check_out


@pytest.mark.parametrize(
    "message", [pytest.param(x, marks=[pytest.mark.long] * (x not in ALWAYS)) for x in COMMITS]
)
def test_each_commit_gets_both_answers(checked_out, message, capsys, tmp_path):
    (folder, first), (_, speeds, training, named) = checked_out(message), COMMITS[message]
    before, report = state_of(folder), tmp_path / "pr.md"
    limits = ["--fail-if-slower", "10", "--fail-if-different", "--report", str(report)]
    status = main(["compare", "train.py", "--against", first, *limits, "--json"])
    result = json.loads(capsys.readouterr().out)
    assert result["verdict"] in speeds.split() and result["equivalence"]["verdict"] == training
    assert status == int(speeds == "slower" or training != "same")
    assert state_of(folder) == before
    if training == "differs":
        assert named in " ".join(result["equivalence"]["reasons"])
    elif named:
        costliest = result["line_changes"][0]
        assert f"{costliest['file']}:{costliest['line']}" == named and named in report.read_text()
        assert (costliest["after"] < costliest["before"]) == (speeds == "faster")
    if speeds != "failed":
        assert result["run_low"] <= result["run_speedup"] <= result["run_high"]
        assert result["before"]["peak_memory"] and result["after"]["peak_memory"]
    assert f"workbench compare train.py --against {first[:12]}" in report.read_text()


def test_a_version_that_differs_is_offered_a_race_which_runs(checked_out, tmp_path):
    _, first = checked_out("freeze a layer")
    with wb.Workbench(script="train.py") as bench:
        result = bench.compare_with(first)
        assert f"race them: workbench race train.py --against {first[:12]}" in str(result)
        race = bench.race(against=result, seeds=1, epochs=2)
        assert race.before.curves[0].accuracies != race.after.curves[0].accuracies
        assert not bench.history and "won and lost" in result.plot().axes[1].get_title("left")
        saved = wb.load(bench.save(tmp_path / "study.json")).results[0]
    assert (str(saved), saved.line_changes) == (str(result), result.line_changes)
