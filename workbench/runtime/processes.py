"""Finds a worker's descendants, and the lines that one of them is running.

Needs only the standard library. Descendants are read from /proc, so only Linux has any.
"""

import contextlib
import ctypes
import faulthandler
import os
import re
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable

PR_SET_CHILD_SUBREAPER = 36
STACK_SIGNAL = signal.SIGURG  # which a process without a handler ignores
STACK_FILE = "stacks.log"
ThreadStack = tuple[tuple[str, int], ...]  # files and lines, the innermost first


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own parent ends, so that none gets away."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def resident_bytes() -> int:
    """Return the memory that this process holds, or 0 where the system does not say."""
    with contextlib.suppress(OSError), open("/proc/self/statm", "rb") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return 0


def children_by_parent() -> dict[int, list[int]]:
    children = defaultdict(list)
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            children[int(file.read().rpartition(b")")[2].split()[1])].append(int(name))
    return children


def family(pid: int) -> list[int]:
    """Return the process and all its descendants."""
    children, found = children_by_parent(), [pid]
    for each in found:
        found += children[each]
    return found


def report_stack_on_signal(folder: str) -> None:
    """Have the thread that gets `STACK_SIGNAL` log its stack, even from inside compiled code."""
    log = os.open(os.path.join(folder, STACK_FILE), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    faulthandler.register(STACK_SIGNAL, log, all_threads=False)


def read_stack(folder: str, send_signal: Callable[[], object], seconds: float) -> ThreadStack:
    """Return the stack that the signal makes a thread log. Empty if none comes in time."""
    try:
        with open(os.path.join(folder, STACK_FILE), "rb") as log:
            log.seek(0, os.SEEK_END)
            send_signal()
            deadline, text = time.monotonic() + seconds, b""
            while (more := log.read()) or (not text and time.monotonic() < deadline):
                text += more
                time.sleep(0.02)
    except OSError:
        return ()
    frames = re.findall(rb'File "(.*)", line (\d+)', text)
    return tuple((file.decode("unicode_escape", "replace"), int(line)) for file, line in frames)
