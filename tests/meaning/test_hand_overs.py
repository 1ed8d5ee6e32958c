"""What the user gets for a case: a patch with the right result, or a refusal that says why."""

import json
import subprocess
from pathlib import Path

import pytest

import workbench as wb
from tests.meaning.conftest import CASES
from tests.script_jobs import conftest as jobs
from tests.warm_start.plugin import WARM_PYTHON
from workbench.cli import main

project, bench_for, long = jobs.project, jobs.bench_for, pytest.mark.long
SEEDED = """
    keras.utils.set_random_seed(0)
    x = np.random.normal(size=(2048, 4)).astype("float32")
    history = build().fit(x, (x[:, 0] > 0).astype("int32"), batch_size=4, epochs=100, verbose=0)
    print("RESULT", history.history["loss"])
"""


def result_of(file):
    printed = subprocess.check_output([*WARM_PYTHON, str(file)], text=True)
    return next(line for line in printed.splitlines() if line.startswith("RESULT"))


@pytest.mark.parametrize(
    ("case", "knob", "reason"),
    [
        ("tape_named_generator", "tf_function", r"train.py:17: gen.beta\(\) would run only once"),
        pytest.param("tape_two_phases", "tf_function", "no longer trains", marks=long),
        pytest.param("eager_fit_python_state", "tf_function", "of epoch 2, loss is", marks=long),
        pytest.param("xla_seeded", "xla", "ignores the script's seed", marks=long),
    ],
)
def test_it_is_refused(bench_for, case, knob, reason):
    with pytest.raises(wb.WorkbenchError, match=reason):
        bench_for((CASES / f"{case}.py").read_text(), head="", **{knob: True}).patch()


@long
@pytest.mark.parametrize(
    ("case", "result"),
    [
        ("config_overridden", "RESULT steps in an epoch 32.0"),
        ("shared_constant", "RESULT units 32 steps in an epoch 8"),
    ],
)
def test_only_the_batch_size_changes(bench_for, case, result):
    bench = bench_for((CASES / f"{case}.py").read_text(), head="", batch_size=128)
    assert result_of(bench.export("fast.py")) == result


def test_the_hand_over_names_the_edit_that_rounds(bench_for, capsys):
    bench_for("build().fit(x, y)").close()
    words = ["export", "train.py", "--set", "xla=True", "--set", "steps_per_execution=2"]
    assert main([*words, "--patch", "fast.patch"]) == 0
    said = " ".join("".join(capsys.readouterr()).split())
    assert "xla rounds numbers differently" in said and "steps_per_execution round" not in said


def test_an_exact_tuning_allows_no_change_to_learning(bench_for):
    with pytest.raises(wb.WorkbenchError, match="Leave one of the two out"):
        bench_for("build().fit(x, y)").tune(exact=True, allow=["batch_size"])


@long
def test_an_exact_tuning_leaves_a_seeded_scripts_results_identical(bench_for, capsys):
    bench_for(SEEDED).close()
    words = ["tune", "train.py", "--exact", "--seconds", "90", "--export", "fast.py", "--json"]
    assert main(words) == 0
    tuning = json.loads(capsys.readouterr().out)
    assert "steps_per_execution" in tuning["changes"] and "xla" not in json.dumps(tuning["trials"])
    assert tuning["equivalence"]["verdict"] == "same"
    assert result_of(Path("fast.py")) == result_of(Path("train.py"))
