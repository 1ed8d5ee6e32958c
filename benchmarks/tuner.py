"""`tune` against the latest release's and against edits by hand, from start to exit, in turns.

In the environment, SCRIPTS=name,name picks some programs, TUNINGS sets how often a sample script is
tuned, and ROUNDS how often each version runs. With RESUME=1, tunings and runs that are in the
results are not made again.
"""

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean, geometric_mean

from benchmarks.common import RESULTS, as_text, log
from benchmarks.public import corpus
from benchmarks.versions import edit_by_hand
from benchmarks.whole_programs import PUBLIC, prepared
from benchmarks.whole_runs import NAMES

RELEASE, TREE = "74d670c", "tree"
SECONDS = 120
ROOT, KEPT = Path(__file__).parents[1], RESULTS / "tuner"
COLUMNS = ("Program", "As written", "By hand", "The release", "Tuned", "Tried in", "Knobs")
KEEP_LEARNING = (
    "dqn_predict", "retrace_epoch", "eager_metric", "tiny_epochs", "tb_histograms", "val_steps",
    "pad_longest",
)  # fmt: skip
PROJECTS = ("photo_project", "forecast")
SLOW_SET_UP = ROOT / "tests" / "running" / "cases" / "setup_90s.py"
TOGGLES = {
    "mlp_arrays": [{"steps_per_execution": 32}, {"xla": True}, {"inter_op_threads": 1}],
    "tfdata_decode": [{"prefetch": True}, {"num_parallel_calls": "auto"}, {"cache": True}],
}
ALLOWED = {"tb_histograms": ["histogram_freq"]}  # its fix logs less, which is never done unasked


def chosen(names):
    return [name for name in names if name in os.environ.get("SCRIPTS", name).split(",")]


def public_names():
    return chosen([PUBLIC + name for name in corpus.names()])


def numbers(name):
    return range(int(os.environ.get("TUNINGS", 3)) if name in NAMES else 1)


@functools.cache
def source_of(version):
    if version == TREE:
        return ROOT
    (folder := KEPT / version / "source").mkdir(parents=True, exist_ok=True)
    archive = subprocess.check_output(["git", "archive", version, "workbench"], cwd=ROOT)
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    return folder


def kept(file, measure):
    """Return what is in the file, once `measure` has written it."""
    if not (os.environ.get("RESUME") and file.exists()):
        file.parent.mkdir(parents=True, exist_ok=True)
        measure()
    return json.loads(file.read_text())


def in_new_folder(name, folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return prepared(name, folder)


def run_with(version, script, job, argument, file):
    """Run one of the scripts here with that version, in the folder that is named as the result."""
    words = [ROOT / "benchmarks" / script, json.dumps(job), json.dumps(argument), file]
    environment = {**os.environ, "PYTHONPATH": str(source_of(version))}
    log("###", file.stem, version)
    subprocess.run([sys.executable, *words], cwd=file.with_suffix(""), env=environment, check=True)


@functools.cache
def tuning(name, version, number=0):
    """Return a tuning's figures. The patched program stays in the results."""
    folder = KEPT / version / f"{name}-{number}"
    file = folder.with_suffix(".json")

    def tune():
        program = in_new_folder(name, folder)
        job = {**program.job, "python": program.python, "allow": ALLOWED.get(name, ())}
        run_with(version, "tune_once.py", job, SECONDS, file)

    return {**kept(file, tune), "folder": folder}


def edit_keras_calls(name, folder):
    """Make the edits by hand, apart from those to a notebook's cells of pandas."""
    if not (file := folder / f"{name}.ipynb").exists():
        return edit_by_hand(name, folder)
    written = json.loads(file.read_text())
    edit_by_hand(name, folder)
    for cell, edited in zip(written["cells"], json.loads(file.read_text())["cells"], strict=True):
        if "model." in "".join(edited["source"]):
            cell["source"] = edited["source"]
    file.write_text(json.dumps(written))


@functools.cache
def times(name):
    """Return the mean seconds of each version. One without a patch has those of the script."""
    tunings = {f"{TREE} {n}": tuning(name, TREE, n) for n in numbers(name)}
    if name.startswith(PUBLIC):
        tunings[RELEASE] = tuning(name, RELEASE)

    def run():
        with tempfile.TemporaryDirectory() as scratch:
            programs = {"written": (written := in_new_folder(name, Path(scratch, "written")))}
            if not name.startswith(PUBLIC):
                programs["by hand"] = in_new_folder(name, Path(scratch, "by hand"))
                edit_keras_calls(name, programs["by hand"].folder)
            for key, each in tunings.items():
                if each["knobs"]:
                    programs[key] = replace(written, folder=each["folder"])
            runs = {key: [] for key in programs}
            for turn in range(int(os.environ.get("ROUNDS", 2))):
                for key in list(programs)[:: -1 if turn % 2 else 1]:
                    runs[key].append(programs[key].seconds())
        file.write_text(json.dumps(runs))

    runs = kept(file := KEPT / "runs" / f"{name}.json", run)
    return {key: fmean(runs.get(key, runs["written"])) for key in {**runs, **tunings}}


def gain(name, version=f"{TREE} 0"):
    return times(name)["written"] / times(name)[version]


def programs():
    for name in [*chosen([*NAMES, *PROJECTS, *KEEP_LEARNING]), *public_names()]:
        first, seconds = tuning(name, TREE), times(name)
        yield (
            f"`{name}`",
            f"{seconds['written']:.0f} s",
            *(f"{gain(name, x):.2f}x" if x in seconds else "" for x in ("by hand", RELEASE)),
            ", ".join(f"{gain(name, f'{TREE} {n}'):.2f}x" for n in numbers(name)),
            f"{first['trials']} in {first['took']:.0f} s",
            as_text(first["knobs"]),
        )


def changes_a_minute():
    names = [*chosen(NAMES), *public_names()]
    old, new = (
        60 * sum(x["trials"] for x in each) / sum(x["took"] for x in each)
        for each in ([tuning(name, version) for name in names] for version in (RELEASE, TREE))
    )
    found = f"{new / old:.1f}x: {new:.1f} against {old:.1f}"
    yield "Changes tried a minute, against the release", "4x", found, new >= 4 * old


def slow_set_up():
    if not chosen([SLOW_SET_UP.stem]):
        return
    file = KEPT / TREE / f"{SLOW_SET_UP.stem}.json"

    def tune():
        file.with_suffix("").mkdir(exist_ok=True)
        shutil.copy(SLOW_SET_UP, file.with_suffix(""))
        run_with(TREE, "tune_once.py", {"script": SLOW_SET_UP.name}, 300, file)

    result = kept(file, tune)
    found = f"{as_text(result['knobs']) or 'no patch'}, in {result['took']:.0f} s"
    is_met = bool(result["knobs"]) and result["took"] <= 300
    yield "A script with 90 s of set-up, in 300 s", "a patch", found, is_met


def later_toggles():
    def seconds(name, version):
        file = KEPT / version / f"{name}-toggles.json"

        def toggle():
            job = in_new_folder(name, file.with_suffix("")).job
            run_with(version, "toggle_once.py", job, TOGGLES[name], file)

        return fmean(kept(file, toggle))

    for name in chosen(TOGGLES):
        old, new = (seconds(name, version) for version in (RELEASE, TREE))
        found = f"{new / old:.2f}x: {new:.1f} s against {old:.1f} s"
        yield f"`{name}`, a later toggle's time against the release", "0.5x", found, new <= old / 2


def share_of_fixes():
    """The share is of the seconds that the edit by hand saves."""

    def share(name):
        seconds = times(name)
        saved = (seconds["written"] - seconds[key] for key in (f"{TREE} 0", "by hand"))
        return next(saved) / next(saved)

    if names := chosen(KEEP_LEARNING):
        missed = [f"{name} {share(name):.0%}" for name in names if share(name) < 0.8]
        found = ", ".join(missed) or "none"
        yield "Slow cases with under 80% of the fix's gain", "one", found, len(missed) <= 1
    for name in chosen(PROJECTS):
        yield f"`{name}`, of the gain by hand", "100%", f"{share(name):.0%}", share(name) >= 1


def public_gain():
    if names := public_names():
        old, new = (geometric_mean(gain(x, key) for x in names) for key in (RELEASE, f"{TREE} 0"))
        found = f"{new / old:.2f}x: {new:.2f}x against {old:.2f}x, on {len(names)}"
        yield "Public programs, against the release", "1.25x", found, new >= 1.25 * old


def against_the_expert():
    for name in chosen(NAMES):
        least = min(times(name)["by hand"] / times(name)[f"{TREE} {n}"] for n in numbers(name))
        yield (
            f"`{name}`, the worst tuning against the expert",
            "0.95x",
            f"{least:.2f}x",
            least >= 0.95,
        )
