"""Builds each older stack, installs the workbench into it, and uses it there.

Nothing here depends on which side of a comparison wins, so a busy machine cannot fail it.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from checks.stacks.environments import FOR_PYTHON_OPTION, UV, Stack, build, install
from checks.stacks.panel import click_a_toggle

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[1]
THEIR_OWN = "humanize"  # which train.py imports, and the workbench's environment lacks


STACKS = {
    "oldest": Stack("3.10", {"tensorflow": "2.17.0", "keras": "3.5.0"}),
    # As Colab had them in August 2026.
    "hosted": Stack(
        "3.12",
        {
            "tensorflow": "2.20.0",
            "keras": "3.13.2",
            "numpy": "2.0.2",
            "protobuf": "5.29.6",
            "ipywidgets": "7.7.1",
            "jupyterlab-widgets": "1.1.11",  # the browser's side of ipywidgets 7
        },
    ),
}
KERAS_2 = ("2.15", "tf_keras")


@contextlib.contextmanager
def step(what: str):
    print(f"{what}: ", end="", flush=True)
    began = time.monotonic()
    yield
    print(f"ok, {time.monotonic() - began:.0f} s", flush=True)


def tune_script(
    workbench_python: str | Path, stack: Stack, work: Path, seconds: int, *options: str | Path
) -> dict:
    """Tune train.py, see that the workers ran on the stack, and return the answer."""
    command = [workbench_python, "-m", "workbench", "tune", "train.py", "--json"]
    command += ["--seconds", str(seconds)]
    done = subprocess.run([*command, *options], cwd=work, stdout=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stdout
    assert json.loads(done.stdout)["error"] is None, done.stdout
    saved = max(Path(os.environ["WORKBENCH_CACHE"]).glob("*/studies/*.json"), key=os.path.getmtime)
    machine = json.loads(saved.read_text())["machine"]
    assert machine["python"].startswith(f"{stack.python}."), machine
    assert all(machine[name] == stack.packages[name] for name in ("tensorflow", "keras")), machine
    return json.loads(done.stdout)


def check_keras_2(name: str, folder: Path) -> None:
    stack = FOR_PYTHON_OPTION[name]
    (work := folder / "work").mkdir(parents=True)
    choice = 'import os\nos.environ["TF_USE_LEGACY_KERAS"] = "1"\n' * (name == "tf_keras")
    (work / "train.py").write_text(choice + (HERE / "train_keras2.py").read_text())
    with step(f"{name}: Python {stack.python} with {stack.packages}"):
        python = build(stack, folder, THEIR_OWN)
    with step(f"{name}: --python tunes a Keras 2 script there, with nothing of ours installed"):
        # With time to spare and few knobs to try, it ends soon, and never for want of time.
        tuned = tune_script(sys.executable, stack, work, 300, "--python", python)
        assert any("cache" in trial["changes"] for trial in tuned["trials"]), tuned
        assert os.listdir(work) == ["train.py"], os.listdir(work)


def check(name: str, wheel: Path, folder: Path) -> None:
    stack = STACKS[name]
    (work := folder / "work").mkdir(parents=True)
    for file in ("train.py", "use.py"):
        shutil.copy(HERE / file, work)
    with step(f"{name}: Python {stack.python} with {stack.packages}"):
        before = install(python := build(stack, folder), THEIR_OWN)
    with step(f"{name}: installing the workbench replaces nothing"):
        replaced = before - install(python, wheel)
        assert not replaced, replaced
    if "ipywidgets" in stack.packages:
        with step(f"{name}: a click in the panel"):
            click_a_toggle(python, work)
    with step(f"{name}: the toggles, TensorBoard and the exports"):
        subprocess.run([python, "use.py"], cwd=work, check=True)
    with step(f"{name}: a script's tuning"):
        tune_script(python, stack, work, 30)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([*UV, "build", "--wheel", "--out-dir", folder, CHECKOUT], check=True)
        os.environ.pop("PYTHONPATH", None)
        os.environ |= {"WORKBENCH_CACHE": str(folder / "cache"), "TF_CPP_MIN_LOG_LEVEL": "3"}
        for stack in sys.argv[1:] or (*KERAS_2, *STACKS):
            if stack in STACKS:
                check(stack, next(folder.glob("*.whl")), folder / stack)
            else:
                check_keras_2(stack, folder / stack)


if __name__ == "__main__":
    main()
