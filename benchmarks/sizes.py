"""Does a large data set delay the first verdict? What do the largest logs and lists cost?"""

import itertools
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.common import flower_photos, log

FIRST_VERDICT = """
import json, sys, time
began = time.monotonic()
import psutil, workbench as wb
from benchmarks.common import Clock
bench = wb.Workbench(sys.argv[1])
Clock(bench, skip_profile=True)
assert bench.toggle(prefetch=True, num_parallel_calls=True).pairs
seconds = time.monotonic() - began
family = [psutil.Process(), *psutil.Process().children(recursive=True)]
peaks = [open(f"/proc/{p.pid}/status").read().split("VmHWM:")[1].split()[0] for p in family]
print(json.dumps([seconds, sum(map(int, peaks)) / 1000]))
"""

# Runs one statement in a new process, whose memory is capped so that a regression cannot swap.
CAPPED = """
import json, resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)
from dataclasses import replace
import workbench as wb
from workbench.data.opening import open_data
from workbench.diagnostics.report import open_recording
file = sys.argv[1]
exec(sys.argv[2])
began, refused = time.process_time(), False
try:
    exec(sys.argv[3])
except wb.WorkbenchError:
    refused = True
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1000
print(json.dumps([time.process_time() - began, peak, refused]))
"""
TOGGLES = """
study = wb.load(file)
study.report("/dev/null")  # loads matplotlib and its fonts
first = study.history[0]
runs = [replace(first.after, config={**first.after.config, "shard_mb": n}) for n in range(2001)]
history = tuple(replace(first, before=a, after=b) for a, b in zip(runs, runs[1:]))
study = replace(study, results=history, _history=history)
"""
LOG_HEADER = "timestamp, index, utilization.gpu [%], memory.used [MiB], power.draw [W]\n"
PROFILE = "profile = open_recording(file); str(profile), profile.to_dict()"


def large_inputs():
    """Seconds of CPU time, after the imports, and the process's peak memory."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "input.csv")

        def cost(statement, prepare="", path=file):
            command = [sys.executable, "-c", CAPPED, path, prepare, statement]
            environment = os.environ | {"WORKBENCH_CACHE": scratch, "OPENBLAS_NUM_THREADS": "1"}
            return json.loads(subprocess.check_output(command, env=environment))

        _write_log(file, 200e6)
        seconds, peak, refused = cost(PROFILE)
        met = seconds < 15 and peak < 500 and not refused
        yield "A 200 MB nvidia-smi log", "15 s, 500 MB", f"{seconds:.1f} s, {peak:.0f} MB", met

        costs = []
        for size in (2e6, 20e6):
            _write_log(file, size, repeat_header=True)
            costs.append(cost(PROFILE))
        yield _growth("A log with repeated headers, 20 MB against 2 MB", *costs)

        costs = []
        for count in (30_000, 300_000):
            _write_list(file, count)
            costs.append(cost("open_data(file)"))
        yield _growth("A list of 300,000 images against 30,000", *costs)

        file.write_text("," * 10_000_000)
        for kind, statement in (("log", PROFILE), ("list", "open_data(file)")):
            seconds, _, refused = cost(statement)
            name = f"One 10 MB line of commas, as a {kind}"
            yield name, "refused in 1 s", f"{seconds:.2f} s", refused and seconds < 1

        saved = Path(__file__).parents[1] / "tests" / "storage" / "study-1.json"
        outputs = {"CSV": "study.history.to_csv()", "report": f"study.report({str(file)!r})"}
        file.unlink()
        for kind, statement in outputs.items():
            seconds, peak, refused = cost(statement, TOGGLES, saved)
            found = f"{seconds:.2f} s, {peak:.0f} MB"
            yield f"The {kind} of 2,000 toggles", "2 s", found, seconds < 2 and not refused


def _growth(name, small, large):
    ratio = large[0] / small[0]
    found = f"{ratio:.1f}x ({large[0]:.1f} s against {small[0]:.1f} s), {large[1]:.0f} MB"
    return name, "linear: under 15x", found, ratio < 15 and not (small[2] or large[2])


def _write_log(file, size, repeat_header=False):
    """Made-up readings of four GPUs: only the cost of reading them is reported."""
    dice, start = random.Random(0), datetime(2025, 1, 1)
    readings = [
        f"{dice.randrange(101)} %, {dice.randrange(80_000)} MiB, {dice.uniform(60, 700):.2f} W\n"
        for _ in range(50_021)
    ]
    cycle = itertools.cycle(readings)
    with file.open("w") as log_file:
        written = log_file.write(LOG_HEADER)
        for second in itertools.count():
            time = (start + timedelta(seconds=second)).strftime("%Y/%m/%d %H:%M:%S")
            lines = [f"{time}.12{gpu}, {gpu}, {next(cycle)}" for gpu in range(4)]
            written += log_file.write((LOG_HEADER if repeat_header else "").join([*lines, ""]))
            if written >= size:
                return


def _write_list(file, count):
    """Rows for a few real files, since only a subset is opened anyway."""
    from PIL import Image

    for number in range(100):
        Image.new("RGB", (8, 8)).save(file.with_name(f"{number}.jpg"))
    rows = (f"{number % 100}.jpg,class{number % 10}\n" for number in range(count))
    file.write_text("path,label\n" + "".join(rows))


def large_folder():
    """From the import to the verdict, in a new process with an empty cache, in turns."""
    figures = {1000: [], 100_000: []}
    with tempfile.TemporaryDirectory() as scratch:
        originals = shutil.copytree(flower_photos(), Path(scratch, "originals"))
        for count in figures:
            _link(originals, Path(scratch, str(count)), count)
        for turn, count in itertools.product(range(3), figures):
            environment = os.environ | {"WORKBENCH_CACHE": f"{scratch}/cache-{turn}-{count}"}
            command = [sys.executable, "-c", FIRST_VERDICT, f"{scratch}/{count}"]
            figures[count].append(json.loads(subprocess.check_output(command, env=environment)))
            log(count, figures[count][-1])
    (small_s, small_mb), (large_s, large_mb) = (
        map(statistics.median, zip(*runs, strict=True)) for runs in figures.values()
    )
    found = f"{large_s / small_s:.2f}x ({large_s:.1f} s against {small_s:.1f} s)"
    yield "First verdict on 100,000 files, against 1,000", "within 2x", found, large_s < 2 * small_s
    more = large_mb - small_mb
    yield "Peak memory of all processes, likewise", "under +200 MB", f"{more:+.0f} MB", more < 200


def _link(originals, folder, count):
    photos = itertools.cycle(sorted(originals.glob("*/*.jpg")))
    for number, photo in zip(range(count), photos, strict=False):
        (folder / photo.parent.name).mkdir(parents=True, exist_ok=True)
        os.link(photo, folder / photo.parent.name / f"{number}.jpg")
