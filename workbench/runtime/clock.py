"""A clock that stands still while its worker is suspended. Needs only the standard library."""

import contextlib
import mmap
import struct
import time
from pathlib import Path

PAUSES = "pauses"  # a file in the worker's folder, with the seconds that it has been suspended
SECONDS = struct.Struct("d")

_paused: bytes | mmap.mmap = SECONDS.pack(0.0)
_real_sleep = time.sleep


def record_pauses(folder: Path, seconds: float) -> None:
    """Tell the worker in this folder for how long it has been suspended in all."""
    with contextlib.suppress(OSError):  # a full disk is reported by the work that needs it
        (folder / PAUSES).touch()
        with open(folder / PAUSES, "r+b") as file:
            file.write(SECONDS.pack(seconds))


def leave_out_pauses(folder: Path) -> None:
    """Follow the kernel's count of this worker's pauses. Sleeps then do so too."""
    global _paused
    with contextlib.suppress(OSError, ValueError), open(folder / PAUSES, "rb") as file:
        _paused = mmap.mmap(file.fileno(), SECONDS.size, access=mmap.ACCESS_READ)
        time.sleep = sleep  # type: ignore[assignment]


def now() -> float:
    while True:
        paused, real = SECONDS.unpack(_paused), time.monotonic()
        if SECONDS.unpack(_paused) == paused:  # or else it was suspended between the two
            return real - paused[0]


def sleep(seconds: float, /) -> None:
    """Sleep by this clock. The system's own timer runs on during a pause."""
    end = now() + seconds
    _real_sleep(seconds)
    while (left := end - now()) > 0:
        _real_sleep(left)


sleep.autograph_info__ = None  # type: ignore[attr-defined]  # AutoGraph leaves it alone
