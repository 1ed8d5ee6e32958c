"""`compare_with` on versions made by hand, on a version against itself, and on long programs.

In the environment, SCRIPTS=name,name picks some programs, LONGEST limits each comparison with
itself, and PROJECTED=1 takes the long programs' times from the answer, without running them.
"""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path

import workbench as wb
from benchmarks import slow_cases
from benchmarks.common import log
from benchmarks.expert import expert_text
from benchmarks.whole_programs import prepared
from benchmarks.whole_runs import NAMES, SCRIPTS

COLUMNS = ("Program", "By hand, against as written", "Training", "Took", "Met")
# The first keeps Adam's state, the second has another optimizer, the third saves another model.
DIFFER = ("rebuild_stream", "embed_adam", "frozen_base")
EVERY = (*NAMES, "photo_project", "forecast", *slow_cases.CAUSES)
SELF_COMPARISONS, SOONER = 40, 10
SHORT = ("tape_loop", "tfdata_decode", "lstm_series", "pad_longest", "tiny_epochs")


def chosen(names):
    return os.environ.get("SCRIPTS", ",".join(names)).split(",")


def edit_by_hand(name, folder):
    if name == "photo_project":
        subprocess.run(["git", "apply", "by_hand.patch"], cwd=folder, check=True)
    elif name == "forecast":
        shutil.copy(SCRIPTS / "forecast_by_hand.ipynb", folder / "forecast.ipynb")
    elif name in NAMES:
        (file := folder / f"{name}.py").write_text(expert_text(name, file.read_text()))
    else:
        shutil.copy(SCRIPTS / "slow" / f"{name}_fixed.py", folder / f"{name}.py")


def without_effect(name, folder):
    """Add a statement, or the two versions would be known to be one without being run."""
    (file := folder / f"{name}.py").write_text(f"{file.read_text()}\npass\n")


def ten_times_the_epochs(text):
    longer, count = re.subn(
        r"(epochs=|\"--epochs\", type=int, default=)(\d+)", r"\g<1>\g<2>0", text
    )
    assert count
    return longer


@contextmanager
def two_versions(name, edit, longer=False):
    """Yield a program as written and with an edit, each in a folder of its own."""
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "written")).mkdir()
        written = prepared(name, folder)
        edited = replace(written, folder=Path(scratch, "edited"))
        shutil.copytree(folder, edited.folder, symlinks=True)
        edit(name, edited.folder)
        for file in (each.folder / f"{name}.py" for each in (written, edited) if longer):
            file.write_text(ten_times_the_epochs(file.read_text()))
        yield written, edited


def compared(written, edited, seconds=None):
    with chdir(edited.folder), wb.Workbench(**edited.job) as bench:
        result = bench.compare_with(written.folder, seconds)
    log(result)
    return result


def from_the_command_line(written, edited):
    """Return the answer, and its seconds with the loading of TensorFlow."""
    command = [sys.executable, "-m", "workbench", "compare", edited.job["script"], "--json"]
    began = time.monotonic()
    done = subprocess.run(
        [*command, "--against", written.folder, "--", *edited.job["args"]],
        cwd=edited.folder,
        capture_output=True,
        check=True,
    )
    return json.loads(done.stdout), time.monotonic() - began


def versions_by_hand():
    for name in chosen(EVERY):
        with two_versions(name, edit_by_hand) as versions:
            began, result = time.monotonic(), compared(*versions)
        training = result.equivalence and result.equivalence.verdict
        right = result.verdict == "faster" and training == ("differs" if name in DIFFER else "same")
        gain = f"{result.verdict}, {result.run_speedup or 0:.2f}x"
        yield f"`{name}`", gain, training, f"{time.monotonic() - began:.0f} s", right


def version_against_itself():
    results, count, seconds = [], SELF_COMPARISONS, float(os.environ.get("LONGEST", 0)) or None
    for name in itertools.islice(itertools.cycle(chosen(SHORT)), count):
        with two_versions(name, without_effect) as versions:
            results.append(compared(*versions, seconds))
    false = sum(each.verdict not in ("same", "unresolved") for each in results)
    differs = sum(each.equivalence.verdict != "same" for each in results)
    same = sum(each.verdict == "same" for each in results)
    found = f"{false} of {count}; {same} same, the rest unresolved"
    yield (
        "A version against itself: faster or slower",
        "1 in 40 at most",
        found,
        false <= count / 40,
    )
    yield "Its training is not the same", "never", f"{differs} of {count}", not differs


def sooner_than_running():
    for name in chosen(NAMES):
        with two_versions(name, edit_by_hand, longer=True) as versions:
            answer, seconds = from_the_command_line(*versions)
            old, new = (answer[side]["run_seconds"] for side in ("before", "after"))
            if is_real := not os.environ.get("PROJECTED"):
                old, new = (each.seconds() for each in versions)
        found = (
            f"{(old + new) / seconds:.1f}x: {seconds:.0f} s against {old + new:.0f} s. It said "
            f"{answer['run_speedup']:.2f}x ({answer['run_low']:.2f} to {answer['run_high']:.2f})"
        )
        found += f", and the runs {old / new:.2f}x" if is_real else ", with projected runs"
        yield (
            f"`{name}`, ten times the epochs",
            f"{SOONER}x sooner",
            found,
            old + new >= SOONER * seconds,
        )
