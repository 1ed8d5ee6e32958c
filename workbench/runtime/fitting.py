"""Lets straight-line code step through Keras `fit`.

A program is a generator. It yields `Fit(model, dataset)` to begin a new `fit`, `STEP` to go on
with that one, and `LEAVE` to end it. For the first two it is sent the `Step` that ran.
"""

import contextlib
import gc
import itertools
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from workbench.runtime import clock
from workbench.runtime.adapter import adapter, keras
from workbench.runtime.fetching import Fetched, watched_step
from workbench.runtime.protocol import Failure

STEP, LEAVE = "step", "leave"
ENDLESS_STEPS = 10**9
T = TypeVar("T")
Program = Generator[Any, "Step", T]


@dataclass(frozen=True)
class Step:
    """What one call of the training function did."""

    examples: int
    input_seconds: float | None
    loss: float | None
    new_shape: str = ""  # "size" or "other", where no earlier batch had its shape


class Fit(keras.callbacks.Callback):
    """One endless call of `fit`, which hands control to the program after each step."""

    def __init__(
        self,
        model: keras.Model,
        dataset: Any,
        callbacks: Sequence[Any],
        shapes: set[tuple[Any, ...]] | None = None,
    ) -> None:
        """Prepare a `fit`. `shapes` holds those of the batches seen so far, and gains new ones."""
        super().__init__()
        self._callbacks = callbacks
        self.iterator: Any = None
        self.around_fetch: Callable[[], Any] = contextlib.nullcontext
        self._trained, self._dataset = model, dataset
        self._fetched = Fetched()
        self._next_order: Any = STEP
        self._shapes = set() if shapes is None else shapes
        self.ends = False  # the dataset cannot be repeated, so it is begun again when it ends
        self.times_first_batch = False  # which is then not trained on
        self.first_batch_seconds = 0.0

    def run(self, program: Program[None]) -> Any:
        """Train until the program orders something else, and return that order."""
        self._program, model = program, self._trained
        model.make_train_function()
        train_function, timed = model.train_function, model.steps_per_execution == 1

        def step(iterator: Any) -> Any:
            around, fetched = self.around_fetch, self._fetched
            return watched_step(train_function, iterator, around, timed, fetched)[0]

        def timed_train_function(iterator: Any) -> Any:
            self._fetched = Fetched()
            if self.iterator is None:
                self.iterator = iterator
                if self.times_first_batch:
                    self.first_batch_seconds = first_batch_seconds(iterator)
            try:
                return step(self.iterator)
            except (StopIteration, tf.errors.OutOfRangeError):
                if not self.ends:
                    raise
                self.iterator = iter(self._dataset)
                return step(self.iterator)

        model.train_function = timed_train_function
        model.fit(
            self._dataset,
            steps_per_epoch=ENDLESS_STEPS if self.ends else None,
            callbacks=[*self._callbacks, self],
            shuffle=False,
            verbose=0,
        )
        model.train_function = train_function
        if self._next_order is STEP:
            raise Failure(
                "The dataset gave no more batches. Is it empty, or can it be read once only?"
            )
        self._drop_iterator()
        return self._next_order

    def next_batch(self) -> Any:
        """Take the next batch without training on it."""
        batch = next(self.iterator, None)
        if batch is None:
            self.iterator = iter(self._dataset)
            return next(self.iterator)
        return batch

    def _novelty(self, shape: tuple[Any, ...]) -> str:
        if shape in self._shapes:
            return ""
        known = [[part[1:] for part in each] for each in self._shapes]
        self._shapes.add(shape)
        return "size" if [part[1:] for part in shape] in known else "other"

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if not (fetched := self._fetched).seen:
            raise adapter.unsupported(
                "`fit` took a step, and the workbench could not see it fetch a batch"
            )
        step = Step(fetched.examples, fetched.seconds, loss_in(logs), self._novelty(fetched.shape))
        self._next_order = self._program.send(step)
        if self._next_order is not STEP:
            self._trained.stop_training = True

    def _drop_iterator(self) -> None:
        """Free the iterator on another thread.

        That can block for seconds, and left to the collector it could be timed.
        """
        holder = [self.iterator]
        self.iterator = None
        gc.collect()
        threading.Thread(target=holder.clear, daemon=True).start()


def first_batch_seconds(iterator: Any) -> float:
    """Return how much longer a new iterator's first batch takes than the next two."""
    times = [clock.now()]
    for _ in itertools.islice(iterator, 3):
        times.append(clock.now())
    if len(times) < 3:
        return 0.0
    return max(0.0, times[1] - times[0] - (times[-1] - times[1]) / (len(times) - 2))


def loss_in(logs: Mapping[str, Any] | None) -> float | None:
    """Return the total loss in a step's logs, taken to be the one with the shortest name."""
    names = [name for name in logs or () if "loss" in name]
    return float(np.mean(logs[min(names, key=len)])) if logs and names else None


def drive(program: Program[None]) -> None:
    order = next(program)
    while True:
        order = order.run(program) if isinstance(order, Fit) else next(program)
