"""Runs the user's call of `fit` on the leader's batches, and reads its own data beside that."""

import functools
import sys
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import tensorflow as tf

from workbench.outline.recording import LoopRecord
from workbench.runtime import failures
from workbench.runtime.adapter import adapter, keras
from workbench.runtime.capture.calls import Calls
from workbench.runtime.capture.models import describe_callbacks
from workbench.runtime.lockstep import batches
from workbench.runtime.lockstep.callbacks import settings_of
from workbench.runtime.lockstep.feed import Feed
from workbench.runtime.lockstep.figures import figure, figures_of_logs
from workbench.runtime.lockstep.loops import Lockstep, LoopRecorder
from workbench.runtime.lockstep.matching import are_among, matched
from workbench.runtime.lockstep.reading import Reader, pipeline_of
from workbench.runtime.lockstep.schedule import Schedule
from workbench.runtime.loop.fit_loop import FitLoop

REPLAYED = 3  # batches of each kind, which serve every epoch
MOST_SEARCHED = 1000  # batches
TRAIN, VALIDATION = "train", "validation"


class FitRecorder(LoopRecorder):
    """Stands in for Keras's step functions, so that `fit` itself runs as it always does.

    Each call takes as many batches as the real function would. Only the first few of an epoch lead
    to a real step, and that gets one of the leader's batches.
    """

    def __init__(
        self, loop: FitLoop, run: Lockstep, record: LoopRecord, schedule: Schedule
    ) -> None:
        super().__init__(loop, run, record, schedule)
        self.loop, self.model, self.first_epoch = loop, loop.model, loop.first_epoch
        self._data = {TRAIN: loop.arguments.get("x")}
        self._data[VALIDATION] = loop.arguments.get("validation_data")
        self._callbacks = describe_callbacks(loop.callbacks, Calls())  # before they are wrapped
        record.has_own_code = any(each.is_own for each in self._callbacks)
        record.callbacks = record.callbacks or settings_of(loop.callbacks)
        self._real: dict[str, Callable[[Any], Any]] = {}
        self._replayed: dict[str, list[Any]] = {}
        self._logs: dict[str, Any] = {}
        self._feeds: dict[str, Feed] = {}
        # How many batches each iterator has given, since one may serve many epochs.
        self._fetched: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._steps = self._all_steps = 0  # real ones, in this epoch and in all
        self._validating = False
        self._short_calls_raise = False  # as in Keras 3.5
        self._last_logs: dict[str, Any] = {}  # for an epoch without steps
        first, last = keras.callbacks.Callback(), keras.callbacks.Callback()
        first.on_train_begin, first.on_epoch_begin = self._on_train_begin, self._on_epoch_begin
        first.on_test_begin, first.on_test_end = self._on_test_begin, self._on_test_end
        first.on_epoch_end, last.on_epoch_end = self._before_callbacks, self._after_callbacks
        loop.steering, loop.epoch_number = (first, last), self._epoch_number

    def _epoch_number(self, _: int) -> int:
        return self.first_epoch + self.plan.number

    def _on_train_begin(self, logs: Any = None) -> None:
        loop = self.loop
        loop.steps = loop.steering[0].params.get("steps")
        self._stand_in(TRAIN, "train_function")
        validates = self.model._should_eval
        loop.replace(self.model, "_should_eval", lambda n, x: validates(self._epoch_number(n), x))

    def _stand_in(self, name: str, attribute: str) -> None:
        if name not in self._real:
            self._real[name] = getattr(self.model, attribute)
            self.loop.replace(self.model, attribute, functools.partial(self._call_of, name))

    def _on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        has_state = isinstance(self._data[TRAIN], adapter.sequence)
        is_lazy = isinstance(self._data[TRAIN], tf.data.Dataset) or not hasattr(
            tf.nest.flatten(self._data[TRAIN])[0], "shape"
        )
        began = self.plan.number >= 0
        skipped = self.begin_epoch(has_state or (is_lazy and self.record.has_own_code))
        if began and self.run.tape.leads:
            left_out = (skipped + 1) * (self.loop.steps or 0) - self._steps
        else:
            left_out = 0
        self.count_skipped_steps(self.run.tape.share("steps left out", left_out) or 0)
        self._feeds, self._steps = {}, 0

    def _on_test_begin(self, logs: Any = None) -> None:
        self._stand_in(VALIDATION, "test_function")
        self._validating = True

    def _on_test_end(self, logs: Any = None) -> None:
        self._validating = False

    def _before_callbacks(self, epoch: int, logs: Any = None) -> None:
        self.model.stop_training = False
        for name, feed in self._feeds.items():
            self.keep(feed.reader, name)
            self._count_callbacks(name, feed)
            self._fetched[feed.iterator] = self._fetched.get(feed.iterator, 0) + feed.fetched
        if self.plan.steps:
            self.record.figures[self.moment("the logs")] = figures_of_logs(logs)
        # Or a tie between two epochs could be broken by rounding, and the callbacks would part.
        theirs = self.run.tape.share("logs", dict(logs) if self.plan.steps else self._last_logs)
        self._last_logs = theirs or {}
        if theirs and not (self.run.tape.leads and self.plan.steps):
            logs.update({k: v for k, v in theirs.items() if k in logs or not self.plan.steps})

    def _after_callbacks(self, epoch: int, logs: Any = None) -> None:
        stops = figure("count", "stop_training", bool(self.model.stop_training))
        keys = {f"logged {key}": figure("count", f"the log {key!r}", 1) for key in logs}
        self.record.figures[self.moment("the callbacks")] = {"stops": stops, **keys}
        self.note_files()
        self.model.stop_training = self.loop.leaving = self.plan.is_last

    def _count_callbacks(self, name: str, feed: Feed) -> None:
        if any(x.each_batch if name == TRAIN else x.each_test_batch for x in self._callbacks):
            self.record.batch_callbacks.setdefault(name, (feed.calls, feed.taken))

    def _call_of(self, name: str, iterator: Any) -> Any:
        if name == VALIDATION and not self._validating:  # a callback's own call of evaluate
            return self._real[name](iterator)
        if not self.plan.steps:
            return self._end_pass(name)
        if not (feed := self._feeds.get(name)):
            with self.run.stepping():
                feed = self._begin_pass(name, iterator)
        wants_step = self.wants_step(self._steps) if name == TRAIN else not feed.calls
        if not (wants_step or (feed.reader and feed.reader.wants_more())):
            return self._end_pass(name)
        asked = adapter.steps_per_execution(self.model)
        if not (count := feed.take(asked)):
            raise _end_of_sequence()
        feed.calls += 1
        if wants_step:
            with self.run.stepping():
                self._train(count) if name == TRAIN else self._validate()
            if feed.reader:
                feed.reader.leave_out_pause()
        if count < asked and self._short_calls_raise:
            raise _end_of_sequence()
        return self._logs[name]

    def _end_pass(self, name: str) -> Any:
        """End a pass early, in a way that leaves Keras the true length of an epoch."""
        adapter.forget_batches_ahead(self._data[name])
        counted = bool(self.loop.arguments.get("validation_steps"))
        keep_place = self.loop.keeps_iterator if name == TRAIN else counted
        adapter.end_pass(self.model, name == VALIDATION, keep_place)
        return self._logs.get(name, {})

    def _begin_pass(self, name: str, iterator: Any) -> Feed:
        length = self.loop.steps if name == TRAIN else adapter.validation_batches(self.model)
        reader = None
        if self.plan.reads or name not in self._replayed:
            if length and all(each.whole for each in getattr(self.record, name)):
                self._finish_cut_epochs(iterator, length)
            pipeline = pipeline_of(self._data[name])
            is_arrays = name == TRAIN and not (pipeline.is_tf_data or pipeline.may_vary)
            if is_arrays and self.loop.arguments.get("shuffle", True) is True:
                pipeline = replace(pipeline, asks_shuffle=True)
            reader = Reader(self.moment("data"), pipeline, length)
            self.limit(reader, name)
        self._feeds[name] = feed = Feed(iterator, length, reader)
        if name not in self._replayed and feed.peek(1):
            self._replayed[name] = self._leaders_batches(name, feed)
            if reader:
                reader.leave_out_pause()
        return feed

    def _finish_cut_epochs(self, iterator: Any, length: int) -> None:
        """Move an iterator that is kept between epochs on, to where one of them would begin."""
        rest = -self._fetched.pop(iterator, 0) % length
        Feed(iterator, length, None).take(rest)

    def _leaders_batches(self, name: str, feed: Feed) -> list[Any]:
        """Return a dataset for each batch to replay. They are this run's own if none will fit."""
        own, strategy = feed.peek(REPLAYED), self.model.distribute_strategy
        theirs = self.run.tape.share(f"{name} batches", [batches.parts_of(each) for each in own])
        form = self.run.tape.share(f"{name} form", feed.reader.forms[0] if feed.reader else "")
        if theirs and not self.run.tape.leads:
            try:
                return self._in_own_form(name, feed, theirs, form)
            except Exception as error:  # whatever the user's model raises on another form
                self.record.not_replayed = failures.message_of(error).strip().partition("\n")[0]
        return [batches.dataset_of(each, feed.spec, strategy) for each in own]

    def _in_own_form(
        self, name: str, feed: Feed, theirs: list[batches.Parts], form: str | None
    ) -> list[Any]:
        (own,), spec, loose = feed.peek(1), feed.spec, _any_size(feed.spec)
        if batches.in_place_of(own, theirs[0], loose) is None:
            theirs = matched(self.model, theirs, feed.peek(sys.maxsize))
        elif feed.reader and form != feed.reader.forms[0]:
            self._check_inputs(feed, feed.reader, theirs)
        size = batches.size_of(batches.parts_of(own))
        if name == VALIDATION and size != batches.size_of(theirs[0]):
            theirs, spec = batches.rebatched(theirs, size), loose  # the figures must not follow it
        replayed = [batches.in_place_of(own, each, spec) for each in theirs]
        if any(each is None for each in replayed):
            raise ValueError("its batches have another, fixed size")
        datasets = [batches.dataset_of(x, spec, self.model.distribute_strategy) for x in replayed]
        if spec is loose:  # the model may take only whole batches
            self._step(name, datasets[-1])
            self.model.reset_metrics()
        return datasets

    def _check_inputs(self, feed: Feed, reader: Reader, theirs: list[batches.Parts]) -> None:
        """Check inputs of a looser form, whose steps would agree on the leader's batches anyway."""
        own = feed.peek(MOST_SEARCHED)
        shapes = {repr(batches.example_shapes(x)) for x in (*theirs, *map(batches.parts_of, own))}
        if len(shapes) > 1 and not are_among(self.model, theirs, own):
            if reader.pipeline.draws or len(own) == MOST_SEARCHED:
                raise ValueError(
                    "its inputs have a different form, and could not be matched to the original's"
                )
            self.record.has_other_inputs = True

    def _train(self, count: int) -> None:
        if not self._steps:
            self.align("the epoch's start")
        for _ in range(count):
            if not self.wants_step(self._steps):
                return
            replayed = self._replayed[TRAIN]
            self._step(TRAIN, replayed[self._all_steps % len(replayed)])
            self._steps, self._all_steps = self._steps + 1, self._all_steps + 1
            self.align(f"step {self._steps}", figures_of_logs(self._logs[TRAIN]))

    def _validate(self) -> None:
        for dataset in self._replayed[VALIDATION]:
            self._step(VALIDATION, dataset)

    def _step(self, name: str, dataset: Any) -> None:
        try:
            with adapter.lone_step(self.model):
                self._logs[name] = self._real[name](iter(dataset))
        except tf.errors.OutOfRangeError:
            self._logs[name], self._short_calls_raise = adapter.metric_results(self.model), True


def _end_of_sequence() -> Exception:
    return tf.errors.OutOfRangeError(None, None, "End of sequence")


def _any_size(spec: Any) -> Any:
    def loosened(each: Any) -> Any:
        is_batch = isinstance(each, tf.TensorSpec) and each.shape.rank
        return tf.TensorSpec([None, *each.shape[1:]], each.dtype) if is_batch else each

    return tf.nest.map_structure(loosened, spec)
