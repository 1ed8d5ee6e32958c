"""What all the processes of one trial run share, and how each records what it held back."""

import os
import sys
import threading
import traceback
from dataclasses import dataclass, field
from types import FrameType

from workbench.runtime import guard_records
from workbench.runtime.guard_records import HeldBack, users_lines
from workbench.runtime.processes import ThreadStack


@dataclass(frozen=True)
class TrialState:
    scratch: str  # the worker's own folder
    store: str  # in there, the copy-on-write view
    real: tuple[str, ...]  # the folders in which writes are real
    allowed: tuple[str, ...]  # the hosts, commands and sockets that the user has opened
    worker: int  # process ids
    server: int
    supervisor: int  # or 0
    mechanism: str = ""
    _held: set[HeldBack] = field(default_factory=set, init=False, repr=False, compare=False)

    def hold_back(self, action: str, name: str = "", lines: ThreadStack | None = None) -> None:
        """Record a held-back action for the user, by default with this thread's lines."""
        found = running_lines() if lines is None else users_lines(lines)
        # A generated script lies in the worker's folder, and is none of the user's.
        generated = f"{self.scratch}/script-"
        found = tuple(x for x in found if not os.path.realpath(x[0]).startswith(generated))
        held = HeldBack(found, action, name)
        if held not in self._held:
            self._held.add(held)
            guard_records.append(self.scratch, guard_records.HELD_BACK, held)

    def held_back_in(self, error: BaseException) -> bool:
        """Whether something was held back in a function that this error has come through."""
        held = {line for each in guard_records.read_held_back(self.scratch) for line in each.lines}
        codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
        return any((code.co_filename, n) in held for code in codes for *_, n in code.co_lines())


def running_lines() -> ThreadStack:
    """Return the user's lines that are running, the innermost first.

    A library's thread has none, and works for the line at which the main thread waits.
    """
    return lines_of(sys._getframe()) or main_threads_lines()


def main_threads_lines() -> ThreadStack:
    return lines_of(sys._current_frames().get(threading.main_thread().ident or 0))


def lines_of(frame: FrameType | None) -> ThreadStack:
    frames = traceback.walk_stack(frame) if frame else ()
    return users_lines((each.f_code.co_filename, line) for each, line in frames)
