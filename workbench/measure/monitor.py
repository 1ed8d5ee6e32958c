"""Reports the progress of long work, and tells it when to stop."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from workbench.runtime.protocol import Stopped

if TYPE_CHECKING:
    from workbench.measure.results import Comparison


@dataclass(frozen=True)
class Progress:
    """What `Workbench.watch` reports.

    Attributes:
        phase: "preparing", "waiting", "warming", "timing", "verdict", "profiling" or "studying",
            "note" for a remark on a file that was written, and at the end of every call "done".
        message: The same in words for the user.
        share: How much of this phase is done, from 0 to 1, where that is known.
        comparison: The result so far, while timing and at the verdict.
        background: Whether this is work ahead of need, between calls. Its phase may also be
            "prepared", once the job has been looked at, or "failed".
        seconds_left: Of work that was given a time, as a tuning is. Its last checks may overrun it.
    """

    phase: str
    message: str = ""
    share: float | None = None
    comparison: "Comparison | None" = None
    background: bool = False
    seconds_left: float | None = None


Listener = Callable[[Progress], object]


class WorkClock:
    """A clock that stands still while other workbenches are waited for."""

    def __init__(self) -> None:
        self.waited = 0.0

    def now(self) -> float:
        return time.monotonic() - self.waited


class Monitor:
    """Passes progress on to a listener, and raises `Stopped` after a stop or a deadline."""

    def __init__(self, listener: Listener = lambda _: None) -> None:
        self.listener = listener
        self.clock = WorkClock()
        self._deadline = math.inf  # on that clock
        self.planned_end: float | None = None  # likewise. It is only reported
        self._stop = threading.Event()
        self.discarded = False

    def report(
        self,
        phase: str,
        message: str = "",
        share: float | None = None,
        comparison: "Comparison | None" = None,
    ) -> None:
        left = self.planned_end and max(0.0, self.planned_end - self.clock.now())
        self.listener(Progress(phase, message, share, comparison, seconds_left=left))

    def preparing(self, message: str, share: float | None) -> None:
        """Report progress in preparing the data, and raise if the work was stopped."""
        self.report("preparing", message, share)
        self.check()

    def part(self, message: str, share: float, deadline: float = math.inf) -> "Monitor":
        """Return a monitor for one measurement of a study, with its own message and deadline."""

        def relay(progress: Progress) -> None:
            if progress.phase == "waiting":
                self.report("waiting", progress.message, share)
            else:
                self.report("studying", message, share)

        part = Monitor(relay)
        part._stop, part._deadline = self._stop, min(deadline, self._deadline)
        part.clock = self.clock
        part.report("studying")
        return part

    def stop(self, discard: bool = False) -> None:
        """Ask the work to end with what is known by now.

        A discarded result is kept only if it has a verdict.
        """
        self.discarded = discard
        self._stop.set()

    @property
    def stopped(self) -> bool:
        return self._stop.is_set() or self.clock.now() > self._deadline

    def wait_for_stop(self, seconds: float) -> bool:
        return self._stop.wait(seconds)

    def check(self) -> None:
        if self.stopped:
            raise Stopped
