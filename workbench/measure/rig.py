"""The machine while one piece of work has it: the turn, the workers, and the limits on waiting."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.errors import WorkbenchError
from workbench.knobs.knob import Hardware
from workbench.measure.monitor import Monitor
from workbench.measure.side import Side
from workbench.profile.gpus import gpu_memory_holders
from workbench.script.script import Script
from workbench.workers.pool import Pool
from workbench.workers.protocol import Failure, Stopped
from workbench.workers.turns import turn
from workbench.workers.worker import OnWait, Worker

GRACE_SECONDS = 0.5  # a short block may finish after Stop, which keeps its worker
MEMORY_CHECK_SECONDS = 0.25
WAITING = "Waiting for another workbench on this machine to finish measuring"


@dataclass
class Rig:
    pool: Pool
    hardware: Hardware
    time_limit: float
    monitor: Monitor = field(default_factory=Monitor)
    warnings: list[str] = field(default_factory=list)
    _memory_checked: float = 0.0

    @contextlib.contextmanager
    def turn(self, timing: bool = True) -> Iterator[None]:
        def waiting() -> None:
            self.monitor.report("waiting", WAITING)
            self.monitor.check()

        with turn(self.hardware.devices, waiting, timing) as locked:
            if not locked:
                self.warnings.append(
                    "Other workbenches could not be made to wait: set WORKBENCH_LOCKS to a "
                    "folder that all users can write to."
                )
            try:
                yield
            except (Stopped, WorkbenchError):
                raise
            except BaseException:
                self.pool.release_in_use()  # such as an interrupt, in the middle of a reply
                raise
            finally:
                for worker in self.pool.workers:
                    worker.suspend()

    def part(self, message: str, share: float, deadline: float = math.inf) -> "Rig":
        return replace(self, monitor=self.monitor.part(message, share, deadline), warnings=[])

    def take(self, scripts: Sequence[Script]) -> list[Worker]:
        return self.pool.take(scripts, self.while_tensorflow_loads)

    def ask_once(self, request: str, on_wait: OnWait, **arguments: Any) -> tuple[Any, Worker]:
        """Ask a new worker, and end it: what the request runs may leave it in any state."""
        worker = self.pool.start(None, self.while_tensorflow_loads)
        try:
            return worker.call(request, on_wait, **arguments), worker
        finally:
            worker.end()

    def while_tensorflow_loads(self) -> None:
        self.monitor.report("warming", "Loading TensorFlow")
        self.monitor.check()

    def warm_up(self, sides: Sequence[Side]) -> None:
        workers = self.take([side.plan.script for side in sides])
        fresh = any(worker.script_key is None or worker.busy for worker in workers)
        self.monitor.report("warming", "Building and compiling" if fresh else "Warming up")
        for side, worker in zip(sides, workers, strict=True):
            side.begin(worker)
        for side in sides:
            side.await_start()
        if fresh:
            self.pool.note_sizes()
        self.pool.enforce_memory_limit()
        for side in sides:
            self.monitor.check()
            side.settle()

    def on_wait(self, waited: float) -> None:
        if waited > GRACE_SECONDS:
            self.monitor.check()
        if waited > self.time_limit:
            self.pool.release_in_use()
            raise Failure(
                f"The job went past its time limit: no answer for {self.time_limit:g} s. If it is "
                "slow and not stuck, pass a larger time_limit."
            )
        if min(waited, time.monotonic() - self._memory_checked) > MEMORY_CHECK_SECONDS:
            self._memory_checked = time.monotonic()
            self.pool.enforce_memory_limit()

    def cause_of(self, failure: Failure) -> str:
        """The failure's message, after the likelier cause if someone else holds the GPU."""
        own = [pid for worker in self.pool.workers if not worker.ended for pid in worker.pids]
        about_gpu = any(word in str(failure).lower() for word in ("memory", "cud", "cublas", "dnn"))
        holder = gpu_memory_holders(own) if self.hardware.gpu and about_gpu else None
        return f"{holder}\n{failure}" if holder else str(failure)
