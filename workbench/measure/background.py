"""Does likely next work while the user reads, and gets out of the way when they act."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from workbench.common.interrupts import uninterrupted
from workbench.errors import WorkbenchError
from workbench.measure.monitor import Monitor
from workbench.runtime.protocol import Failure, Stopped

# A script's next call comes sooner than this, and then there was nothing to prepare for.
PAUSE_SECONDS = 0.1
THREAD_NAME = "workbench-background"


class Background:
    """Runs one task in idle time, and lets one piece of work have the workers at a time."""

    def __init__(self, idle_seconds: float, when_idle: Callable[[], None]) -> None:
        self._idle_seconds, self._when_idle = idle_seconds, when_idle
        self._owner = threading.RLock()
        self._cancel = Monitor()
        self._finished = threading.Event()

    @contextlib.contextmanager
    def foreground(self, monitor: Monitor) -> Iterator[None]:
        self.cancel()
        while not self._owner.acquire(timeout=0.05):
            self.cancel()
            monitor.check()
        try:
            yield
        finally:
            self._owner.release()

    @uninterrupted()
    def start(self, task: Callable[[Monitor], None]) -> None:
        """Run the task soon, and `when_idle` later, unless there is other work by then."""
        self.cancel()
        self._cancel, self._finished = Monitor(), threading.Event()
        arguments = (task, self._cancel, self._finished)
        threading.Thread(target=self._work, args=arguments, name=THREAD_NAME, daemon=True).start()

    def rest(self) -> None:
        """Do now what would be done after the idle time, or once the present work has ended."""
        self.start(lambda _: self._when_idle())

    def wait(self) -> None:
        self._finished.wait()

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Wait until the condition holds or the task has ended."""
        while not condition() and not self._finished.wait(0.02):
            pass

    def close(self, release: Callable[[], None]) -> None:
        self.cancel()
        if threading.current_thread().name == THREAD_NAME:
            # The collector can run this in the middle of a task, or of another workbench's.
            threading.Thread(target=self.close, args=(release,), daemon=True).start()
            return
        with self._owner:
            release()

    def cancel(self) -> None:
        self._cancel.stop()

    def _work(
        self, task: Callable[[Monitor], None], cancel: Monitor, finished: threading.Event
    ) -> None:
        cancel.wait_for_stop(PAUSE_SECONDS)
        # Whatever goes wrong here does so again, and is reported, when the user next acts.
        try:
            with self._owner, contextlib.suppress(Stopped, Failure, WorkbenchError, OSError):
                cancel.check()
                task(cancel)
        finally:
            finished.set()
        if not cancel.wait_for_stop(self._idle_seconds):
            with self._owner:
                if not cancel.stopped:
                    self._when_idle()
