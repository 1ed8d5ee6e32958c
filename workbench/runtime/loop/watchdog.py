"""Notices that a script will not end soon, as one that goes on to serve a demo."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable

from workbench.runtime import clock
from workbench.runtime.processes import family

IDLE_SECONDS = 5
IDLE_SHARE = 0.03  # of a core
_POLL_SECONDS = 0.25


class Watchdog:
    """Calls `give_up` from a thread of its own."""

    def __init__(self, give_up: Callable[[], None], idle_seconds: float = IDLE_SECONDS) -> None:
        self._give_up, self.idle_seconds = give_up, idle_seconds
        self._cancelled = threading.Event()

    def start(self, deadline: float, when_idle: bool) -> None:
        """Give up at the deadline, or with `when_idle` once the script has only waited a while."""
        self.cancel()
        self._cancelled = threading.Event()
        arguments = (self._cancelled, deadline, self.idle_seconds if when_idle else math.inf)
        threading.Thread(target=self._watch, args=arguments, daemon=True).start()

    def cancel(self) -> None:
        self._cancelled.set()

    def _watch(self, cancelled: threading.Event, deadline: float, idle_seconds: float) -> None:
        since, used = clock.now(), _cpu_seconds()
        while not cancelled.wait(_POLL_SECONDS):
            if (now := clock.now()) - since > idle_seconds:
                earlier, used = used, _cpu_seconds()
                if abs(used - earlier) < IDLE_SHARE * (now - since):
                    deadline = now
                since = now
            if now >= deadline:
                return self._give_up()


def _cpu_seconds() -> float:
    """Return the CPU time of the script's processes, less that of this thread."""
    seconds = time.process_time() - time.thread_time()
    for pid in family(os.getpid())[1:]:
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
            ticks = file.read().rpartition(b")")[2].split()[11:15]
            seconds += sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return seconds + sum(os.times()[2:4])
