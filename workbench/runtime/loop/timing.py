"""Requests that time or trace the script's loop, which runs on without end between them."""

import contextlib
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from workbench.errors import WorkbenchError
from workbench.outline.parts import INPUT, STEPS, VALIDATION
from workbench.runtime import devices, learning, racing, steps
from workbench.runtime.loop.epochs import PassLimit, TimedEpoch, run_epoch
from workbench.runtime.loop.errors import failure_of
from workbench.runtime.loop.loop import Loop, LoopEvent, Steering
from workbench.runtime.loop.running import ScriptRun
from workbench.runtime.loop.shortening import cut_short
from workbench.runtime.protocol import Block, EpochParts, Failure, FirstEpoch, Started, Warmup
from workbench.runtime.tracing import StepTracer, describe_model

# This thread's CPU time, which neither other load nor BLAS's spinning threads lengthen.
IMPORT_SECONDS = time.thread_time()  # a worker forks after this import
LONGEST_FIRST_EPOCH = 45
FIRST_EPOCH = PassLimit(seconds=0.3, finish_within=1.0, fewest_calls=6)  # the first two may compile
WHOLE_FIRST_EPOCH = PassLimit(LONGEST_FIRST_EPOCH, finish_within=10, fewest_calls=6)
UNTRACED_CALLS = 1
NOT_FILLED = (
    f"The first epoch takes over {LONGEST_FIRST_EPOCH} s, so it was cut short and its cache is "
    "not full. These are first-epoch figures: measure a part of the data to see later ones."
)
UNKNOWN_LENGTH = (
    f"The loop did not reach the end of an epoch in {LONGEST_FIRST_EPOCH} s, and does not say how "
    "long one is. So only its steps are compared, and the time of an epoch is unknown."
)


class TimedLoop:
    """Answers the requests that keep a script inside its training loop."""

    def __init__(self, run: ScriptRun) -> None:
        self._run = run
        self._started: Started | None = None
        self._loop: Loop | None = None
        self._metric: str | None = None
        self._scores: dict[str, float] = {}

    @property
    def loop(self) -> Loop:
        assert self._loop
        return self._loop

    def start(self) -> Steering[Started]:
        """Run the script into its loop, and through the first epoch."""
        if self._started:
            return self._started
        run = self._run
        yield from self._reach_loop()
        loop, has_cache = self.loop, run.script.has_cache
        set_up = IMPORT_SECONDS + loop.began - run.began + run.set_up.recalled_seconds
        whole = has_cache or loop.steps is None
        first = yield from self._epoch(
            WHOLE_FIRST_EPOCH if whole else FIRST_EPOCH, began=loop.began
        )
        notes = []
        if loop.steps is None:
            notes.append(UNKNOWN_LENGTH)
        elif has_cache and not first.whole:
            notes.append(NOT_FILLED)
        started = steps.describe_start(
            loop.model,
            {} if loop.model is None else describe_model(loop.model),
            Warmup(build_seconds=loop.began - run.began, compile_seconds=first.train.start),
            notes + steps.placement_notes(loop.model),
        )
        first_epoch = FirstEpoch(
            set_up,
            seconds=sum(first.parts.values()),
            excess=first.train.excess + first.validation.excess,
            fills_cache=has_cache,
            epochs=loop.epochs,
            steps=loop.steps,
            whole=first.whole,
        )
        self._started = replace(started, first_epoch=first_epoch, counts_steps=not first.examples)
        return self._started

    def block(self, seconds: float, finish_within: float) -> Steering[Block]:
        read = steps.disk_bytes()
        began = time.monotonic()
        epoch = yield from self._epoch(PassLimit(seconds, finish_within, may_hurry=True))
        train, parts = epoch.train, dict(epoch.parts)
        total, calls = sum(parts.values()), len(train.seconds) + train.calls_skipped
        waited: float | None = parts[INPUT]
        if self.loop.steps_per_call > 1 or not any(train.waits):  # the fetches are out of sight
            parts[STEPS], waited = parts[STEPS] + parts.pop(INPUT), None
        return Block(
            examples=round(epoch.examples * train.scale or calls * self.loop.steps_per_call),
            steps=round(calls),
            seconds=total,
            cpu_seconds=total * epoch.cores_used,
            input_seconds=waited,
            loss=self.loop.loss(),
            ended=time.monotonic(),
            disk_bytes=round((steps.disk_bytes() - read) * total / (time.monotonic() - began)),
            epoch=EpochParts(parts, epoch.whole, epoch.stalls, not self.loop.keeps_iterator),
        )

    def synthetic_blocks(self, count: int, seconds: float) -> Steering[list[Block]]:
        """Time epochs on one repeated batch. Returns none if batches cannot be swapped."""
        if self.loop.model is None or self.loop.model.distribute_strategy.num_replicas_in_sync > 1:
            return []
        self.loop.synthetic = True
        blocks = []
        for _ in range(count):
            blocks.append((yield from self.block(seconds, 0)))
        self.loop.synthetic = False
        return blocks

    def trace(self, logdir: str, count: int) -> Steering[Path]:
        loop, tracer, files = self.loop, StepTracer(logdir), []
        calls = math.ceil((loop.steps or math.inf) / loop.steps_per_call) if loop.steps else 10**9
        skipped = min(UNTRACED_CALLS, calls - 1)
        last = min(skipped + count, calls)

        def after_step(done: int) -> None:
            devices.wait_for(devices.own_gpus())
            if done == skipped:
                tracer.start()
            if skipped <= done < last:
                tracer.begin_step(done)
            elif done == last:
                files.append(tracer.stop())

        self._run.fetches.around = tracer.input_wait
        after_step(0)
        yield from self._epoch(PassLimit(fewest_calls=last, most_calls=last), after_step)
        self._run.fetches.around = contextlib.nullcontext
        steps.return_free_memory()
        return files[0] if files else tracer.stop()

    def losses(self, count: int, rates: Sequence[float] = ()) -> Steering[list[float]]:
        """Return the loss of each of the first calls, at these learning rates if any are given."""
        self._run.hooks.follows_loss = True
        yield from self._reach_loop()
        loop, losses = self.loop, list[float]()

        def before_step() -> None:
            if len(losses) < len(rates):
                loop.optimizer.learning_rate = rates[len(losses)]
            if loop.model is not None:
                loop.model.reset_metrics()  # Keras logs the mean since the last reset

        def after_step(_: int) -> None:
            if (loss := loop.loss()) is None:
                raise Failure("The training step gives no loss, so the loss cannot be followed.")
            losses.append(loss)
            before_step()

        while len(losses) < count and all(map(math.isfinite, losses)):
            before_step()
            left = count - len(losses)
            yield from self._epoch(PassLimit(fewest_calls=left, most_calls=left), after_step)
        if rates:
            ends = (n for n in range(1, count) if learning.diverged(losses[:n]))
            return [loss for loss in losses[: next(ends, count)] if math.isfinite(loss)]
        return losses[:count]

    def enter_race(self, seed: int, metric: str | None) -> Steering[None]:
        self._metric, self._run.hooks.follows_loss = metric, True
        self._run.shift_seeds(seed - self._run.script.seed)
        yield from self._reach_loop()

    def race_on(self) -> Steering[Block]:
        """Run one whole epoch, timed without its validation and without compiling."""
        loop, losses, is_first = self.loop, list[float](), not self._scores

        def note_loss(_: int) -> None:
            if loop.model is None and (loss := loop.loss()) is not None:
                losses.append(loss)

        epoch = yield from self._epoch(PassLimit(math.inf), note_loss)
        seconds = sum(epoch.parts.values()) - epoch.parts.get(VALIDATION, 0.0)
        if is_first:
            seconds -= epoch.train.excess
        self._scores = dict(loop.epoch_logs) or {"loss": fmean(losses or [math.nan])}
        calls = len(epoch.train.seconds)
        examples, whole = epoch.examples or calls, EpochParts(epoch.parts, whole=True)
        return Block(examples, calls, seconds, 0.0, None, loop.loss(), epoch=whole)

    def score(self) -> tuple[str, float]:
        return racing.score_in(self._scores, self._metric)

    def _reach_loop(self) -> Steering[None]:
        run = self._run
        event = yield run
        while event is LoopEvent.FOUND and len(run.sites) < run.script.loop:
            assert run.loop
            event = yield from cut_short(run.loop)
        if event is LoopEvent.FOUND and run.loop:
            self._loop, run.loop.endless = run.loop, True
            event = yield True
        if event is not LoopEvent.EPOCH:
            raise self._ended("The script ended before its training loop.")

    def _epoch(
        self,
        limit: PassLimit,
        after_step: Callable[[int], None] | None = None,
        began: float | None = None,
    ) -> Steering[TimedEpoch]:
        epoch = yield from run_epoch(self.loop, self._run.fetches, limit, after_step, began)
        if epoch.next_event is not LoopEvent.EPOCH:
            raise self._ended(
                f"The script left its loop at {self.loop.site} while that was being timed. Let "
                "the loop end with `break`, and not with `return` or an exception."
            )
        if not epoch.train.seconds:
            raise Failure(
                f"The loop at {self.loop.site} got no batches in a later epoch. Its data must be "
                "readable more than once: pass a dataset or a Sequence, not a spent generator."
            )
        return epoch

    def _ended(self, otherwise: str) -> Failure | WorkbenchError:
        return failure_of(self._run.error) if self._run.error else Failure(otherwise)
