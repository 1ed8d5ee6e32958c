"""What `run` and `tune` say of whole programs, against real runs of them as processes of their own.

SCRIPTS=name,name in the environment picks some. Each program's figures are kept in the results, and
with RESUME=1 those that are there are not measured again.
"""

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, geometric_mean

import workbench as wb
from benchmarks import slow_cases
from benchmarks.common import RESULTS, flower_photos, log
from benchmarks.public import corpus
from benchmarks.whole_runs import NAMES, SCRIPTS

TIME_COLUMNS = ("Program", "Real run", "`run_seconds` / that")
GAIN_COLUMNS = ("Program", "Claimed gain", "Real gain", "Knobs", "Tuning took")
TUNING_SECONDS = 180  # the default
PATCHED_RUNS = 2
CLOSE = 0.15
PUBLIC = "public_"


@dataclass(frozen=True)
class Program:
    folder: Path
    job: dict  # the arguments of Workbench
    python: str = sys.executable

    def seconds(self) -> float:
        """Run a copy of the folder, as its author would, and return the time from start to exit."""
        with tempfile.TemporaryDirectory() as scratch:
            folder = shutil.copytree(self.folder, Path(scratch, "run"), symlinks=True)
            words = ["-m", self.job["module"]] if "module" in self.job else [self.job["script"]]
            if words[0].endswith(".ipynb"):
                words = [_as_script(folder / words[0])]
            began = time.monotonic()
            done = subprocess.run(
                [self.python, *words, *self.job["args"]],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env={**os.environ, "MPLBACKEND": "Agg"},
            )
            if done.returncode:
                raise RuntimeError(done.stderr[-1000:].decode(errors="replace"))
            return time.monotonic() - began


def all_names():
    every = [*NAMES, "photo_project", "forecast", *slow_cases.CAUSES]
    every += [PUBLIC + name for name in corpus.names()]
    return os.environ.get("SCRIPTS", ",".join(every)).split(",")


def prepared(name, folder):
    if name.startswith(PUBLIC):
        script, args = corpus.prepare(name.removeprefix(PUBLIC), folder)
        job = {"script": str(script.relative_to(folder)), "args": args}
        return Program(folder, job, str(corpus.python()))
    if name == "photo_project":
        shutil.copytree(SCRIPTS / name, folder, dirs_exist_ok=True)
        (folder / "photos").symlink_to(flower_photos())
        return Program(folder, {"module": "flowers.train", "args": ["--config", "config.yaml"]})
    file = Path(shutil.copy(next(SCRIPTS.rglob(f"{name}.*")), folder))
    args = [flower_photos()] if "PHOTO" in file.read_text() else []
    return Program(folder, {"script": file.name, "args": args})


def timed(name):
    """The script runs once as a process, and then through `run`."""
    with tempfile.TemporaryDirectory() as folder:
        program = prepared(name, Path(folder))
        real = program.seconds()
        with chdir(folder), wb.Workbench(**program.job, python=program.python) as bench:
            run = bench.run()
    log(name, run, run.profile, sep="\n")
    return {
        "real": real,
        "said": run.run_seconds,
        "projected": bool(run.run_high),
        "named": slow_cases.names_the_cause(name, run) if name in slow_cases.CAUSES else None,
    }


def tuned(name):
    """The script runs before the tuning. Any patched form and the script then run in turns."""
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "written")).mkdir()
        written = prepared(name, folder)
        patched = replace(written, folder=Path(scratch, "patched"))
        shutil.copytree(folder, patched.folder, symlinks=True)
        real, after = [written.seconds()], []
        with chdir(patched.folder), wb.Workbench(**written.job, python=written.python) as bench:
            tuning = bench.tune(TUNING_SECONDS)
            log(name, tuning, *tuning.trials, sep="\n")
            if tuning.changes:
                bench.apply()
        for _ in range(PATCHED_RUNS if tuning.changes else 0):
            after.append(patched.seconds())
            real.append(written.seconds())
    return {
        "claimed": tuning.run_speedup,
        "verified": bool(tuning.changes and tuning.verified),
        "gain": fmean(real) / fmean(after) if after else None,
        "knobs": list(tuning.changes),
        "took": tuning.seconds,
    }


@functools.cache
def figures(measure, name):
    file = RESULTS / measure.__name__ / f"{name}.json"
    if not (os.environ.get("RESUME") and file.exists()):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(measure(name)))
    return json.loads(file.read_text())


def program_times():
    for name in all_names():
        row = figures(timed, name)
        said = f"{row['said'] / row['real']:.2f}" if row["said"] else "none"
        yield f"`{name}`", f"{row['real']:.0f} s", said + ", projected" * row["projected"]


def time_claims():
    rows = [figures(timed, name) for name in all_names()]
    times = [(row["said"] or 0) / row["real"] for row in rows]
    yield _mostly_close("`run_seconds` against the real run", times)
    worst = max(times, key=lambda ratio: abs(ratio - 1))
    yield "The worst `run_seconds`", "never off by a half", f"{worst:.2f}", abs(worst - 1) < 0.5
    named = [row["named"] for row in rows if row["named"] is not None]
    found = f"{sum(named)} of {len(named)}"
    yield "Slow cases with their cause and line first", "all but one", found, named.count(False) < 2


def program_gains():
    for name in all_names():
        row = figures(tuned, name)
        claim = f"{row['claimed']:.2f}x" if row["claimed"] else "none" if row["knobs"] else ""
        yield (
            f"`{name}`",
            claim + (", projected" if row["claimed"] and not row["verified"] else ""),
            f"{row['gain']:.2f}x" if row["gain"] else "",
            ", ".join(f"`{knob}`" for knob in row["knobs"]),
            f"{row['took']:.0f} s",
        )


def gain_claims():
    patches = [row for name in all_names() if (row := figures(tuned, name))["knobs"]]
    yield _mostly_close("Claimed gains", [(row["claimed"] or 0) / row["gain"] for row in patches])
    slower = sum(row["gain"] < 1 for row in patches)
    mean = geometric_mean([row["gain"] for row in patches] or [1])
    found = f"{slower} of {len(patches)}, which gain {mean:.2f}x"
    yield "Patches that make the program slower", "none", found, not slower


def _mostly_close(what, ratios):
    close = sum(abs(ratio - 1) <= CLOSE for ratio in ratios)
    found = f"{close} of {len(ratios)}"
    return what, "within 15% on nine in ten", found, close >= 0.9 * len(ratios) > 0


def _as_script(notebook):
    """Write a notebook's code as a script, without its magics and commands."""
    cells = json.loads(notebook.read_text())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    lines = [line for line in code.splitlines() if not line.lstrip().startswith(("%", "!"))]
    (script := notebook.with_name("notebook_as_script.py")).write_text("\n".join(lines))
    return script
