"""Tunes the job in the working folder with whichever workbench is imported, and applies the patch.

Usage: tune_once.py JOB_AS_JSON SECONDS RESULT_FILE. It uses only what the release has too.
"""

import json
import sys
import time
from pathlib import Path

import workbench as wb


def tuned(job, seconds):
    allow = job.pop("allow", ())
    with wb.Workbench(**job) as bench:
        began = time.monotonic()
        tuning = bench.tune(seconds, allow=allow)
        took = time.monotonic() - began
        print(tuning, *tuning.trials, "Each alone:", *tuning.worth, sep="\n", file=sys.stderr)
        if tuning.changes:
            print(bench.patch(), file=sys.stderr)
            bench.apply()
    knobs = {name: new for name, (_, new) in tuning.changes.items()}
    claimed = tuning.run_speedup
    return {"trials": len(tuning.trials), "took": took, "knobs": knobs, "claimed": claimed}


if __name__ == "__main__":
    try:
        result = tuned(json.loads(sys.argv[1]), float(sys.argv[2]))
    except wb.WorkbenchError as refusal:
        print(refusal, file=sys.stderr)
        result = {"trials": 0, "took": 0.0, "knobs": {}, "claimed": None}
    Path(sys.argv[3]).write_text(json.dumps(result))
