"""Keeps workers warm for reuse, and releases them to stay within the memory limit."""

from collections.abc import Callable, Sequence

from workbench.common import machine
from workbench.common.interrupts import uninterrupted
from workbench.errors import format_bytes
from workbench.outline.hardware import Hardware
from workbench.outline.script import Script
from workbench.runtime.protocol import Failure, GpuInUse
from workbench.workers.cluster import ClusterWorker
from workbench.workers.guard_link import GuardLink
from workbench.workers.launcher import Environment, Launcher, shared_launcher
from workbench.workers.worker import Worker

SMALLEST_WORKER_BYTES, TYPICAL_WORKER_BYTES = 150_000_000, 300_000_000
SMALL_MEMORY_BYTES = 4_000_000_000
RESERVE_BYTES = 100_000_000  # what the kernel and the server need to carry on


class Pool:
    """One workbench's workers. Only one thread may use it at a time."""

    def __init__(self, hardware: Hardware, memory_limit: int | None, guard: GuardLink) -> None:
        self.guard = guard
        self.small = hardware.cores == 1 or machine.memory_limit() < SMALL_MEMORY_BYTES
        # A suspended worker keeps its GPU memory, so none is kept there on the off chance.
        self.capacity = 2 if hardware.gpu or self.small else 4  # processes, unless more are in use
        self.python, self.memory_limit = hardware.python, memory_limit
        self.workers: list[Worker] = []
        self.in_use: list[Worker] = []
        self.reported_gpus: tuple[GpuInUse, ...] | None = None  # by the last worker to start
        self._worker_bytes = TYPICAL_WORKER_BYTES
        self._own_launchers: dict[Environment, Launcher] = {}

    def take(self, scripts: Sequence[Script], on_wait: Callable[[], None]) -> list[Worker]:
        """Return a worker for each script, warm if possible, and suspend all others."""
        self._release([worker for worker in self.workers if not worker.usable])
        chosen: dict[int, Worker] = {}
        for same_data in (True, False):
            for index, script in enumerate(scripts):
                for worker in sorted(self.workers, key=lambda each: each.busy):
                    fits = worker.script_key == script.key or not same_data
                    free = index not in chosen and worker not in chosen.values()
                    if worker.key == script.worker_key and fits and free:
                        chosen[index] = worker
        self.in_use = list(chosen.values())
        for worker in self._idle():
            worker.suspend()
        missing = [index for index in range(len(scripts)) if index not in chosen]
        self._make_room(sum(len(scripts[i].tasks) or 1 for i in missing))
        for index in missing:
            chosen[index] = self.start(scripts[index], on_wait)
        return [chosen[index] for index in range(len(scripts))]

    @uninterrupted()
    def launcher(self, settings: Environment) -> Launcher:
        """Return the launcher for these variables. Any that are read at import need their own."""
        if not settings:
            return shared_launcher(self.python)
        if settings not in self._own_launchers or not self._own_launchers[settings].alive:
            self._own_launchers[settings] = Launcher(settings=settings, python=self.python)
        return self._own_launchers[settings]

    def start(
        self,
        script: Script | None,
        on_wait: Callable[[], None],
        beside: Sequence[Worker] = (),
        environment: Environment = (),
    ) -> Worker:
        """Start a worker. Without a script it is for one request, and its caller ends it."""
        if script is None:
            self.in_use = list(beside)
            self._make_room(1)
        launcher = self.launcher(script.environment if script else environment)
        launcher.wait_until_ready(on_wait)
        return self._add(launcher, script)

    @uninterrupted()  # or there could be a process that nobody knows of
    def _add(self, launcher: Launcher, script: Script | None) -> Worker:
        if script is None:
            worker = Worker(launcher, self.guard, "")
        elif script.tasks:
            if (count := len(script.tasks)) * SMALLEST_WORKER_BYTES > self._free_bytes():
                raise Failure(
                    f"There is no memory here for {count} processes. Use fewer replicas; to "
                    "export for more, pass replicas= to Workbench() and not to a toggle.",
                    "memory",
                )
            worker = ClusterWorker(launcher, self.guard, script)
        else:
            worker = Worker(
                launcher, self.guard, script.worker_key, script.cores[0] if script.cores else ()
            )
        self.workers.append(worker)
        self.in_use.append(worker)
        return worker

    def has_room_for(self, count: int) -> bool:
        """Return whether `count` more workers like the largest would fit, with some to spare."""
        return self._free_bytes() >= 1.5 * count * self._worker_bytes

    def note_sizes(self) -> None:
        if sizes := [w.memory() // len(w.pids) for w in self.in_use if not w.ended]:
            self._worker_bytes = max(sizes)

    def enforce_memory_limit(self) -> None:
        """Release idle workers if memory is short, and fail the job if that is not enough."""
        while self._free_bytes() < 0:
            if idle := self._idle():
                self._release(idle[:1])
                continue
            limit = min(self.memory_limit or machine.memory_limit(), machine.memory_limit())
            self.release_all()
            raise Failure(
                f"Out of memory: the job went past the {format_bytes(limit)} that it may use. "
                "Try a smaller batch_size, image_size or cache.",
                "memory",
            )

    def memory_cap(self) -> int:
        """Return the bytes that the workers may take together."""
        return self._free_bytes() + sum(w.memory() for w in self.workers if not w.ended)

    def keep_only(self, script: Script) -> None:
        """Release every worker but one that runs this script."""
        kept = next((w for w in self.workers if w.script_key == script.key and not w.ended), None)
        self._release([worker for worker in self.workers if worker is not kept])

    def release_for(self, scripts: Sequence[Script]) -> None:
        keys = {script.key for script in scripts}
        self._release([worker for worker in self.workers if worker.script_key in keys])

    def release_in_use(self) -> None:
        self._release(self.in_use)

    def release_all(self) -> None:
        self._release(self.workers)

    @uninterrupted()
    def release_everything(self) -> None:
        """End the workers, and the fork servers that only this pool uses."""
        self.release_all()
        while self._own_launchers:
            self._own_launchers.popitem()[1].close()

    def _make_room(self, processes: int) -> None:
        while processes and (idle := self._idle()):
            running = sum(len(worker.pids) for worker in self.workers)
            if running + processes <= self.capacity and self.has_room_for(processes):
                return
            self._release(idle[:1])

    def _free_bytes(self) -> int:
        free = machine.available_memory() - RESERVE_BYTES
        if self.memory_limit is None:
            return free
        return min(free, self.memory_limit - sum(w.memory() for w in self.workers if not w.ended))

    def _idle(self) -> list[Worker]:
        """Return the workers that are not in use, the least recently used first."""
        idle = [worker for worker in self.workers if worker not in self.in_use]
        return sorted(idle, key=lambda worker: worker.last_used)

    @uninterrupted()
    def _release(self, workers: Sequence[Worker]) -> None:
        for worker in list(workers):
            worker.end()
        self.workers = [worker for worker in self.workers if not worker.ended]
        self.in_use = [worker for worker in self.in_use if not worker.ended]
