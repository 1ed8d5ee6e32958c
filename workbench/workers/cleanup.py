"""Removes what a worker leaves behind when it is killed. Needs only the standard library."""

import contextlib
import os
import shutil
import signal
from collections.abc import Collection

from workbench.runtime import guard_records
from workbench.runtime.processes import children_by_parent


def end_orphans(workers: Collection[int]) -> None:
    """Kill every child of this process but these. Each one's own children then become ours."""
    while orphans := set(children_by_parent()[os.getpid()]) - set(workers):
        for pid in orphans:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        if not [pid for pid in orphans if _reap(pid)]:
            return


def _reap(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # one that has changed its user cannot be killed, and would never end
        os.waitpid(pid, 0)
    except OSError:
        return False
    return True


def remove_shared_memory(folder: str) -> None:
    """Remove the segments and semaphores that the worker with this folder made."""
    for name in guard_records.read(folder, guard_records.SHARED_MEMORY):
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(guard_records.SHM, os.path.basename(name)))


def remove_folder(folder: str | os.PathLike[str]) -> None:
    """Remove a scratch folder, also where the script has made parts of it read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path):
                with contextlib.suppress(OSError):
                    os.chmod(path, 0o700)
    shutil.rmtree(folder, ignore_errors=True)
