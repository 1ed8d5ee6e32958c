"""Finds out which guard a script would get on this machine, by installing it in a process."""

import subprocess
import tempfile

from workbench.common.interpreter import Interpreter, run_captured
from workbench.workers.cleanup import remove_folder
from workbench.workers.launcher import BOOTSTRAP

PROBE_SECONDS = 60


def find_guard(python: Interpreter) -> tuple[str | None, str]:
    """Return the guard's name, or else None and the reason."""
    folder = tempfile.mkdtemp(prefix="tuning-workbench-doctor-")
    command = [python.executable, "-B", BOOTSTRAP, "workbench.runtime.guard.probe", folder]
    try:
        done = run_captured(command, python.environment(), PROBE_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return None, str(error)
    finally:
        remove_folder(folder)
    return done.stdout.strip() or None, done.stderr.strip().rpartition("\n")[2]
