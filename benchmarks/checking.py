"""How long the check of an edit takes, against the release before the judge."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.common import flower_photos, log

ROOT, SCRIPTS = Path(__file__).parents[1], Path(__file__).with_name("scripts")
RELEASE, MOST_RATIO, ROUNDS = "74d670c", 1.5, 2
EDITS = {
    "mlp_arrays": {"steps_per_execution": 32},
    "lstm_series": {"steps_per_execution": 16, "xla": True},
    "tape_loop": {"tf_function": True},
    "tfdata_decode": {"cache": True},
    "masks_sequence": {"cache": True},
    "frozen_base": {"frozen_features": True},
    "cnn_generator": {"cache": True},
}
TIMED = """
import json, sys, time
import workbench as wb

script, arguments, knobs = json.loads(sys.argv[1])
with wb.Workbench(script=script, args=arguments, **knobs) as bench:
    bench.script()  # looks at the job, so that only the check is left
    began = time.monotonic()
    bench.patch()
    print(time.monotonic() - began)
"""


def _seconds(package: Path, name: str) -> float:
    script = SCRIPTS / f"{name}.py"
    job = [str(script), [flower_photos()] if "PHOTOS" in script.read_text() else [], EDITS[name]]
    with tempfile.TemporaryDirectory() as folder:
        variables = os.environ | {"PYTHONPATH": str(package), "WORKBENCH_CACHE": folder + "/cache"}
        command = [sys.executable, "-c", TIMED, json.dumps(job)]
        output = subprocess.check_output(command, cwd=folder, env=variables, text=True)
    return float(output.split()[-1])


def check_time():
    """Each sample script's usual edit is checked by both versions in turn."""
    ratios = []
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", RELEASE, "workbench"], cwd=ROOT)
        subprocess.run(["tar", "-xC", release], input=archive, check=True)
        for name in EDITS:
            rounds = [[_seconds(Path(x), name) for x in (release, ROOT)] for _ in range(ROUNDS)]
            log(name, rounds)
            old, new = (median(each) for each in zip(*rounds, strict=True))
            ratios.append(ratio := new / old)
            measured = f"{ratio:.2f} ({new:.1f} s against {old:.1f} s)"
            yield f"The check of `{name}`", f"at most {MOST_RATIO}", measured, ratio <= MOST_RATIO
    mean = geometric_mean(ratios)
    yield "Their geometric mean", f"at most {MOST_RATIO}", f"{mean:.2f}", mean <= MOST_RATIO
