"""Runs two programs from start to exit in short turns, so that both meet the same machine."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace

import psutil

from workbench.diagnostics.program_time import ProgramTime
from workbench.jobs.plan import Program
from workbench.measure.context import RunContext
from workbench.measure.whole_run import LONGEST_EXIT, limited
from workbench.outline.whole_run import Count, Event, Timesheet
from workbench.workers.worker import Worker

TURN_SECONDS, POLL_SECONDS = 0.15, 0.03
BUSY = 0.5  # of a core


class _TurnIsOver(Exception):
    """Ends the wait for a worker's answer."""


class _Runner:
    """One program's worker, whose clock runs only during its turns."""

    def __init__(self, context: RunContext, program: Program, seconds: float, worker: Worker):
        self._program, self._worker = program, worker
        self._request, self._context = limited(context, program, seconds)
        self._process = psutil.Process(worker.pid)
        self._ran = self._used = self._looked = 0.0
        self.time: ProgramTime | None = None

    def take_turn(self) -> None:
        began = time.monotonic()
        if not self._ran:
            self._worker.send(self._request)
        try:
            sheet = self._worker.result(self._on_wait, POLL_SECONDS)
        except _TurnIsOver:
            self._worker.suspend()
            self._ran += time.monotonic() - began
            return
        exit_seconds = self._worker.await_exit(self._context.on_wait, LONGEST_EXIT)
        self.time = ProgramTime.of(self._with_real_ages(sheet), exit_seconds, self._program)

    def _on_wait(self, waited: float) -> None:
        self._context.on_wait(self._ran + waited)
        # A read would go on during the other's turn, and so look shorter than it is.
        if self._is_computing() and waited >= TURN_SECONDS:
            raise _TurnIsOver

    def _is_computing(self) -> bool:
        earlier, since, self._looked = self._used, self._looked, time.monotonic()
        with contextlib.suppress(psutil.Error):
            self._used = sum(self._process.cpu_times()[:2])
        return self._used - earlier > BUSY * (self._looked - since)

    def _with_real_ages(self, sheet: Timesheet) -> Timesheet:
        """Note how far pauses have aged tf.data's iterators, and so lengthened their stalls."""
        stretch = 1 + self._worker.paused_seconds / sheet.ran_seconds
        return replace(sheet, counts={**sheet.counts, Count(Event.STRETCH): stretch})


def time_in_turns(
    context: RunContext, programs: Sequence[Program], seconds: float
) -> list[ProgramTime]:
    """Run each program, with its loops cut if it would take longer than `seconds`."""
    scripts = [each.request.script for each in programs]
    with context.device_lock(scripts=scripts), contextlib.ExitStack() as ends:
        workers: list[Worker] = []
        runners = []
        for program in programs:
            workers.append(context.start_for(program.request, beside=workers))
            ends.callback(workers[-1].end)
            runners.append(_Runner(context, program, seconds, workers[-1]))
        while running := [each for each in runners if each.time is None]:
            for runner in running:
                runner.take_turn()
    return [each.time for each in runners if each.time]
