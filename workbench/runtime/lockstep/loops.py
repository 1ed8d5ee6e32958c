"""What the recording of a `fit` and that of a hand-written loop have in common."""

import contextlib
import pickle
import random
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.outline.recording import Figures, LoopRecord, Moment
from workbench.runtime.adapter import adapter
from workbench.runtime.lockstep.files import WrittenFiles
from workbench.runtime.lockstep.reading import Reader
from workbench.runtime.lockstep.schedule import EpochPlan, Schedule
from workbench.runtime.lockstep.tape import Tape
from workbench.runtime.lockstep.variables import Variables
from workbench.runtime.loop.loop import Loop

MOST_STEPS, QUICK_SECONDS = 16, 0.2
MOST_SKIPPED_STEPS = 10**8  # the count may have 32 bits


@dataclass
class Lockstep:
    """What all of a run's loops share."""

    tape: Tape
    variables: Variables
    files: WrittenFiles
    calls: int = 0  # of any loop, so far
    in_step: bool = False  # or in `predict` or `evaluate`

    @contextlib.contextmanager
    def stepping(self) -> Iterator[None]:
        self.in_step = True
        try:
            yield
        finally:
            self.in_step = False


class LoopRecorder:
    """Fills a record with one call of a loop."""

    with_metrics = False  # whether metrics are compared by their variables, for want of logs

    def __init__(self, loop: Loop, run: Lockstep, record: LoopRecord, schedule: Schedule) -> None:
        self.run, self.record, self._schedule, self._loop = run, record, schedule, loop
        self.plan = EpochPlan(-1, 0, False, False)
        self.first_epoch = 0
        self._call, self._visited = len(record.epochs), 0
        self._stepping_since, self._goes_on = 0.0, dict[int, bool]()
        run.calls += 1
        run.tape.position = (run.calls, 0)
        record.epochs.append(loop.epochs)

    def moment(self, what: str) -> Moment:
        return Moment(self._call, self.first_epoch + self.plan.number + 1, what)

    def align(self, what: str, more: Figures | None = None, compared: bool = True) -> None:
        """Record the variables' changes with these other figures, and take the leader's values."""
        figures = self.run.variables.align(what, self.with_metrics)
        if compared:
            self.record.figures[self.moment(what)] = {**figures, **(more or {})}

    def begin_epoch(self, data_may_change: bool) -> int:
        """Plan the next epoch, and return how many are skipped ahead of it."""
        self._visited += 1
        self.run.tape.position = (self.run.calls, self._visited)
        following = self.plan.number + 1
        self.plan = self._schedule.plan(following, self._loop.epochs, data_may_change)
        self.record.skipped_epochs += self.plan.number - following
        return self.plan.number - following

    def wants_step(self, done: int) -> bool:
        """Tell whether this epoch takes another step.

        The first goes on while that is quick, since some things are done only every few steps.
        """
        if done == 1:
            self._stepping_since = time.monotonic()  # the first step has compiled
        if done < self.plan.steps or self._call or self.plan.number or done >= MOST_STEPS:
            return done < self.plan.steps
        if done not in self._goes_on:
            is_quick = time.monotonic() - self._stepping_since < QUICK_SECONDS
            self._goes_on[done] = bool(self.run.tape.share(f"step after {done}", is_quick))
        return self._goes_on[done]

    def count_skipped_steps(self, count: int) -> None:
        """Move the optimizer on by steps that were left out, so that a schedule gets late."""
        optimizer: Any = self._loop.optimizer
        steps = adapter.count_of_steps(optimizer) if count > 0 and optimizer is not None else None
        if steps is not None:
            steps.assign_add(min(count, MOST_SKIPPED_STEPS))

    def limit(self, reader: Reader, name: str) -> None:
        """Make a follower read no further than the leader did in the epoch before."""
        earlier = getattr(self.record, name)[-1:]
        cut = len(earlier[0].batch_sizes) if earlier and not earlier[0].whole else None
        if cut := self.run.tape.share(f"{name} limit", cut):
            reader.most_batches = cut

    def keep(self, reader: Reader | None, name: str) -> None:
        if reader and reader.sizes:
            getattr(self.record, name).append(reader.reading())
            if name == "train":
                self._schedule.reading_seconds = reader.seconds

    def note_files(self) -> None:
        self.record.files[self.moment("end")] = self.run.files.since_last_asked()

    def end(self) -> None:
        """Leave both versions in one state, so that what follows can be compared too."""
        self.run.tape.position = (self.run.calls, self._visited + 1)
        self.align("the end of training")
        states = random.getstate(), np.random.get_state()
        self.record.random_states.append(zlib.crc32(pickle.dumps(states)))
        if (theirs := self.run.tape.share("random states", states)) and not self.run.tape.leads:
            random.setstate(theirs[0])
            np.random.set_state(theirs[1])
