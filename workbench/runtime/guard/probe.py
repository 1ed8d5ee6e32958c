"""Prints which guard a script would get in this folder. Run it through bootstrap.py."""

import os
import sys
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.runtime import guard, guard_records
from workbench.runtime.guard_settings import GuardSettings

if __name__ == "__main__":
    scratch, kept = Path(sys.argv[1], "worker"), Path(sys.argv[1], "downloads", "files")
    kept.mkdir(parents=True)
    os.environ["CUDA_CACHE_PATH"] = str(kept)  # so that the user's is not copied
    try:
        guard.install(scratch, GuardSettings(str(kept)))
    except WorkbenchError as error:
        sys.exit(str(error))
    print(*guard_records.read(str(scratch), guard_records.IN_FORCE))
