"""Runs one epoch of a loop, whole or cut short, and times its parts."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from workbench.outline.parts import EPOCH_START, VALIDATION
from workbench.runtime import clock, devices
from workbench.runtime.loop.hand_loop import HandLoop
from workbench.runtime.loop.loop import Fetches, Loop, LoopEvent, Steering
from workbench.runtime.loop.projection import Pass, parts_of, steady

VALIDATION_SHARE = 0.4  # of the time that the training steps get
STALL_SECONDS = 0.008
SLOW_CALL_SECONDS = 0.3
BUFFERED_CALLS = 24  # an iterator that lives on has filled its buffers since the last epoch


@dataclass(frozen=True)
class PassLimit:
    """When to cut a pass short. Its first call does not count towards the seconds."""

    seconds: float = 0.0
    finish_within: float = 0.0  # a pass with no more than this left is run to its end
    fewest_calls: int = 3
    most_calls: float = math.inf
    may_hurry: bool = False

    def reached(self, done: Pass, share: float = 1.0) -> bool:
        calls = len(done.seconds)
        # One slow step that did not wait for its input says as much as several.
        slow = done.spent > SLOW_CALL_SECONDS and sum(done.waits[1:]) < 0.05 * done.spent
        fewest = 2 if slow and self.may_hurry else self.fewest_calls
        if calls < fewest or done.calls_left <= 0:
            return False
        if calls >= self.most_calls:
            return True
        if done.spent < share * self.seconds:
            return False
        return done.calls_left * steady(done.seconds) > share * self.finish_within


@dataclass(frozen=True)
class TimedEpoch:
    """The timings of one epoch, whole or cut short."""

    train: Pass
    validation: Pass
    parts: dict[str, float]
    cores_used: float
    next_event: LoopEvent
    stalls: tuple[bool, ...]  # for each iterator that was freed, whether that blocked
    examples: int  # in the steps that ran

    @property
    def whole(self) -> bool:
        return not (self.train.cut or self.validation.cut)


def run_epoch(
    loop: Loop,
    fetches: Fetches,
    limit: PassLimit,
    after_step: Callable[[int], None] | None = None,
    began: float | None = None,
) -> Steering[TimedEpoch]:
    """Run and time the epoch that begins at this EPOCH event.

    `after_step` is given the number of calls so far.
    """
    train, validation = (Pass(n, loop.steps_per_call) for n in (loop.steps, loop.validation_steps))
    loop.callback_seconds.clear()
    gpus = devices.own_gpus()
    wall, cpu = clock.now(), time.process_time()
    mark, fetched = (began or wall) - loop.seconds_in_callbacks, fetches.seconds
    first_fetch, examples, skipped = fetches.count, loop.examples, loop.skipped_wait

    def lap() -> float:
        nonlocal mark
        earlier, mark = mark, clock.now() - loop.seconds_in_callbacks
        return mark - earlier

    def finish_on_gpu(done: Pass) -> None:
        if gpus:
            devices.wait_for(gpus)
            done.seconds[-1] += lap()

    event = yield True
    while event in (LoopEvent.STEP, LoopEvent.VALIDATION_STEP, LoopEvent.VALIDATED):
        done = train if event is LoopEvent.STEP else validation
        if event is LoopEvent.VALIDATED:
            if validation.seconds:
                validation.seconds[0] += lap()  # it is paid once, as the start is
        else:
            done.add(lap(), fetches.seconds - fetched)
            fetched = fetches.seconds
            if done is train:
                if after_step:
                    after_step(len(train.seconds))
                buffered = loop.keeps_iterator and fetches.count > first_fetch
                draining = buffered and len(train.seconds) < BUFFERED_CALLS
                train.cut = limit.reached(train, 4.0 if draining else 1.0)
            else:
                validation.length = loop.validation_steps
                validation.cut = limit.reached(validation, VALIDATION_SHARE)
            if done.cut or done.calls_left <= 0:
                finish_on_gpu(done)
        event = yield not done.cut

    rest = lap() + loop.skipped_wait - skipped
    if not train.cut and train.seconds:
        loop.steps = train.length = loop.steps or len(train.seconds) * loop.steps_per_call
    if not validation.cut and validation.seconds:
        loop.validation_steps = validation.length or len(validation.seconds) * loop.steps_per_call
    parts = parts_of(train, validation, rest, loop.callback_seconds)
    if VALIDATION in parts:
        parts[VALIDATION] *= loop.validation_share
    if isinstance(loop, HandLoop) and loop.validates:
        parts[EPOCH_START], parts[VALIDATION] = parts[EPOCH_START] - rest, rest
    cores = (time.process_time() - cpu) / (clock.now() - wall)
    # Left to Keras, they would be freed after the pause, and stall for as long as it lasted.
    stalls = tuple(
        free_iterator(loop.spent_iterators.pop()) for _ in range(len(loop.spent_iterators))
    )
    return TimedEpoch(train, validation, parts, cores, event, stalls, loop.examples - examples)


def free_iterator(iterator: Any) -> bool:
    """Free an iterator, and return whether tf.data stalled.

    `measure.accounting` says why it may.
    """
    wall, cpu = clock.now(), time.process_time()
    iterator._iterator_resource = None
    return (clock.now() - wall) - (time.process_time() - cpu) > STALL_SECONDS
