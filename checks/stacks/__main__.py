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
from typing import NamedTuple

from checks.stacks.panel import click_a_toggle

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
THEIR_OWN = "humanize"  # which train.py imports, and the workbench's environment lacks


class Stack(NamedTuple):
    python: str
    packages: dict[str, str]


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


@contextlib.contextmanager
def step(what: str):
    print(f"{what}: ", end="", flush=True)
    began = time.monotonic()
    yield
    print(f"ok, {time.monotonic() - began:.0f} s", flush=True)


def find_python(version: str, folder: Path) -> str:
    """One that is installed, or else conda-forge's, or else whatever uv can fetch."""
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    for python in (
        shutil.which(f"python{version}"),
        *pyenv.glob(f"versions/{version}.*/bin/python"),
    ):
        if python and subprocess.run([python, "-V"], capture_output=True).returncode == 0:
            return str(python)
    if shutil.which("micromamba"):
        create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
        subprocess.run([*create, "--prefix", folder / "conda", f"python={version}"], check=True)
        return str(folder / "conda" / "bin" / "python")
    return version


def install(python: Path, *packages: str | Path) -> set[str]:
    """Returns all that is then installed."""
    subprocess.run([*UV, "pip", "install", "--python", python, *packages], check=True)
    return set(
        subprocess.check_output([*UV, "pip", "freeze", "--python", python], text=True).split()
    )


def tune_script(
    workbench_python: str | Path, stack: Stack, work: Path, *options: str | Path
) -> None:
    """Tune train.py, and see that the workers ran on the stack."""
    command = [workbench_python, "-m", "workbench", "tune", "train.py", "--seconds", "30", "--json"]
    done = subprocess.run([*command, *options], cwd=work, stdout=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stdout
    assert json.loads(done.stdout)["error"] is None, done.stdout
    saved = max(Path(os.environ["WORKBENCH_CACHE"]).glob("*/studies/*.json"), key=os.path.getmtime)
    machine = json.loads(saved.read_text())["machine"]
    assert machine["python"].startswith(f"{stack.python}."), machine
    assert all(machine[name] == stack.packages[name] for name in ("tensorflow", "keras")), machine


def check(name: str, wheel: Path, folder: Path) -> None:
    stack, python = STACKS[name], folder / "env" / "bin" / "python"
    (work := folder / "work").mkdir(parents=True)
    for file in ("train.py", "use.py"):
        shutil.copy(HERE / file, work)
    with step(f"{name}: Python {stack.python} with {stack.packages}"):
        base = find_python(stack.python, folder)
        subprocess.run([*UV, "venv", "--python", base, folder / "env"], check=True)
        before = install(python, THEIR_OWN, *map("==".join, stack.packages.items()))
    if name == "oldest":
        with step(f"{name}: --python tunes a script there, with nothing of ours installed"):
            tune_script(sys.executable, stack, work, "--python", python)
    with step(f"{name}: installing the workbench replaces nothing"):
        replaced = before - install(python, wheel)
        assert not replaced, replaced
    if "ipywidgets" in stack.packages:
        with step(f"{name}: a click in the panel"):
            click_a_toggle(python, work)
    with step(f"{name}: the toggles, TensorBoard and the exports"):
        subprocess.run([python, "use.py"], cwd=work, check=True)
    with step(f"{name}: a script's tuning"):
        tune_script(python, stack, work)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run([*UV, "build", "--wheel", "--out-dir", folder, CHECKOUT], check=True)
        os.environ.pop("PYTHONPATH", None)
        os.environ |= {"WORKBENCH_CACHE": str(folder / "cache"), "TF_CPP_MIN_LOG_LEVEL": "3"}
        for stack in sys.argv[1:] or STACKS:
            check(stack, next(folder.glob("*.whl")), folder / stack)


if __name__ == "__main__":
    main()
