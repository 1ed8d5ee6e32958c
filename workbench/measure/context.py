"""What one piece of work has: the device lock, the workers, and the limits on waiting."""

import contextlib
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from workbench.common.interrupts import uninterrupted
from workbench.common.stamps import FileStamps
from workbench.common.writing import tell
from workbench.diagnostics.gpus import gpu_memory_holder
from workbench.diagnostics.program_time import ProgramTime
from workbench.errors import WorkbenchError
from workbench.measure.arm import Arm
from workbench.measure.monitor import Monitor
from workbench.outline.code import Site
from workbench.outline.hardware import Hardware
from workbench.outline.requests import Answer, Request
from workbench.outline.script import Script
from workbench.runtime.protocol import Failure, Stopped
from workbench.workers.device_lock import lock_devices
from workbench.workers.pool import Pool
from workbench.workers.worker import OnWait, Worker

GRACE_SECONDS = 0.5  # a short block may finish after Stop, which keeps its worker
MEMORY_CHECK_SECONDS = 0.25
WAITING = "Waiting for another workbench on this machine to finish measuring"
ONE_PROCESS = (
    "This needs two jobs loaded at once, and the GPU's compute mode allows only one process. Its "
    "administrator can change that: nvidia-smi -c DEFAULT."
)
UNUSED_GPU = (
    "The job ran on the CPU, and not on the {gpu}. Unless your code hides the GPU, TensorFlow "
    "cannot use it: `workbench doctor` says why."
)


log = logging.getLogger(__name__)


def may_be_collision(failure: Failure, script: Script | None) -> bool:
    """Whether another loaded job may have caused the failure, so that this one might run alone."""
    return failure.kind in (script or Script).collisions


@dataclass
class RunContext:
    """Gives one piece of work its workers, its locks, its time limit and its progress reports."""

    pool: Pool
    hardware: Hardware
    time_limit: float
    monitor: Monitor = field(default_factory=Monitor)
    warnings: list[str] = field(default_factory=list)
    place: Callable[[Site], str] = str
    programs: dict[str, ProgramTime] = field(default_factory=dict)  # the latest, by their keys
    _memory_checked: float = 0.0

    @contextlib.contextmanager
    def device_lock(self, timing: bool = True, scripts: Sequence[Script] = ()) -> Iterator[None]:
        """Hold the lock on the devices, and suspend every worker on leaving.

        Only the first GPU is locked, unless one of the `scripts` to run can use the others.
        """
        devices = self.hardware.devices
        if self.hardware.gpu and not any(each.may_use_every_gpu for each in scripts):
            devices = devices[:1]
        clock, asked = self.monitor.clock, self.monitor.clock.now()

        def waiting() -> None:
            clock.waited += clock.now() - asked
            self.monitor.report("waiting", WAITING)
            self.monitor.check()

        with lock_devices(devices, waiting, timing or self.hardware.gpu_exclusive) as locked:
            if not locked:
                self.warnings.append(
                    "Other workbenches on this machine could not be made to wait while this one "
                    "measures: set WORKBENCH_LOCKS to a folder that all users can write to."
                )
            try:
                yield
            except (Stopped, WorkbenchError):
                raise
            except BaseException:
                self.pool.release_in_use()  # such as an interrupt, in the middle of a reply
                raise
            finally:
                with uninterrupted():
                    for worker in self.pool.workers:
                        worker.suspend()

    def part(self, message: str, share: float, deadline: float = math.inf) -> "RunContext":
        return replace(self, monitor=self.monitor.part(message, share, deadline), warnings=[])

    def take(self, scripts: Sequence[Script]) -> list[Worker]:
        if self.hardware.gpu_exclusive:
            if len(scripts) > 1:
                raise Failure(ONE_PROCESS, "memory")  # so that callers load them in turn
            self.pool.keep_only(scripts[0])
        return self.pool.take(scripts, self.while_tensorflow_loads)

    def with_room(self, work: Callable[[], Answer], script: Script | None = None) -> Answer:
        """Do the work, and again alone if suspended workers or kept results were in its way."""
        discarded = self.pool.guard.discarded
        try:
            return work()
        except Failure as failure:
            crowded = may_be_collision(failure, script) and any(
                not worker.ended for worker in self.pool.workers
            )
            if not crowded and self.pool.guard.discarded == discarded:
                raise
        self.pool.release_all()
        return work()

    def ask_once(self, request: Request[Answer], on_wait: OnWait) -> tuple[Answer, Worker]:
        """Ask a new worker, and end it: what the request runs may leave it in any state."""

        def ask() -> tuple[Answer, Worker]:
            worker = self.start_for(request)
            try:
                return worker.call(request, on_wait), worker
            finally:
                worker.end()

        if self.hardware.gpu_exclusive:
            self.pool.release_all()
        return self.with_room(ask)

    def inspect(self, request: Request[Answer]) -> tuple[Answer, FileStamps]:
        script = getattr(request, "script", None)
        with self.device_lock(timing=False, scripts=[script] if script else []):
            self.monitor.report("preparing", "Looking at your code")
            answer, worker = self.ask_once(request, self.on_wait)
        return answer, worker.user_files

    def may_run_together(self, count: int) -> bool:
        """Tell whether so many whole scripts may be loaded at once. Each may take all of a GPU."""
        return not self.hardware.gpu and self.pool.has_room_for(count)

    def inspect_together(self, requests: Sequence[Request[Answer]]) -> list[Answer] | None:
        if not self.may_run_together(len(requests)):
            return None
        workers: list[Worker] = []
        with (
            contextlib.suppress(Failure),
            self.device_lock(timing=False),
            contextlib.ExitStack() as ends,
        ):
            for request in requests:
                workers.append(self.start_for(request, beside=workers))
                ends.callback(workers[-1].end)
                workers[-1].send(request)
            return [worker.result(self.on_wait) for worker in workers]
        return None

    def release_workers(self) -> None:
        self.pool.release_all()

    def start_for(self, request: Request[Answer], beside: Sequence[Worker] = ()) -> Worker:
        """Start a worker for one request, with the variables that its script sets first."""
        environment = getattr(request, "environment", ())
        return self.pool.start(None, self.while_tensorflow_loads, beside, environment)

    def preparing(self, message: str, share: float | None) -> None:
        self.monitor.preparing(message, share)

    def notify(self, notes: Sequence[str]) -> None:
        """Tell the user, as about a file that was written."""
        for note in notes:
            tell(note)
            self.monitor.report("note", note)

    def start_afresh(self, script: str) -> None:
        self.pool.release_all()
        self.programs.clear()
        self.pool.guard.begin_with(script)

    def held_back(self, only_new: bool = False) -> list[str]:
        """Return a sentence for each of the user's lines that the guard has held back."""
        return self.pool.guard.notes(self.place, only_new)

    @property
    def memory_limit(self) -> int | None:
        return self.pool.memory_limit

    def while_tensorflow_loads(self) -> None:
        self.monitor.report("warming", "Loading TensorFlow")
        self.monitor.check()

    def warm_up(self, arms: Sequence[Arm]) -> None:
        workers = self.take([arm.plan.script for arm in arms])
        fresh = any(worker.script_key is None or worker.busy for worker in workers)
        self.monitor.report("warming", "Building and compiling" if fresh else "Warming up")
        for arm, worker in zip(arms, workers, strict=True):
            arm.begin(worker)
            if self.hardware.gpu:  # two that autotune at once may keep different kernels for life
                arm.await_start()
        for arm in arms:
            if not self.hardware.gpu:
                arm.await_start()
            self._note_device(arm)
        if fresh:
            self.pool.note_sizes()
        self.pool.enforce_memory_limit()
        for arm in arms:
            self.monitor.check()
            arm.settle()

    def _note_device(self, arm: Arm) -> None:
        if arm.started is None or arm.started.gpus is None:
            return
        self.pool.reported_gpus = arm.started.gpus
        warning = UNUSED_GPU.format(gpu=self.hardware.gpu)
        if self.hardware.gpu and not arm.started.gpus and warning not in self.warnings:
            self.warnings.append(warning)

    def on_wait(self, waited: float) -> None:
        if waited > GRACE_SECONDS:
            self.monitor.check()
        if waited > self.time_limit:
            lines = (worker.running_line() for worker in self.pool.in_use if worker.busy)
            where = next((f" It was running {self.place(line)}." for line in lines if line), "")
            self.pool.release_in_use()
            raise Failure(
                f"The job went past its time limit: no answer for {self.time_limit:g} s.{where} If "
                "it is slow and not stuck, pass a larger time_limit, or --time-limit.",
                "timeout",
            )
        if min(waited, time.monotonic() - self._memory_checked) > MEMORY_CHECK_SECONDS:
            self._memory_checked = time.monotonic()
            self.pool.enforce_memory_limit()

    def explained(self, failure: Failure) -> Failure:
        """Return the failure with who else holds the GPU, and with what the guard held back."""
        log.debug("The job failed (%s): %s", failure.kind, failure)
        about_gpu = failure.kind in ("memory", "gpu", "crash")
        holder = gpu_memory_holder() if self.hardware.gpu and about_gpu else None
        lines = [holder, str(failure), *self.held_back()]
        return Failure("\n".join(filter(None, lines)), failure.kind)
