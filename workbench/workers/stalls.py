"""Detects whether a pipeline waits, for storage or a timer, or only computes."""

import os
import sys

from workbench.workers.worker import OnWait, Worker

SAMPLE_SECONDS = 0.002


class StallWatch:
    """Samples how often none of a worker's threads could run. Other load does not change that."""

    def __init__(self, worker: Worker, on_wait: OnWait) -> None:
        self._folders = [f"/proc/{pid}/task" for pid in worker.pids]
        self._on_wait = on_wait
        self._samples = self._stalled = 0

    @property
    def share(self) -> float | None:
        return self._stalled / self._samples if self._samples else None

    def __call__(self, waited: float) -> None:
        if sys.platform == "linux":
            self._samples += 1
            # Twice, since one pass can miss work that moves from thread to thread.
            self._stalled += not (self._runnable() or self._runnable())
        if self._samples % 25 == 0:
            self._on_wait(waited)

    def _runnable(self) -> bool:
        return any(map(_has_runnable_thread, self._folders))


def _has_runnable_thread(folder: str) -> bool:
    try:
        for thread in os.listdir(folder):
            descriptor = os.open(f"{folder}/{thread}/stat", os.O_RDONLY)
            try:
                if os.read(descriptor, 128).rpartition(b")")[2][1:2] in b"RT":
                    return True
            finally:
                os.close(descriptor)
    except OSError:
        return True  # a thread has just ended, so it was running
    return False
