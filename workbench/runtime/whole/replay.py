"""Shortens a long loop of predictions, and leaves the script as many results as it expects."""

import copy
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import tensorflow as tf

from workbench.outline.whole_run import Activity, Count, Event, Lines
from workbench.runtime.whole.ledger import Ledger, Mark
from workbench.runtime.whole.repeats import DRIFT

TIMED_CALLS = 20


@dataclass
class _Calls:
    """The latest calls of one line, on one model and one shape of input."""

    spans: deque[tuple[Mark, Mark]] = field(default_factory=lambda: deque(maxlen=TIMED_CALLS))
    samples: Counter[Activity] = field(default_factory=Counter)  # of all those
    result: Any = None
    count: int = 0


class Replay:
    """While it is on, a call like the last ones gets their result, and is counted at their cost."""

    def __init__(self, ledger: Ledger, is_on: Callable[[], bool]) -> None:
        self._ledger, self._is_on = ledger, is_on
        self._key: dict[Lines, Any] = {}
        self._calls: dict[Lines, _Calls] = defaultdict(_Calls)

    def predict(self, lines: Lines, model: Any, inputs: Any, call: Callable[[], Any]) -> Any:
        ledger, shapes = (
            self._ledger,
            [getattr(x, "shape", None) for x in tf.nest.flatten(inputs)],
        )
        if not shapes or any(shape is None for shape in shapes):
            return call()
        if self._key.get(lines) != (key := (id(model), repr(shapes))):
            self._key[lines], self._calls[lines] = key, _Calls()
        calls = self._calls[lines]
        calls.count += 1
        if (is_on := self._is_on()) and calls.result is not None:
            seconds = fmean(end.clock - start.clock for start, end in calls.spans)
            ledger.project(calls.samples, seconds)
            ledger.add(Count(Event.TOO_LONG), DRIFT * seconds)
            ledger.add(Count(Event.TOO_SHORT), DRIFT * seconds)
            return copy.deepcopy(calls.result)
        start, result = ledger.mark(), call()
        calls.spans.append((start, ledger.mark()))
        if is_on and calls.count > TIMED_CALLS:  # the first, which traced, is out by now
            for start, end in calls.spans:
                calls.samples.update(each for _, each, _ in ledger.samples(start, end))
            calls.result = copy.deepcopy(result) if calls.samples else None
        return result
