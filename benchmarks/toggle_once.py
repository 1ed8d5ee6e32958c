"""Times a script's toggles after the first, with whichever workbench is imported.

Usage: toggle_once.py JOB_AS_JSON TOGGLES_AS_JSON RESULT_FILE.
"""

import json
import sys
import time
from pathlib import Path

import workbench as wb

if __name__ == "__main__":
    seconds = []
    with wb.Workbench(**json.loads(sys.argv[1])) as bench:
        bench.run()
        for knobs in json.loads(sys.argv[2]):
            began = time.monotonic()
            verdict = bench.toggle(knobs).verdict
            seconds.append(time.monotonic() - began)
            print(knobs, verdict, f"{seconds[-1]:.1f} s", file=sys.stderr)
    Path(sys.argv[3]).write_text(json.dumps(seconds[1:]))
