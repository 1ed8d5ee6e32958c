"""The first run of a script: finds its loops, and captures the outline of one."""

import linecache
import os
import re
import sys
import time
from collections.abc import Callable
from dataclasses import replace

from workbench.errors import WorkbenchError
from workbench.outline.job import JobFacts
from workbench.outline.script_requests import Survey
from workbench.runtime.capture.recorder import Recorder
from workbench.runtime.guard_records import is_own_file
from workbench.runtime.loop.config_files import ConfigReads
from workbench.runtime.loop.errors import KERAS_2, error_of, shortage_of
from workbench.runtime.loop.fit_loop import FitLoop
from workbench.runtime.loop.hand_loop import HandLoop
from workbench.runtime.loop.loop import LoopEvent, Steering
from workbench.runtime.loop.running import ScriptRun
from workbench.runtime.loop.shortening import cut_short
from workbench.runtime.loop.watchdog import Watchdog

COUNTING_SECONDS = 20
TRAINS = re.compile(r"\.fit\(|GradientTape\(|train_on_batch\(")


def survey(
    run: ScriptRun, seconds: float, answer_now: Callable[[Survey], None]
) -> Steering[Survey]:
    """Run the script and capture its loop. `answer_now` ends the worker if the rest takes long."""
    recorder, wanted = Recorder(is_own_file), run.script.loop
    recorder.install()
    configs = ConfigReads()
    captured: JobFacts | None = None
    number = 0
    deadline = time.monotonic() + seconds
    watchdog = Watchdog(lambda: answer_now(so_far(counted_all=False)))

    def so_far(counted_all: bool, error: str | None = None) -> Survey:
        job = captured and replace(captured, config_files=configs.files())
        return Survey(job, number, tuple(run.sites), counted_all, tuple(run.files), error)

    def capture_by_hand(epoch: int) -> None:
        nonlocal captured
        if epoch == 1 and isinstance(loop, HandLoop):
            captured = recorder.capture_loop(loop.site, loop.epoch_site)
            stop_or_count()

    def stop_or_count() -> None:
        if wanted == -1:
            return watchdog.start(deadline, when_idle=False)
        if in_plain_sight and not _trains_elsewhere(run):
            answer_now(so_far(counted_all=True))
        watchdog.start(min(deadline, time.monotonic() + COUNTING_SECONDS), when_idle=False)

    event = yield run
    while event is LoopEvent.FOUND:
        loop = run.loop
        assert loop
        _check_backend()
        if len(run.sites) == number or wanted not in (-1, len(run.sites)):
            event = yield from cut_short(loop)
            continue
        number = len(run.sites)
        in_plain_sight = _runs_once(run, loop_depth=0 if isinstance(loop, FitLoop) else 2)
        if isinstance(loop, FitLoop):
            captured = recorder.capture_fit(loop.model, loop.arguments)
            stop_or_count()
        event = yield from cut_short(loop, after_epoch=capture_by_hand)
    watchdog.cancel()
    if captured is None and (shortage := shortage_of(run.error)):
        raise shortage
    if not run.sites and run.fit_in_thread:
        raise WorkbenchError(
            f"{run.fit_in_thread.file}:{run.fit_in_thread.line} calls fit in a thread, which is "
            "not supported. Call it from the main thread while you tune."
        )
    error = error_of(run.error) if run.error else None
    if captured is None and error is None and "tf_keras" in sys.modules:
        error = KERAS_2
    return so_far(run.error is None, error)


def _runs_once(run: ScriptRun, loop_depth: int) -> bool:
    """Tell whether no loop is around this one, and each function on the way has one caller."""
    if len(run.hooks.running) > loop_depth:
        return False
    source = _source_of(run)
    frame = sys._getframe()
    while frame := frame.f_back:  # type: ignore[assignment]
        code = frame.f_code
        is_function = is_own_file(code.co_filename) and code.co_name != "<module>"
        if is_function and len(re.findall(rf"\b{re.escape(code.co_name)}\b", source)) != 2:
            return False
    return True


def _trains_elsewhere(run: ScriptRun) -> bool:
    return len(TRAINS.findall(_source_of(run))) > 1


def _source_of(run: ScriptRun) -> str:
    return "".join(line for file in run.files for line in linecache.getlines(file))


def _check_backend() -> None:
    """Refuse a script that chooses another Keras than the one which is loaded already."""
    if (backend := os.environ.get("KERAS_BACKEND", "tensorflow")) != "tensorflow":
        raise WorkbenchError(
            f"The script sets KERAS_BACKEND={backend!r}, and the workbench measures TensorFlow. "
            "Set it to 'tensorflow'."
        )
    if os.environ.get("TF_USE_LEGACY_KERAS", "").lower() in ("1", "true"):
        raise WorkbenchError(KERAS_2)
