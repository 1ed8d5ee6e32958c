"""A clock that stands still while its worker is suspended. Needs only the standard library."""

import contextlib
import mmap
import struct
import time
from pathlib import Path

PAUSES = "pauses"  # a file in the worker's folder, with the seconds that it has been suspended
SECONDS = struct.Struct("d")

_paused: bytes | mmap.mmap = SECONDS.pack(0.0)


def leave_out_pauses(folder: Path) -> None:
    """Follow the kernel's count of this worker's pauses, if it keeps one."""
    global _paused
    with contextlib.suppress(FileNotFoundError), open(folder / PAUSES, "rb") as file:
        _paused = mmap.mmap(file.fileno(), SECONDS.size, access=mmap.ACCESS_READ)


def now() -> float:
    while True:
        paused, real = SECONDS.unpack(_paused), time.monotonic()
        if SECONDS.unpack(_paused) == paused:  # or else it was suspended between the two
            return real - paused[0]
