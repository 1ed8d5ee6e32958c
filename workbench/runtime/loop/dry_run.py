"""Runs a script to its end with its loops cut short, and records what each would train on."""

import math
import time
import zlib
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from workbench.outline.script_requests import DryRun, LoopRecord, Reading, RunDry
from workbench.runtime.loop.errors import error_of, shortage_of
from workbench.runtime.loop.fit_loop import FitLoop, runs_users_code
from workbench.runtime.loop.hand_loop import HandLoop
from workbench.runtime.loop.loop import Loop, LoopEvent, Steering
from workbench.runtime.loop.running import ScriptRun
from workbench.runtime.loop.shortening import cut_short
from workbench.runtime.loop.watchdog import Watchdog

EPOCHS_READ = 2
READING_SECONDS, OTHER_LOOPS_SECONDS = 10, 2  # for one pass
NOT_ABOUT_DATA = ("callbacks", "epochs", "initial_epoch", "verbose", "validation_freq")


class _Reader:
    """Collects checksums until its time is up."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._deadline = seconds, math.inf
        self._inputs: list[int] = []
        self._labels: list[int] = []
        self._sizes: list[int] = []
        self.whole = False

    def add(self, inputs: Any, labels: Any) -> bool:
        self._deadline = min(self._deadline, time.monotonic() + self._seconds)
        sums = _checksums(inputs)
        self._inputs += sums
        self._labels += _checksums(labels)
        self._sizes.append(len(sums))
        return time.monotonic() < self._deadline

    def add_item(self, item: Any) -> bool:
        """Add an item of a hand-written loop, which may come with its number."""
        arrays = [each for each in tf.nest.flatten(item) if np.ndim(each)]
        return self.add(arrays[:1], arrays[1:])

    def reading(self) -> Reading:
        return Reading(tuple(self._inputs), tuple(self._labels), tuple(self._sizes), self.whole)


def dry_run(
    run: ScriptRun, request: RunDry, answer_now: Callable[[DryRun], None]
) -> Steering[DryRun]:
    """Run the script with its loops cut short, and return their records.

    `answer_now` sends the result and ends the worker, if the script trains and does not end.
    """
    run.hooks.follows_loss = True
    records: list[LoopRecord] = []
    deadline = time.monotonic() + request.seconds
    watchdog = Watchdog(
        lambda line: answer_now(DryRun(tuple(records), None, line or records[-1].site))
    )

    def keep(record: LoopRecord) -> None:
        records.append(record)
        watch()

    def watch() -> None:
        if len(records) >= run.script.loop:
            watchdog.start(deadline, when_idle=len(records) >= request.loops)

    event = yield run
    while event is LoopEvent.FOUND:
        assert run.loop
        watchdog.cancel()
        if len(run.sites) == len(records):  # the same loop, once more
            event = yield from cut_short(run.loop, after_loop=watch)
            continue
        seconds = READING_SECONDS if len(run.sites) == run.script.loop else OTHER_LOOPS_SECONDS
        event = yield from _recorded(run.loop, request.steps, seconds, keep)
    watchdog.cancel()
    shortage = shortage_of(run.error)
    error = str(shortage) if shortage else error_of(run.error) if run.error else None
    return DryRun(tuple(records), error, shortage=shortage.kind if shortage else None)


def _recorded(
    loop: Loop, steps: int, seconds: float, keep: Callable[[LoopRecord], None]
) -> Steering[LoopEvent]:
    """Cut the loop short, and `keep` its record as soon as it has ended."""
    train: list[_Reader] = []
    validation: list[_Reader] = []
    afterwards: list[_Reader] = []
    loss, calls, kept = None, 0, False

    def finish() -> None:
        nonlocal kept
        readings = [
            tuple(reading for reader in readers if (reading := reader.reading()).batch_sizes)
            for readers in (train, validation)
        ]
        last = afterwards[0].reading() if afterwards else None
        if not kept:
            keep(LoopRecord(loop.site, readings[0], readings[1], loss, calls, last))
        kept = True

    def after_loop() -> None:
        if isinstance(loop, FitLoop) and _callbacks_may_change_data(loop):
            _read_as_fit_would(loop, afterwards, [], seconds, epochs=1)
        finish()

    def after_epoch(epoch: int) -> None:
        nonlocal loss, calls
        if epoch == 1:
            loss, calls = loop.loss(), loop.batch_callback_calls
        if isinstance(loop, HandLoop):
            _follow_items(loop, train, seconds)

    if isinstance(loop, FitLoop):
        _read_as_fit_would(loop, train, validation, seconds)
    elif isinstance(loop, HandLoop):
        _follow_items(loop, train, seconds)
        for item in loop.first_items:
            train[0].add_item(item)
    first_calls = math.ceil(steps / loop.steps_per_call)
    event = yield from cut_short(loop, first_calls, after_epoch, after_loop)
    finish()
    return event


def _callbacks_may_change_data(loop: FitLoop) -> bool:
    lazy = isinstance(loop.arguments.get("x"), tf.data.Dataset | keras.utils.PyDataset)
    return lazy and any(map(runs_users_code, loop.callbacks))


def _follow_items(loop: HandLoop, readers: list[_Reader], seconds: float) -> None:
    loop.on_item, loop.on_exhausted = None, lambda: None
    if len(readers) < EPOCHS_READ:
        readers.append(reader := _Reader(seconds))
        loop.on_item = reader.add_item
        loop.on_exhausted = lambda: setattr(reader, "whole", True)


def _read_as_fit_would(
    loop: FitLoop,
    train: list[_Reader],
    validation: list[_Reader],
    seconds: float,
    epochs: int = EPOCHS_READ,
) -> None:
    """Read the data through `fit` on a stand-in model, so that Keras treats it as ever."""

    def read(readers: list[_Reader], batch: Any) -> dict:
        inputs, labels, weights = keras.utils.unpack_x_y_sample_weight(batch)
        if not readers[-1].add(inputs, [labels, weights]):
            readers[-1].whole = False
            raise tf.errors.OutOfRangeError(None, None, "End of sequence")
        return {"read": tf.constant(1)}  # before Keras 3.16, a step must give something

    def begin(readers: list[_Reader]) -> None:
        readers.append(_Reader(seconds))
        readers[-1].whole = True

    model = keras.Model(name="reader")
    model.built = True
    model.train_step = lambda batch: read(train, batch)
    model.test_step = lambda batch: read(validation, batch)
    model.compile(optimizer=None, run_eagerly=True, jit_compile=False, auto_scale_loss=False)
    passes = keras.callbacks.LambdaCallback(on_epoch_begin=lambda *_: begin(train))
    passes.on_test_begin = lambda *_: begin(validation)
    data = {name: value for name, value in loop.arguments.items() if name not in NOT_ABOUT_DATA}
    loop.fit(model, **data, epochs=epochs, callbacks=[passes], verbose=0)


def _checksums(batch: Any) -> list[int]:
    sums: list[int] = []
    for part in tf.nest.flatten(batch):
        if isinstance(part, tf.RaggedTensor):
            part = part.to_tensor()
        if part is None or isinstance(part, tf.SparseTensor) or not np.ndim(part):
            continue
        rows = np.asarray(part)
        sums = sums or [0] * len(rows)
        sums = [
            zlib.crc32(repr(row).encode() if rows.dtype == object else row.tobytes(), earlier)
            for row, earlier in zip(rows, sums, strict=False)
        ]
    return sums
