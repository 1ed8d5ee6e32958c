"""What `tune` says of whole programs, against real runs of them as processes of their own.

SCRIPTS=name,name in the environment picks some. Each program's figures are kept in the results, and
with RESUME=1 those that are there are not measured again.
"""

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

COLUMNS = (
    "Program", "Real run", "`run_seconds` / that", "Claimed gain", "Real gain", "Knobs",
    "Tuning took",
)  # fmt: skip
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


def measured(name):
    """The script runs before the tuning. Any patched form and the script then run in turns."""
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "written")).mkdir()
        written = prepared(name, folder)
        patched = replace(written, folder=Path(scratch, "patched"))
        shutil.copytree(folder, patched.folder, symlinks=True)
        real = [written.seconds()]
        with chdir(patched.folder), wb.Workbench(**written.job, python=written.python) as bench:
            tuning = bench.tune(TUNING_SECONDS)
            log(name, tuning, *tuning.trials, tuning.start and tuning.start.profile, sep="\n")
            # A tuning's first run is that of `run`, unless its time cut that short.
            start = tuning.start if tuning.start and tuning.start.run_seconds else None
            if start is None:
                start = bench.run({name: old for name, (old, _) in tuning.changes.items()})
            if tuning.changes:
                bench.apply()
        after = []
        for _ in range(PATCHED_RUNS if tuning.changes else 1):
            if tuning.changes:
                after.append(patched.seconds())
            real.append(written.seconds())
    return {
        "real": fmean(real),
        "real_runs": real,
        "said": start.run_seconds,
        "projected": bool(start.run_high),
        "claimed": tuning.run_speedup,
        "verified": bool(tuning.changes and tuning.verified),
        "patched_runs": after,
        "gain": fmean(real) / fmean(after) if after else None,
        "knobs": list(tuning.changes),
        "took": tuning.seconds,
        "named": slow_cases.names_the_cause(name, start) if name in slow_cases.CAUSES else None,
    }


def figures():
    (RESULTS / "programs").mkdir(parents=True, exist_ok=True)
    for name in all_names():
        file = RESULTS / "programs" / f"{name}.json"
        if not (os.environ.get("RESUME") and file.exists()):
            file.write_text(json.dumps(measured(name)))
        yield name, json.loads(file.read_text())


def programs():
    rows = {}
    for name, row in figures():
        rows[name] = row
        said = f"{row['said'] / row['real']:.2f}" if row["said"] else "none"
        claim = f"{row['claimed']:.2f}x" if row["claimed"] else "none" if row["knobs"] else ""
        yield (
            f"`{name}`",
            f"{row['real']:.0f} s",
            said + (", projected" if row["projected"] else ""),
            claim + (", projected" if row["claimed"] and not row["verified"] else ""),
            f"{row['gain']:.2f}x" if row["gain"] else "",
            ", ".join(f"`{knob}`" for knob in row["knobs"]),
            f"{row['took']:.0f} s",
        )
    (RESULTS / "programs" / "all.json").write_text(json.dumps(rows))


def claims():
    """Of the programs that `programs` has just measured."""
    rows = json.loads((RESULTS / "programs" / "all.json").read_text()).values()
    times = [(row["said"] or 0) / row["real"] for row in rows]
    patches = [row for row in rows if row["knobs"]]
    gains = [(row["claimed"] or 0) / row["gain"] for row in patches]
    for what, ratios in (("`run_seconds` against the real run", times), ("Claimed gains", gains)):
        close = sum(abs(ratio - 1) <= CLOSE for ratio in ratios)
        found = f"{close} of {len(ratios)}"
        yield what, "within 15% on nine in ten", found, close >= 0.9 * len(ratios) > 0
    worst = max(times, key=lambda ratio: abs(ratio - 1))
    yield "The worst `run_seconds`", "never off by a half", f"{worst:.2f}", abs(worst - 1) < 0.5
    slower = sum(row["gain"] < 1 for row in patches)
    mean = geometric_mean([row["gain"] for row in patches] or [1])
    found = f"{slower} of {len(patches)}, which gain {mean:.2f}x"
    yield "Patches that make the program slower", "none", found, not slower
    named = [row["named"] for row in rows if row["named"] is not None]
    found = f"{sum(named)} of {len(named)}"
    yield "Slow cases with their cause and line first", "all but one", found, named.count(False) < 2


def _as_script(notebook):
    """Write a notebook's code as a script, without its magics and commands."""
    cells = json.loads(notebook.read_text())["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    lines = [line for line in code.splitlines() if not line.lstrip().startswith(("%", "!"))]
    (script := notebook.with_name("notebook_as_script.py")).write_text("\n".join(lines))
    return script
