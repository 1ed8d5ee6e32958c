"""Answers requests about a user's own script. A worker runs one script, once."""

import ctypes
from collections.abc import Generator
from os import _exit  # a script's own call of this is replaced
from pathlib import Path
from typing import Any, NoReturn

from workbench.errors import WorkbenchError
from workbench.outline.requests import Request
from workbench.outline.script_requests import Capture, Record, RunFreely, RunWhole
from workbench.outline.user_script import UserScript
from workbench.runtime import failures, requests, steps
from workbench.runtime.guard_settings import GuardSettings
from workbench.runtime.kernel import Kernel
from workbench.runtime.lockstep.recording import record
from workbench.runtime.lockstep.trajectory import follow_weights
from workbench.runtime.loop.loop import Steering
from workbench.runtime.loop.running import ScriptRun
from workbench.runtime.loop.surveying import survey
from workbench.runtime.loop.timing import TimedLoop
from workbench.runtime.whole.running import run_whole


def serve(kernel: Kernel, script: UserScript, folder: Path, settings: GuardSettings) -> None:
    run = ScriptRun(script, folder, settings)
    timed = TimedLoop(run)

    def answer_now(value: Any) -> NoReturn:
        try:
            kernel.reply(value)
        except WorkbenchError as refusal:
            kernel.fail(refusal)
        _exit(0)

    def to_the_exit(request: RunWhole) -> Steering[None]:
        kernel.reply((yield from run_whole(run, request, answer_now)))
        if run.exits_at_once:
            _exit(0)
        ctypes.pythonapi.Py_Exit(0)  # with all the clean-up, which the kernel times

    def handle(request: Request[Any]) -> Any:
        if not run.began:
            run.set_up.keeps = isinstance(request, Capture)
            may_skip = isinstance(request, Capture | requests.Start)
            run.set_up.recalls = may_skip or getattr(request, "recalls", False)
        match request:
            case Capture():
                return survey(run, request, answer_now)
            case RunWhole():
                return to_the_exit(request)
            case Record():
                return record(run, request, answer_now)
            case RunFreely():
                return follow_weights(run, request, answer_now)
            case requests.Start():
                return timed.start()
            case requests.Rest():
                return None
            case requests.TimeEpoch(seconds, finish_within):
                return timed.block(seconds, finish_within)
            case requests.TimeSynthetic(count, seconds):
                return timed.synthetic_blocks(count, seconds)
            case requests.RecordTrace(logdir, count):
                return timed.trace(logdir, count)
            case requests.ReadPeakMemory():
                return steps.peak_memory()
            case requests.TryRates(_, rates):
                return timed.losses(len(rates), rates)
            case requests.FollowLoss(_, count):
                return timed.losses(count)
            case requests.EnterRace(_, seed, _, metric):
                return timed.enter_race(seed, metric)
            case requests.RaceOn():
                return timed.race_on()
            case requests.Validate():
                return timed.score()
        raise TypeError(f"A user's script cannot answer {type(request).__name__}.")

    def program() -> Generator[Any, Any, None]:
        # It runs on the script's stack, where the user's own `except` could swallow an error.
        try:
            yield from kernel.answer(handle)
        except EOFError:
            pass
        except Exception as error:
            kernel.fail(failures.describe(error))
        _exit(0)

    steering = program()
    next(steering).run(steering)
