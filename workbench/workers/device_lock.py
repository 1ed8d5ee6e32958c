"""A machine-wide lock, so that workbenches which share a CPU or GPU take turns."""

import contextlib
import fcntl
import os
import re
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

POLL_SECONDS = 0.05


def lock_folder() -> Path:
    # Not TMPDIR, which is often private to each user.
    return Path(os.environ.get("WORKBENCH_LOCKS", "/tmp/tuning-workbench-locks"))


@contextlib.contextmanager
def lock_devices(
    devices: Sequence[str], on_wait: Callable[[], None], timing: bool = True
) -> Iterator[bool]:
    """Hold the devices: alone for timing, or else with others who are not timing either.

    The system frees the locks of a holder that dies. Yields False if there is nowhere to lock.
    """
    mode = (fcntl.LOCK_EX if timing else fcntl.LOCK_SH) | fcntl.LOCK_NB
    with contextlib.ExitStack() as held:
        try:
            # Whoever is next waits inside the gate, so a holder cannot go again ahead of them.
            for device in sorted(devices):
                with contextlib.ExitStack() as passing:
                    _lock(f"{device}-gate", fcntl.LOCK_EX | fcntl.LOCK_NB, passing, on_wait)
                    _lock(device, mode, held, on_wait)
            locked = True
        except OSError:
            locked = False
        yield locked


def _lock(name: str, mode: int, held: contextlib.ExitStack, on_wait: Callable[[], None]) -> None:
    descriptor = _open(re.sub(r"[^\w-]", "_", name))
    held.callback(os.close, descriptor)
    while True:
        try:
            fcntl.flock(descriptor, mode)
        except BlockingIOError:
            on_wait()
            time.sleep(POLL_SECONDS)
        else:
            held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a fork may hold a copy
            return


def _open(name: str) -> int:
    """Open a lock file, making it if needed. It is read-only, so any user can lock it."""
    folder = lock_folder()
    with contextlib.suppress(FileExistsError):
        folder.mkdir()
        folder.chmod(0o1777)
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        descriptor = os.open(folder / name, flags | os.O_CREAT | os.O_EXCL, 0o444)
    except FileExistsError:
        return os.open(folder / name, flags)
    os.fchmod(descriptor, 0o444)
    return descriptor
