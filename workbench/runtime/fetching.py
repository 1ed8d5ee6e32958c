"""Counts the examples that one step of `fit` fetches, and times its wait for them.

From Keras 3.16 the fetch is a Python call. Before that it is traced into the step's graph, so
operations around it there add to totals that are read after each step.
"""

import contextlib
import functools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

FETCHES = ("__next__", "get_next", "get_next_as_optional")


@dataclass
class Fetched:
    """What one step took from its iterator."""

    seen: bool = False
    in_graph: bool = False
    examples: int = 0
    seconds: float | None = None  # None where it cannot be timed
    shape: tuple[Any, ...] = ()  # of each tensor, where Python fetched them


class _FetchTimer:
    """One for the process, since both the hooks and the traced graphs outlive a `fit`."""

    def __init__(self) -> None:
        self._hooked: set[type] = set()
        self._thread: int | None = None  # that is in a step, and has yet to fetch
        self._fetched = Fetched()
        self._around: Callable[[], Any] = contextlib.nullcontext
        self._totals: Any = None  # a variable: fetches, examples, timed fetches and seconds
        self._last_totals = [0.0] * 4

    def step(
        self,
        train_function: Callable[[Any], Any],
        iterator: Any,
        around: Callable[[], Any] = contextlib.nullcontext,
    ) -> tuple[Any, Fetched]:
        """For a function that takes one batch. `around` encloses a fetch that Python makes."""
        self._hook(type(iterator))
        self._fetched = fetched = Fetched()
        self._thread, self._around = threading.get_ident(), around
        try:
            logs = train_function(iterator)
        finally:
            self._thread = None
        return logs, fetched if fetched.seen or self._totals is None else self._from_graph()

    def _hook(self, kind: type) -> None:
        if kind not in self._hooked:
            self._hooked.add(kind)
            for name in filter(functools.partial(hasattr, kind), FETCHES):
                setattr(kind, name, self._watched(getattr(kind, name)))

    def _watched(self, fetch: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(fetch)
        def watched(*args: Any, **kwargs: Any) -> Any:
            if (thread := self._thread) != threading.get_ident():
                return fetch(*args, **kwargs)
            self._thread = None  # one fetch may call another, and a step may have its own
            if tf.executing_eagerly():
                return self._in_python(functools.partial(fetch, *args, **kwargs))
            try:
                return self._in_graph(functools.partial(fetch, *args, **kwargs))
            finally:
                self._thread = thread  # a step that makes variables is traced twice

        return tf.autograph.experimental.do_not_convert(watched)

    def _in_python(self, fetch: Callable[[], Any]) -> Any:
        fetched, began = self._fetched, time.monotonic()
        with self._around():
            batch = fetch()
        fetched.seen, fetched.seconds = True, time.monotonic() - began
        if hasattr(batch, "has_value"):
            return _CountedOptional(batch, fetched)
        fetched.examples, fetched.shape = count_examples(batch), _shape_of(batch)
        return batch

    def _in_graph(self, fetch: Callable[[], Any]) -> Any:
        with tf.device("CPU:0"):
            began = _clock()
        with tf.control_dependencies([] if began is None else [began]):
            batch = fetch()
        if hasattr(batch, "has_value"):
            return batch  # as for several steps in one call, which is not watched
        sizes = [_size_in_graph(part) for part in _first_parts(batch)]
        with tf.device("CPU:0"), tf.control_dependencies(sizes):
            timed, seconds = (0, 0) if began is None else (1, _clock() - began)
            added = [tf.cast(each, tf.float64) for each in (1, sum(sizes), timed, seconds)]
            tf.raw_ops.AssignAddVariableOp(resource=self._variable(), value=tf.stack(added))
        return batch

    def _variable(self) -> Any:
        """A bare one, which no distribution strategy takes over."""
        if self._totals is None:
            with tf.init_scope(), tf.device("CPU:0"):
                self._totals = tf.raw_ops.VarHandleOp(
                    dtype=tf.float64, shape=[4], shared_name="workbench_fetches"
                )
                tf.raw_ops.AssignVariableOp(resource=self._totals, value=tf.zeros(4, tf.float64))
        return self._totals

    def _from_graph(self) -> Fetched:
        totals = tf.raw_ops.ReadVariableOp(resource=self._totals, dtype=tf.float64).numpy().tolist()
        count, examples, timed, seconds = (
            now - before for now, before in zip(totals, self._last_totals, strict=True)
        )
        self._last_totals = totals
        return Fetched(count > 0, True, round(examples), max(0.0, seconds) if timed else None)


watched_step = _FetchTimer().step


class _CountedOptional:
    """Stands in for the optional that Keras fetches, to count its examples on the way."""

    def __init__(self, optional: Any, fetched: Fetched) -> None:
        self.has_value, self._optional, self._fetched = optional.has_value, optional, fetched

    def get_value(self) -> Any:
        batch = self._optional.get_value()
        self._fetched.examples, self._fetched.shape = count_examples(batch), _shape_of(batch)
        return batch


def count_examples(batch: Any) -> int:
    return sum(int(part.shape[0]) if len(part.shape) else 0 for part in _first_parts(batch))


def _shape_of(batch: Any) -> tuple[Any, ...]:
    return tuple(tuple(x.shape) for x in tf.nest.flatten(batch) if isinstance(x, tf.Tensor))


def _first_parts(batch: Any) -> list[Any]:
    """The first tensor of a batch, or each replica's part of it."""
    for part in tf.nest.flatten(batch):
        if isinstance(part, tf.distribute.DistributedValues):
            return list(part.values)
        if tf.is_tensor(part) or isinstance(part, np.ndarray):
            return [part]
    return []


def _size_in_graph(part: Any) -> Any:
    """Depends on the fetch even where the shape is known, so that the clock is read after that."""
    with tf.control_dependencies(tf.nest.flatten(part, expand_composites=True)[:1]):
        if isinstance(part, tf.RaggedTensor):
            return tf.identity(tf.cast(part.nrows(), tf.int32))
        return tf.concat([tf.shape(part), [0]], 0)[0]  # a scalar has no first dimension


def _clock() -> Any:
    """None under op determinism, where TensorFlow refuses to tell the time."""
    try:
        with tf.init_scope():
            tf.timestamp()
    except tf.errors.FailedPreconditionError:
        return None
    return tf.timestamp()
