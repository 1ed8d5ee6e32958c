"""Chooses the epochs that a loop runs, so that a few seconds reach from its first to its last."""

import time
from typing import NamedTuple

from workbench.runtime.lockstep.tape import Tape

FIRST_STEPS, LAST_STEPS = 3, 2
EPOCHS_READ = 2
# Later code may count on a result or a checkpoint for each epoch, so all run if that is quick.
STEPPING_SECONDS, CALLBACK_SECONDS = 0.7, 2.0
REPEATED_SHARE = 0.25  # of those seconds, for a loop that has run before with another model
QUICK_READING_SECONDS, SLOW_READING_SECONDS = 0.05, 0.5


class EpochPlan(NamedTuple):
    number: int  # from 0, among the epochs that the call asks for
    steps: int  # with none, only the callbacks run
    reads: bool
    is_last: bool


class Schedule:
    """One loop's epochs, over all its calls. The leader chooses, and the others follow."""

    def __init__(self, tape: Tape, every_epoch: bool, repeated: bool) -> None:
        self._tape, self._every_epoch = tape, every_epoch
        self._share = REPEATED_SHARE if repeated else 1.0
        self._visited, self._began = 0, 0.0
        self.reading_seconds = 0.0  # of the latest epoch that was read

    def plan(self, index: int, epochs: int | None, data_may_change: bool) -> EpochPlan:
        """Return what to do in place of the epoch `index`, which is the next in turn."""
        own = self._choose(index, epochs, data_may_change)
        self._visited += 1
        return self._tape.share("plan", own) or own._replace(reads=False, is_last=True)

    def _choose(self, index: int, epochs: int | None, data_may_change: bool) -> EpochPlan:
        if self._visited < EPOCHS_READ:  # the first also compiles
            steps = LAST_STEPS if self._visited else FIRST_STEPS
            return EpochPlan(index, steps, True, index + 1 == epochs)
        self._began = self._began or time.monotonic()
        spent = (time.monotonic() - self._began) / self._share
        quick = self.reading_seconds < QUICK_READING_SECONDS
        sampled = self._visited.bit_count() == 1
        if spent > CALLBACK_SECONDS and not (self._every_epoch and epochs):
            index, epochs = (epochs - 1, epochs) if epochs else (index, index + 1)
        if index + 1 != epochs:
            # Keras 2 fails on a first epoch without a step.
            steps = int(spent < STEPPING_SECONDS or (quick and sampled) or not index)
            return EpochPlan(index, steps, quick and sampled, False)
        if not index:  # one epoch for each call, so which is the last cannot be known
            return EpochPlan(index, 1, sampled and (quick or data_may_change), True)
        reads = data_may_change or self.reading_seconds < SLOW_READING_SECONDS
        return EpochPlan(index, LAST_STEPS, reads, True)
