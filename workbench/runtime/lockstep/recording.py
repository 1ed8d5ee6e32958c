"""Runs a script to its end with its loops cut short, and returns what the judge compares."""

import time
from collections.abc import Callable

from workbench.outline.code import Site
from workbench.outline.recording import LoopRecord, Recording
from workbench.outline.script_requests import Record
from workbench.runtime.guard.trial import main_threads_lines
from workbench.runtime.lockstep.draws import Draws
from workbench.runtime.lockstep.files import WrittenFiles
from workbench.runtime.lockstep.fit import FitRecorder
from workbench.runtime.lockstep.hand import HandRecorder, Iterators
from workbench.runtime.lockstep.loops import Lockstep, LoopRecorder
from workbench.runtime.lockstep.outputs import Outputs
from workbench.runtime.lockstep.schedule import Schedule
from workbench.runtime.lockstep.tape import Tape
from workbench.runtime.lockstep.thinning import Thinning
from workbench.runtime.lockstep.variables import Variables
from workbench.runtime.loop.errors import error_of, lines_of_error, shortage_of
from workbench.runtime.loop.fit_loop import FitLoop
from workbench.runtime.loop.hand_loop import HandLoop
from workbench.runtime.loop.loop import LoopEvent, Steering
from workbench.runtime.loop.running import ScriptRun
from workbench.runtime.loop.watchdog import Watchdog


def record(
    run: ScriptRun, request: Record, answer_now: Callable[[Recording], None]
) -> Steering[Recording]:
    """Run the script in lockstep with the tape.

    `answer_now` sends the result and ends the worker, if the script trains and does not end.
    """
    tape = Tape(request.tape, request.leads)
    shared = Lockstep(tape, Variables(tape, request.nudges), WrittenFiles())
    draws = Draws(lambda: shared.in_step or run.hooks.may_be_training)
    iterators, outputs, thinning = Iterators(), Outputs(shared), Thinning(request.thinning)
    for each in (shared.variables, draws, iterators, outputs, thinning):
        each.install()
    run.hooks.follows_loss = True
    records: list[LoopRecord] = []
    deadline = time.monotonic() + request.seconds

    def recording(stopped: bool) -> Recording:
        tape.end()
        shortage = shortage_of(run.error)
        failed_at = lines_of_error(run.error)
        return Recording(
            tuple(records),
            tuple(outputs.calls),
            shared.files.described(),
            str(shortage) if shortage else error_of(run.error) if run.error else None,
            shortage.kind if shortage else None,
            stopped,
            tuple(Site(*line) for line in (main_threads_lines() if stopped else failed_at)),
            run.unseen_fit,
            frozenset(draws.generators),
            draws.ignored_seed,
            thinning.largest,
            bool(run.set_up.recalled),
        )

    watchdog = Watchdog(lambda: answer_now(recording(stopped=True)))
    event = yield run
    while event is LoopEvent.FOUND:
        watchdog.cancel()
        shared.files.begin()
        loop = run.loop
        assert loop
        if len(run.sites) > len(records):  # or else the same loop, once more
            schedule = Schedule(tape, request.every_epoch, loop.site in run.sites[:-1])
            records.append(LoopRecord(loop.site, by_hand=isinstance(loop, HandLoop)))
        recorder: LoopRecorder
        if isinstance(loop, HandLoop):
            recorder = HandRecorder(loop, shared, records[-1], schedule, run.hooks, iterators)
            event = yield from recorder.steer()
        else:
            assert isinstance(loop, FitLoop)
            recorder = FitRecorder(loop, shared, records[-1], schedule)
            event = yield True
        if event is LoopEvent.LEFT:
            recorder.end()
            if len(records) >= run.script.loop:
                watchdog.start(deadline, when_idle=len(records) >= request.loops)
            event = yield True
    watchdog.cancel()
    return recording(stopped=False)
