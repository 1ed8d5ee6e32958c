"""The sample scripts, each run as a process of its own, as written or with an expert's edits."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common import flower_photos

SCRIPTS = Path(__file__).parent / "scripts"
NAMES = (
    "mlp_arrays", "lstm_series", "tape_loop", "tfdata_decode", "masks_sequence", "frozen_base",
    "cnn_generator",
)  # fmt: skip
# Notes when each epoch ends, by one hook that knows nothing of the workbench. The script must be
# the first to import TensorFlow, or what it sets in the environment would come too late.
TIMER = """
import builtins, runpy, sys, time

def note():
    with open(".epoch-ends", "a") as file:
        print(time.time(), file=file)

def after(function):
    return lambda *args, **kwargs: (function(*args, **kwargs), note())[0]

def hooking_import(name, *args, **kwargs):
    builtins.__import__ = plain_import
    module = plain_import(name, *args, **kwargs)
    if name.partition(".")[0] in ("keras", "tensorflow"):
        history = plain_import("keras").callbacks.History
        history.on_epoch_end = after(history.on_epoch_end)
    else:
        builtins.__import__ = hooking_import
    return module

plain_import, builtins.__import__ = builtins.__import__, hooking_import
plain = print
builtins.print = lambda *a, **k: (after(plain) if str(a)[2:8] == "epoch " else plain)(*a, **k)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@dataclass
class WholeRun:
    seconds: float  # from start to exit
    epoch_seconds: float  # the mean of those after the first
    score: float


def chosen_names(also: Sequence[str] = ()) -> list[str]:
    """SCRIPTS=name,name in the environment picks some."""
    return os.environ.get("SCRIPTS", ",".join([*NAMES, *also])).split(",")


def copy_of(name: str, text: str | None = None) -> tuple[Path, list[str]]:
    """The script in a new folder, and its arguments."""
    written = (SCRIPTS / f"{name}.py").read_text()
    file = Path(tempfile.mkdtemp(prefix="whole-run-"), "train.py")
    file.write_text(text or written)
    return file, [flower_photos()] if "PHOTOS" in written else []


def run_whole(name: str, text: str | None = None) -> WholeRun:
    file, arguments = copy_of(name, text)
    began = time.time()
    done = subprocess.run(
        [sys.executable, "-c", TIMER, file, *arguments],
        cwd=file.parent,
        capture_output=True,
        text=True,
        env={**os.environ, "MPLBACKEND": "Agg"},
    )
    seconds = time.time() - began
    if done.returncode:
        raise RuntimeError(done.stderr[-1000:])
    ends = [float(line) for line in (file.parent / ".epoch-ends").read_text().split()]
    score = float(done.stdout.split("score")[-1].split()[0])
    return WholeRun(seconds, (ends[-1] - ends[0]) / (len(ends) - 1), score)
