"""Gives a hand-written loop the leader's batches for a few steps, and reads the rest of its own."""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.iterator_ops import OwnedIterator

from workbench.outline.recording import LoopRecord, Pipeline
from workbench.runtime.capture import hooks
from workbench.runtime.lockstep import batches
from workbench.runtime.lockstep.figures import figure
from workbench.runtime.lockstep.loops import Lockstep, LoopRecorder
from workbench.runtime.lockstep.reading import Reader, pipeline_of
from workbench.runtime.lockstep.schedule import LAST_STEPS, Schedule
from workbench.runtime.loop.hand_loop import HandLoop, LoopHooks
from workbench.runtime.loop.loop import LoopEvent, Steering, is_training_thread
from workbench.runtime.loop.shortening import OUTSIDE

MOST_FETCHES = 4  # in one step; more are a pass over other data


class Iterators:
    """Knows each tf.data iterator's dataset, and lets a recorder replace what it gives."""

    def __init__(self) -> None:
        self.on_fetch: Callable[[Any, Any], Any] | None = None
        self.latest: Any = None  # the dataset of the latest fetch
        self._datasets: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def install(self) -> None:
        hooks.around(tf.data.Dataset, "__iter__", self._iterate)
        for name in ("__next__", "get_next"):
            hooks.around(OwnedIterator, name, self._fetch)

    @contextlib.contextmanager
    def unheard(self) -> Iterator[None]:
        listener, self.on_fetch = self.on_fetch, None
        try:
            yield
        finally:
            self.on_fetch = listener

    def _iterate(self, iterate: Callable[[Any], Any], dataset: Any) -> Any:
        self._datasets[iterator := iterate(dataset)] = dataset
        return iterator

    def _fetch(self, fetch: Callable[[Any], Any], iterator: Any) -> Any:
        element = fetch(iterator)
        if not is_training_thread():
            return element
        self.latest = self._datasets.get(iterator)
        return self.on_fetch(iterator, element) if self.on_fetch else element


class HandRecorder(LoopRecorder):
    """A loop is found once it has trained, so its very first step is not compared."""

    with_metrics = True

    def __init__(
        self,
        loop: HandLoop,
        run: Lockstep,
        record: LoopRecord,
        schedule: Schedule,
        loops: LoopHooks,
        iterators: Iterators,
    ) -> None:
        super().__init__(loop, run, record, schedule)
        self.loop, self._hooks, self._iterators = loop, loops, iterators
        record.has_own_code = True
        self._train: Reader | None = None
        self._validation: Reader | None = None
        self._steps = self._fetches = 0  # compared steps in this epoch, and fetches in this step
        self._in_turn = self._is_cut = self._has_batch = self._is_aligned = False
        self._inner: Any = None  # the iterator that the step itself fetches from

    def steer(self) -> Steering[LoopEvent]:
        """Run the loop, and return the event that shows it to have ended."""
        self.loop.on_item, self._iterators.on_fetch = self._on_item, self._on_fetch
        self.loop.on_skipped = self._on_skipped
        event = yield True
        while event not in OUTSIDE:
            if event is LoopEvent.EPOCH:
                self._next_epoch()
            event = yield event is not LoopEvent.STEP or self._after_step()
        self._iterators.on_fetch = None
        self._end_epoch()
        return event

    def _next_epoch(self) -> None:
        is_first = self.plan.number < 0
        if not is_first:
            self._end_epoch()
        skipped = self.begin_epoch(data_may_change=True)
        if not is_first:
            left_out = (skipped + 1) * (self.loop.steps or 0) - self._steps
            self.count_skipped_steps(self.run.tape.share("steps left out", left_out) or 0)
        if self.loop.epoch_place:
            self.loop.skips[self.loop.epoch_place] = skipped
        self.loop.leaving = self.plan.is_last and self.plan.number + 1 != self.loop.epochs
        self._steps, self._is_cut = 0, False
        for item in self.loop.first_items if is_first else ():
            self._read(item)

    def _end_epoch(self) -> None:
        self.keep(self._train, "train")
        self.keep(self._validation, "validation")
        self._train = self._validation = None
        self.note_files()

    def _on_item(self, item: Any) -> Any:
        if not self._steps:
            self.align("the epoch's start", compared=self._is_aligned)
        self._in_turn, self._is_aligned, self._fetches = True, True, 0
        self._has_batch = self._read(item)
        return self._leaders(item, "item") if self._has_batch else item

    def _on_fetch(self, iterator: Any, element: Any) -> Any:
        if self.run.in_step:  # the batch of a call of predict, whose result is compared
            return element
        running = self._hooks.running
        if self._in_turn and not self._has_batch and self._fetches < MOST_FETCHES:
            self._fetches += 1
            if self._fetches == 1:
                self._inner = iterator
            if iterator is self._inner:
                self._read(element)
            return self._leaders(element, f"fetch {self._fetches}")
        if self.plan.reads and not any(each.place == self.loop.step_place for each in running):
            self._validation = self._validation or self._reader(None)
            _add(self._validation, element)
        return element

    def _leaders(self, own: Any, name: str) -> Any:
        own_parts = batches.parts_of(batches.gathered(own))
        theirs = self.run.tape.share(f"{name} {self._steps}", own_parts)
        if self.run.tape.leads or not theirs:
            return own
        if (replaced := batches.in_place_of(own, theirs)) is not None:
            return replaced
        is_same = all(map(_equal, own_parts.values(), theirs.values()))
        if not is_same:
            self.record.not_replayed = "its batches have another form"
        return own

    def _after_step(self) -> bool:
        if not self._in_turn:  # one from before the loop was found
            return True
        self._in_turn, self._steps = False, self._steps + 1
        loss = self.loop.loss()
        logs = {} if loss is None else {"loss": figure("log", "loss", loss)}
        self.align(f"step {self._steps}", logs)
        if self._train:
            self._train.leave_out_pause()
        if self.wants_step(self._steps) or self._skips_to_last_steps():
            return True
        self._read_rest_of_inner()
        return False

    def _skips_to_last_steps(self) -> bool:
        """Go on to the last steps of a loop that only counts them, since they may differ."""
        running = next((x for x in self._hooks.running if x.place == self.loop.step_place), None)
        if self._has_batch or not (self.plan.is_last and running and running.length):
            return False
        if not self._is_cut:
            self._is_cut, skipped = True, max(0, running.length - running.turns - LAST_STEPS)
            self.loop.skips[self.loop.step_place] = skipped
            self._read_rest_of_inner(LAST_STEPS)
            self.count_skipped_steps(skipped)
        return True

    def _read_rest_of_inner(self, but: int = 0) -> None:
        if not (self._train and self._inner is not None and self.loop.steps):
            return
        with self._iterators.unheard(), contextlib.suppress(StopIteration):
            while len(self._train.sizes) < self.loop.steps - but and self._train.wants_more():
                _add(self._train, next(self._inner))

    def _on_skipped(self, item: Any) -> bool:
        return self._read(item) and bool(self._train and self._train.wants_more())

    def _read(self, item: Any) -> bool:
        """Add an item to this epoch's reading, and tell whether it holds a batch."""
        try:
            holds_batch = bool(batches.size_of(batches.parts_of(batches.gathered(item))))
        except TypeError:  # a dictionary whose keys cannot be sorted
            return False
        if holds_batch and self.plan.reads:
            if not self._train:
                self._train = self._reader(self.loop.steps)
                self.limit(self._train, "train")
            _add(self._train, item)
        return holds_batch

    def _reader(self, length: int | None) -> Reader:
        from_tf_data = self._inner is not None or not self.loop.keeps_iterator or length is None
        dataset = self._iterators.latest if from_tf_data else None
        pipeline = Pipeline() if dataset is None else pipeline_of(dataset)
        if self._inner is not None:  # its very first batch has gone unseen
            pipeline = replace(pipeline, may_vary=True)
        return Reader(self.moment("data"), pipeline, length)


def _add(reader: Reader, item: Any) -> None:
    """Add a batch whose first array is taken for its inputs. It may come with its number."""
    parts = batches.parts_of(batches.gathered(item))
    if arrays := [(place, part) for place, part in parts.items() if len(part.shape)]:
        reader.add(dict(arrays[:1]), dict(arrays[1:]))


def _equal(a: Any, b: Any) -> bool:
    return a.shape == b.shape and bool(tf.reduce_all(a == b))
