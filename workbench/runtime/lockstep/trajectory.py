"""Notes the weights of a run that nothing steers, for versions whose loops cannot be paired."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.outline.recording import LEARNING_RATE, Figure, Trajectory
from workbench.outline.script_requests import RunFreely
from workbench.runtime.adapter import adapter, keras
from workbench.runtime.capture.hooks import before
from workbench.runtime.fetching import count_examples
from workbench.runtime.lockstep.callbacks import settings_of
from workbench.runtime.lockstep.draws import Draws
from workbench.runtime.lockstep.figures import figure
from workbench.runtime.lockstep.files import WrittenFiles
from workbench.runtime.loop.errors import error_of
from workbench.runtime.loop.fit_loop import FitLoop
from workbench.runtime.loop.loop import LoopEvent, Steering
from workbench.runtime.loop.running import ScriptRun
from workbench.runtime.loop.watchdog import Watchdog


def follow_weights(
    run: ScriptRun, request: RunFreely, answer_now: Callable[[Trajectory], None]
) -> Steering[Trajectory]:
    """Run the script. `answer_now` sends the result and ends the worker, once the time is up."""
    weights: dict[int, Figure] = {}
    optimizers: dict[int, dict[str, str]] = {}
    callbacks: dict[str, dict[str, str]] = {}
    files, hooks = WrittenFiles(), run.hooks
    Draws(lambda: hooks.paused or hooks.may_be_training).install()
    rows: list[int] = []

    def note_rows(model: Any, x: Any = None, *_: Any, **__: Any) -> None:
        if (count := count_examples(x)) > max(rows, default=0):
            rows.append(count)

    before(keras.Model, "train_on_batch", note_rows)

    def answer_so_far() -> None:
        answer_now(
            Trajectory(dict(weights), dict(optimizers), (), callbacks, tuple(rows), ended=False)
        )

    watchdog, enough = Watchdog(answer_so_far), request.enough
    event = yield run
    began = time.monotonic()
    watchdog.start(began + request.seconds, when_idle=False)
    files.begin()
    while event is not LoopEvent.ENDED:
        if event is LoopEvent.FOUND and run.loop:
            run.loop.watches_steps = False
            callbacks.update(settings_of(getattr(run.loop, "callbacks", [])))
        count = hooks.updates()
        is_due = event is LoopEvent.LEFT or (event is LoopEvent.STEP and _is_round(count))
        optimizer = run.loop.optimizer if run.loop else None
        own = adapter.trained_by(optimizer) if isinstance(run.loop, FitLoop) else []
        if is_due and (variables := own or hooks.trained_variables()):
            values = np.concatenate([np.ravel(each.numpy()) for each in variables])
            weights[count] = figure("output", "the weights", values)
            optimizers[count] = _described(optimizer) if optimizer else {}
            if enough and time.monotonic() - began > enough[0] and count >= enough[1]:
                watchdog.cancel()
                answer_so_far()
        event = yield True
    watchdog.cancel()
    error = error_of(run.error) if run.error else None
    return Trajectory(weights, optimizers, files.described(), callbacks, tuple(rows), error=error)


def _described(optimizer: Any) -> dict[str, str]:
    rate = optimizer.learning_rate  # which a legacy optimizer leaves as its schedule
    rate = rate(optimizer.iterations) if callable(rate) else rate
    return {
        "the optimizer": type(optimizer).__name__,
        LEARNING_RATE: f"{float(rate):.4g}",
        "the optimizer's own count of steps": str(int(optimizer.iterations)),
    }


def _is_round(count: int) -> bool:
    """Tell whether this is one of four counts in each doubling."""
    return count % 2 ** max(0, count.bit_length() - 3) == 0
