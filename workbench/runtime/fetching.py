"""Counts the examples that one step of `fit` fetches, and times its wait for them.

From Keras 3.16 the fetch is a Python call. Before that it is traced into the step's graph, so
operations around it there add to totals that are read after each step.
"""

import contextlib
import copy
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

    def add(self, batch: Any) -> Any:
        """Count a batch, and return it."""
        self.examples += count_examples(batch)
        self.shape = tuple(
            tuple(x.shape) for x in tf.nest.flatten(batch) if isinstance(x, tf.Tensor)
        )
        return batch


class _FetchTimer:
    """Hooks the fetches of iterators. There is one, since hooks and graphs outlive a `fit`."""

    def __init__(self) -> None:
        self._hooked: set[type] = set()
        self._thread: int | None = None  # that is in a step, and not in a fetch
        self._iterator: Any = None
        self._timed = True
        self._fetched = Fetched()
        self._around: Callable[[], Any] = contextlib.nullcontext
        self._totals: Any = None  # a variable: fetches, examples, timed fetches and seconds
        self._last_totals = [0.0] * 4

    def step(
        self,
        train_function: Callable[[Any], Any],
        iterator: Any,
        around: Callable[[], Any] = contextlib.nullcontext,
        timed: bool = True,
        fetched: Fetched | None = None,
    ) -> tuple[Any, Fetched]:
        """Call the function, and return its logs and what it fetched.

        `around` encloses a fetch that Python makes. Without `timed`, examples are only counted.
        A given `fetched` is added to, even by a call that runs out of data after some steps.
        """
        self._hook(type(iterator))
        self._fetched = fetched = fetched or Fetched()
        self._thread, self._iterator = threading.get_ident(), iterator
        self._around, self._timed = around, timed
        try:
            logs = train_function(iterator)
        finally:
            self._thread = self._iterator = None
            if self._totals is not None and (fetched.in_graph or not fetched.seen):
                self._add_from_graph(fetched)
        return logs, fetched

    def _hook(self, kind: type) -> None:
        if kind not in self._hooked:
            self._hooked.add(kind)
            for name in filter(functools.partial(hasattr, kind), FETCHES):
                setattr(kind, name, self._watched(getattr(kind, name)))

    def _watched(self, fetch: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(fetch)
        def watched(iterator: Any, *args: Any, **kwargs: Any) -> Any:
            if (thread := self._thread) != threading.get_ident() or not self._is_watched(iterator):
                return fetch(iterator, *args, **kwargs)
            self._thread = None  # one fetch may call another
            try:
                watch = self._in_python if tf.executing_eagerly() else self._in_graph
                return watch(functools.partial(fetch, iterator, *args, **kwargs))
            finally:
                self._thread = thread

        return tf.autograph.experimental.do_not_convert(watched)

    def _is_watched(self, iterator: Any) -> bool:
        """Whether it is the one that `fit` passed, or its traced form, and not the step's own."""
        captured = hasattr(getattr(iterator, "_iterator_resource", None), "numpy")
        return iterator is self._iterator or not (tf.executing_eagerly() or captured)

    def _in_python(self, fetch: Callable[[], Any]) -> Any:
        fetched, began = self._fetched, time.monotonic()
        with self._around():
            batch = fetch()
        fetched.seen, fetched.seconds = True, time.monotonic() - began if self._timed else None
        if not hasattr(batch, "has_value"):
            return fetched.add(batch)
        # Keras unwraps it anyway. Asking for the value twice would slow the step.
        optional = copy.copy(batch)
        optional.get_value = lambda: fetched.add(batch.get_value())
        return optional

    def _in_graph(self, fetch: Callable[[], Any]) -> Any:
        with tf.device("CPU:0"):
            began = _clock() if self._timed else None
        with tf.control_dependencies([] if began is None else [began]):
            batch = fetch()
        if hasattr(batch, "has_value"):
            size = tf.cond(batch.has_value(), lambda: _size_in_graph(batch.get_value()), lambda: 0)
        else:
            size = _size_in_graph(batch)
        with tf.device("CPU:0"), tf.control_dependencies([size]):
            timed, seconds = (0, 0) if began is None else (1, _clock() - began)
            added = [tf.cast(each, tf.float64) for each in (1, size, timed, seconds)]
            tf.raw_ops.AssignAddVariableOp(resource=self._variable(), value=tf.stack(added))
        return batch

    def _variable(self) -> Any:
        """Return the variable for the totals: a bare one, which no strategy takes over."""
        if self._totals is None:
            with tf.init_scope(), tf.device("CPU:0"):
                self._totals = tf.raw_ops.VarHandleOp(
                    dtype=tf.float64, shape=[4], shared_name="workbench_fetches"
                )
                tf.raw_ops.AssignVariableOp(resource=self._totals, value=tf.zeros(4, tf.float64))
        return self._totals

    def _add_from_graph(self, fetched: Fetched) -> None:
        totals = tf.raw_ops.ReadVariableOp(resource=self._totals, dtype=tf.float64).numpy().tolist()
        count, examples, timed, seconds = (
            now - before for now, before in zip(totals, self._last_totals, strict=True)
        )
        self._last_totals = totals
        fetched.seen, fetched.in_graph = fetched.seen or count > 0, True
        fetched.examples += round(examples)
        fetched.seconds = max(0.0, seconds) if timed else None


watched_step = _FetchTimer().step


def count_examples(batch: Any) -> int:
    """Return the number of examples in a batch, or 0 if it holds no array."""
    return sum(int(part.shape[0]) for part in _first_parts(batch))


def _first_parts(batch: Any) -> list[Any]:
    """Return the first array of a batch that is no scalar, or each replica's part of it."""
    for part in tf.nest.flatten(batch):
        parts = list(part.values) if isinstance(part, tf.distribute.DistributedValues) else [part]
        if is_array(parts[0]) and parts[0].shape != ():
            return parts
    return []


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | tf.Tensor | tf.RaggedTensor | tf.SparseTensor)


def _size_in_graph(batch: Any) -> Any:
    """Return the number of examples, as a tensor that waits for the fetch whatever is static."""
    size = tf.constant(0)
    for part in _first_parts(batch):
        with tf.control_dependencies(tf.nest.flatten(part, expand_composites=True)[:1]):
            if isinstance(part, tf.RaggedTensor):
                size += tf.cast(part.nrows(), tf.int32)
            else:
                size += tf.concat([tf.shape(part), [0]], 0)[0]  # its rank may turn out to be 0
    return size


def _clock() -> Any:
    """Return the time as a tensor, or None under op determinism, which forbids that."""
    try:
        with tf.init_scope():
            tf.timestamp()
    except tf.errors.FailedPreconditionError:
        return None
    return tf.timestamp()
