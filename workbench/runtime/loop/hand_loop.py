"""Finds hand-written training loops as they run, and steers them.

A loop trains if an optimizer's step count rises during one of its turns. The steps' loop is the
innermost such loop, or the nearest around it that reads tf.data. The one around that counts epochs.
"""

import collections
import contextlib
import functools
import itertools
import sys
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from workbench.outline.code import Site
from workbench.outline.whole_run import Lines
from workbench.runtime import clock
from workbench.runtime.adapter import adapter
from workbench.runtime.capture import hooks
from workbench.runtime.fetching import count_examples, is_array
from workbench.runtime.loop.loop import (
    Fetches,
    Loop,
    LoopEvent,
    Notify,
    is_training_thread,
    length_of,
)
from workbench.runtime.tf_compat import could_possibly_record

Place = tuple[str, int, int, int, int]  # a Site's fields
ONCE = (None,)
FIRST_TURNS = 8  # each is checked for training, and then every power of two
# Loops this quick only work on data, and following them would slow them.
QUICK_TURNS, QUICK_RUNS, QUICK_SECONDS = 512, 32, 0.0002


@dataclass(eq=False)
class Running:
    """One execution of a loop statement, or of a comprehension."""

    place: Place
    length: int | None
    may_break: bool
    updates: int  # the optimizers' count when it began
    is_statement: bool = True  # only that can be steered as a training loop
    began: float = field(default_factory=clock.now)
    turns: int = 0
    reads_dataset: bool = False
    first_items: list[Any] = field(default_factory=list)

    @property
    def lines(self) -> Lines:
        return (self.place[:2],)


class HandLoop(Loop):
    """A hand-written training loop in the user's script."""

    def __init__(self, hooks: "LoopHooks", steps: Running, epochs: Running | None) -> None:
        super().__init__(Site(*steps.place), hooks.notify)
        self.step_place, self.epoch_place = steps.place, epochs.place if epochs else None
        self.epoch_site = Site(*epochs.place) if epochs else None
        self.outermost = self.epoch_place or self.step_place
        self.began = (epochs or steps).began
        self.steps = None if steps.may_break else steps.length
        self.epochs = epochs.length if epochs else 1
        self.may_stop_early = bool(epochs and epochs.may_break)
        self.has_equal_epochs = steps.reads_dataset
        self.first_items = steps.first_items
        self.optimizer = hooks.busiest_optimizer()
        self.keeps_iterator = not steps.reads_dataset
        self.validates = False  # whether a dataset is read between epochs
        self.passes = 1  # over the outermost loop
        # Set by a request that looks at the data:
        self.on_item: Callable[[Any], Any] = lambda item: item  # gives the item that the step gets
        self.on_skipped: Callable[[Any], bool] | None = None  # False ends the reading of the rest
        self.skips: dict[Place, int] = {}  # the items that a loop leaves out before its next turn
        self._hooks = hooks

    def loss(self) -> float | None:
        return self._hooks.last_loss()


class LoopHooks:
    """Follows the instrumented loops, finds the one that trains, and counts its examples."""

    def __init__(self, notify: Notify, fetches: Fetches, found: Callable[[Loop], None]) -> None:
        self.notify, self._fetches, self._found = notify, fetches, found
        self.paused = False  # inside `fit`
        self.follows_loss = False  # in graphs too, which adds an operation to them
        self.running: list[Running] = []
        # A request may follow the loops that do not train. False ends one.
        self.on_other_turn: Callable[[Running], bool] = lambda running: True
        self.on_other_end: Callable[[Running], None] = lambda running: None
        self.has_trained = False
        self._quick_runs = collections.Counter[Place]()
        self._loop: HandLoop | None = None
        self._optimizers: list[weakref.ref[Any]] = []
        self._counts: dict[int, int] = {}  # the steps of each, which outlast it
        self._gradients = 0
        self._loss: Any = None
        self._loss_in_graph: Any = None
        self._item_size = 0  # the examples in the item of the step that is running
        self._batch_size = 0  # of the latest gradient, for a loop whose items are no batches
        # The tf.functions that take gradients, each with the batch size of its first trace.
        self._traced_sizes: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def install(self) -> None:
        gradient = tf.GradientTape.gradient
        traced = type(tf.function(lambda: None))
        call = traced.__call__

        def created(create: Any, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
            create(optimizer, *args, **kwargs)
            self._optimizers.append(weakref.ref(optimizer))

        @functools.wraps(gradient)
        def differentiated(tape: Any, target: Any, *args: Any, **kwargs: Any) -> Any:
            if not self.paused:
                self._note_loss(target)
                if not self._item_size:
                    self._batch_size = _batch_size_in(sys._getframe(1))
            return gradient(tape, target, *args, **kwargs)

        @functools.wraps(call)
        def called(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            gradients, result = self._gradients, call(function, *args, **kwargs)
            if self._gradients > gradients:
                self._traced_sizes.setdefault(function, self._batch_size)
            if not (self.paused or self._item_size) and function in self._traced_sizes:
                sizes = [*_leading_sizes(tf.nest.flatten(args)), self._traced_sizes[function]]
                self._batch_size = min(filter(None, sizes), default=0)
            return result

        traced.__call__ = called  # type: ignore[method-assign]
        for kind in adapter.optimizers:
            hooks.around(kind, "__init__", created)
        tf.GradientTape.gradient = tf.autograph.experimental.do_not_convert(differentiated)

    def __reduce__(self) -> tuple:
        """Pickle as idle hooks, so that loops sent to another process are left alone."""
        idle = {
            "passes": lambda place: (None,),
            "items": lambda place, iterable, *_: iterable,
            "elements": lambda place, iterable, *_: iterable,
            "turns": lambda place: iter(int, 1),
            "holds": lambda place, condition: condition,
        }
        return types.SimpleNamespace, (), idle

    @property
    def in_loop(self) -> bool:
        return self._loop is not None

    @property
    def may_be_training(self) -> bool:
        """Whether a loop is running that could turn out to be one that trains."""
        could_train = self._optimizers or self._gradients or could_possibly_record()
        in_statement = any(each.is_statement for each in self.running)
        return bool(in_statement and could_train and not self.paused)

    def last_loss(self) -> float | None:
        if self._loss is not None:
            return float(tf.reduce_mean(self._loss))
        if self._loss_in_graph is not None:
            return float(tf.raw_ops.ReadVariableOp(resource=self._loss_in_graph, dtype=tf.float32))
        return None

    def busiest_optimizer(self) -> Any:
        return max(self._live_optimizers(), key=_steps_taken, default=None)

    def trained_variables(self) -> list[Any]:
        return [x for each in self._live_optimizers() for x in adapter.trained_by(each)]

    def forget_updates(self) -> None:
        """Leave the updates so far out of the running loops: they were another loop's."""
        for running in self.running:
            running.updates = self.updates()

    def passes(self, place: Place) -> Iterable[None]:
        if self._only_prepares(place) or self.paused or self._loop or not is_training_thread():
            return ONCE
        return self._passes(place)

    def items(self, place: Place, iterable: Any, sized: tuple, may_break: bool) -> Any:
        loop = self._loop
        if loop is None and self._only_prepares(place):
            return iterable
        others = loop is not None and place not in (loop.step_place, loop.epoch_place)
        if loop and others and self.running and loop.step_place != self.running[-1].place:
            loop.validates = loop.validates or isinstance(iterable, tf.data.Dataset)
        if others or self.paused or not is_training_thread():
            return iterable
        running = Running(place, _shortest(sized or (iterable,)), may_break, self.updates())
        return self._items(running, iterable)

    def elements(self, place: Place, iterable: Any, sized: tuple) -> Any:
        """Follow a comprehension. Those within a training loop are part of its work."""
        is_quick = self._quick_runs.get(place, 0) >= QUICK_RUNS
        if is_quick or self._loop or self.paused or not is_training_thread():
            return iterable
        running = Running(place, _shortest(sized or (iterable,)), False, 0, is_statement=False)
        return self._items(running, iterable)

    def turns(self, place: Place) -> Any:
        return self.items(place, itertools.repeat(None), (), True)

    def holds(self, place: Place, condition: Any) -> Any:
        """Return a `while` loop's condition, overridden so that an ended loop can run again."""
        loop = self._loop
        if loop is None or place != loop.outermost or loop.passes == 1:
            return condition
        if place == loop.step_place and loop.steps:
            return self.running[-1].turns < loop.steps
        return True

    def _passes(self, place: Place) -> Iterator[None]:
        try:
            yield
            while (loop := self._loop) and loop.outermost == place and loop.endless:
                loop.passes += 1
                if loop.epoch_place is None:
                    self.notify(LoopEvent.EPOCH)
                yield
        finally:  # also after a `return` from inside it
            if ours := self._loop and self._loop.outermost == place:
                self._loop, self._item_size = None, 0
                self.forget_updates()
        if ours:
            self.notify(LoopEvent.LEFT)

    def _items(self, running: Running, iterable: Any) -> Iterator[Any]:
        fetched, items = self._fetches.count, iter(iterable)
        self.running.append(running)
        try:
            for item in items:
                if running.turns == 0:
                    running.reads_dataset = self._fetches.count > fetched
                if not self._before_turn(running, item):
                    return
                yield self._item_for_turn(running, item, items)
                running.turns += 1
                if not self._after_turn(running):
                    self._skip(items)
                    return
                if running.turns == QUICK_TURNS and self._is_quick(running):
                    yield from items
                    return
        finally:
            self.running.remove(running)
            self.on_other_end(running)
            if self._is_quick(running):
                self._quick_runs[running.place] += 1
            if self._loop and self._loop.endless and isinstance(iterable, tf.data.Dataset):
                self._loop.spent_iterators.append(items)

    def _is_quick(self, running: Running) -> bool:
        seconds = clock.now() - running.began
        is_quick = seconds < QUICK_SECONDS * running.turns
        if not running.is_statement:
            return is_quick
        return is_quick and self._may_skip and self.updates() == running.updates

    def _only_prepares(self, place: Place) -> bool:
        return self._quick_runs.get(place, 0) >= QUICK_RUNS and self._may_skip

    @property
    def _may_skip(self) -> bool:
        """False while a first loop is awaited, which may run quickly for long before it trains."""
        return self.has_trained or not (self._optimizers or self._gradients)

    def _before_turn(self, running: Running, item: Any) -> bool:
        loop = self._loop
        if loop is None:
            if running.turns < FIRST_TURNS:
                running.first_items.append(item)
        elif running.place == loop.epoch_place:
            if loop.leaving:
                return False
            self.notify(LoopEvent.EPOCH)
        elif running.place == loop.step_place:
            self._item_size = _examples_in(item)
        return True

    def _item_for_turn(self, running: Running, item: Any, items: Iterator[Any]) -> Any:
        if (loop := self._loop) is None:
            return item
        for _ in range(loop.skips.pop(running.place, 0)):
            item, running.turns = next(items, item), running.turns + 1
        return loop.on_item(item) if running.place == loop.step_place else item

    def _after_turn(self, running: Running) -> bool:
        if self._loop:
            return running.place != self._loop.step_place or self._after_step(self._loop)
        due = running.turns <= FIRST_TURNS or running.turns.bit_count() == 1
        if self.paused:  # for a fit in another thread
            return True
        if not (due and running.is_statement) or self.updates() == running.updates:
            return self.on_other_turn(running)
        around = [x for x in self.running[: self.running.index(running) + 1] if x.is_statement]
        steps = next((each for each in reversed(around) if each.reads_dataset), running)
        depth = around.index(steps)
        self._loop = HandLoop(self, steps, around[depth - 1] if depth else None)
        self._found(self._loop)
        self.notify(LoopEvent.EPOCH)
        self._item_size = _examples_in(steps.first_items)
        return all(self._after_step(self._loop) for _ in range(steps.turns))

    def _after_step(self, loop: HandLoop) -> bool:
        loop.examples += self._item_size or self._batch_size
        return self.notify(LoopEvent.STEP)

    def _skip(self, items: Iterator[Any]) -> None:
        """Read the rest of a cut epoch without training, for a request that looks at the data."""
        if self._loop and self._loop.on_skipped:
            all(map(self._loop.on_skipped, items))

    def _note_loss(self, target: Any) -> None:
        self._gradients += 1
        if not isinstance(target, tf.Tensor):
            return
        if tf.executing_eagerly():
            self._loss = target
        elif self.follows_loss:
            if self._loss_in_graph is None:  # not a tf.Variable, which a later trace may not make
                with tf.init_scope():
                    self._loss_in_graph = tf.raw_ops.VarHandleOp(
                        dtype=tf.float32, shape=(), shared_name="workbench_loss"
                    )
            mean = tf.reduce_mean(tf.cast(target, tf.float32))
            tf.raw_ops.AssignVariableOp(resource=self._loss_in_graph, value=mean)
            self._loss = None

    def _live_optimizers(self) -> list[Any]:
        return [each for reference in self._optimizers if (each := reference()) is not None]

    def updates(self) -> int:
        """Return the optimizers' steps so far, or the gradients taken if there is no optimizer."""
        for number, reference in enumerate(self._optimizers):
            if (optimizer := reference()) is not None:
                self._counts[number] = _steps_taken(optimizer)
        return sum(self._counts.values()) if self._live_optimizers() else self._gradients


def _shortest(iterables: tuple) -> int | None:
    return min((each for each in map(length_of, iterables) if each is not None), default=None)


def _examples_in(item: Any) -> int:
    """Return the number of examples in a loop's item, or 0 if it is no batch."""
    with contextlib.suppress(TypeError):  # a dictionary whose keys cannot be sorted
        return count_examples(item)
    return 0


def _batch_size_in(frame: types.FrameType | None) -> int:
    """Return the length of the shortest matrix in the nearest frame that has any, or else 0."""
    while frame:
        if sizes := _leading_sizes(list(frame.f_locals.values())):
            return min(size or 0 for size in sizes)
        frame = frame.f_back
    return 0


def _leading_sizes(values: Iterable[Any]) -> list[int | None]:
    """Return the length of each array with several axes: a vector may be of anything."""
    shapes = (each.shape for each in values if is_array(each))
    return [shape[0] for shape in shapes if shape and len(shape) > 1]


def _steps_taken(optimizer: Any) -> int:
    if (count := adapter.updates(optimizer)) is None:
        return 0
    # One replica's copy, since the whole cannot be read in the scope of another strategy.
    return int(getattr(count, "values", [count])[0].numpy())
