"""Environments with other versions of Python, TensorFlow and Keras, and how to build them."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

UV = [sys.executable, "-m", "uv", "--quiet"]
# What the scripts that run there import. TensorFlow Hub needs pkg_resources.
FOR_SCRIPTS = (
    "tensorboard",
    "pillow",
    "scipy",
    "pandas",
    "scikit-learn",
    "pyyaml",
    "setuptools<81",
)


class Stack(NamedTuple):
    python: str
    packages: dict[str, str]


# The workbench is not installed in these: they run scripts, through --python.
FOR_PYTHON_OPTION = {
    "2.10": Stack(
        "3.10",
        {"tensorflow": "2.10.1", "keras": "2.10.0", "numpy": "1.26.4", "tensorflow-hub": "0.12.0"},
    ),
    **{
        release: Stack(
            "3.10", {"tensorflow": f"{release}.1", "numpy": "1.24.3", "tensorflow-hub": "0.13.0"}
        )
        for release in ("2.11", "2.12", "2.13", "2.14")
    },
    "2.15": Stack("3.11", {"tensorflow": "2.15.1", "keras": "2.15.0", "tensorflow-hub": "0.15.0"}),
    "tf_keras": Stack(
        "3.11",
        {
            "tensorflow": "2.22.1",
            "keras": "3.16.0",
            "tf_keras": "2.22.0",
            "tensorflow-hub": "0.16.1",
        },
    ),
    "2.16": Stack("3.11", {"tensorflow": "2.16.1", "keras": "3.3.3"}),
}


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


def build(stack: Stack, folder: Path, *more: str) -> Path:
    """Make the environment in a folder, and return its Python."""
    base, python = find_python(stack.python, folder), folder / "env" / "bin" / "python"
    subprocess.run([*UV, "venv", "--clear", "--python", base, folder / "env"], check=True)
    install(python, *more, *map("==".join, stack.packages.items()))
    return python


def kept(name: str) -> Path:
    """Return the Python of an environment for tests, which is built once, inside this one."""
    stack, folder = FOR_PYTHON_OPTION[name], Path(sys.prefix, "stacks", name)
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "built", "a+") as built:
        fcntl.flock(built, fcntl.LOCK_EX)
        built.seek(0)
        if built.read() != (wanted := repr((stack, FOR_SCRIPTS))):
            build(stack, folder, "--compile-bytecode", *FOR_SCRIPTS)
            built.truncate(0)
            built.write(wanted)
    return folder / "env" / "bin" / "python"
