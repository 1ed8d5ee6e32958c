"""Counts a script's calls of its models, and notes each trace of a tf.function with its cause."""

import contextlib
import functools
import inspect
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from workbench.outline.parts import COMPILING
from workbench.outline.whole_run import Count, Event, Lines, Traced
from workbench.runtime.adapter import adapter, keras
from workbench.runtime.capture import hooks
from workbench.runtime.guard.trial import lines_of
from workbench.runtime.loop.loop import is_training_thread
from workbench.runtime.whole.ledger import Ledger, Mark
from workbench.runtime.whole.replay import Replay

COUNTED = ("fit", "predict", "evaluate", "train_on_batch", "predict_on_batch", "test_on_batch")
# A first call also optimises its graph, or has XLA compile it. Beyond this many times the
# tracing, it is taken to be doing its work.
LONGEST_COMPILING = 10


class ModelCalls:
    """Hooks on Keras's models and on tf.function, which stay for good."""

    def __init__(self, ledger: Ledger, replay: Replay, on_trace: Callable[[], None]) -> None:
        self._ledger, self._on_trace = ledger, on_trace
        self.count, self._replay = 0, replay
        self.evaluated: dict[str, float] = {}  # by the last call of evaluate
        self.traced: dict[Lines, Traced] = {}
        self._arguments: dict[Lines, dict[str, set[Any]]] = defaultdict(lambda: defaultdict(set))
        self._last_function: dict[Lines, weakref.ref[Any]] = {}

    def install(self) -> None:
        for name in COUNTED:
            hooks.around(keras.Model, name, functools.partial(self._model_call, name))
        hooks.around(type(tf.function(lambda: None)), "__call__", self._function_call)

    def _model_call(self, name: str, method: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("_use_cached_eval_dataset"):  # the validation of a fit
            return method(model, *args, **kwargs)
        self.count += 1
        self._ledger.add(Count(Event.CALL, lines := lines_of(sys._getframe())))
        if name.startswith("predict"):
            call = functools.partial(method, model, *args, **kwargs)
            return self._replay.predict(lines, model, args[0] if args else kwargs.get("x"), call)
        result = method(model, *args, **kwargs)
        if name == "evaluate":
            self.evaluated = numbers_in(adapter.metric_results(model))
        return result

    def _function_call(self, call: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Do as little as can be ahead of the call, since every step comes through here."""
        self.count += 1
        traces, since = function.experimental_get_tracing_count(), len(self._ledger)
        result = call(function, *args, **kwargs)
        if function.experimental_get_tracing_count() > traces and is_training_thread():
            lines = lines_of(sys._getframe())
            self._ledger.add(Count(Event.TRACE, lines))
            self._count_as_compiling(self._ledger.mark()._replace(entries=since))
            self._note_arguments(lines, function, args, kwargs)
            self._on_trace()
        return result

    def _count_as_compiling(self, since: Mark) -> None:
        samples = list(self._ledger.samples(since))
        left = LONGEST_COMPILING * sum(s for _, each, s in samples if each.part == COMPILING)
        for at, activity, seconds in samples:
            if activity.part != COMPILING and (left := left - seconds) > 0:
                self._ledger.relabel(at, activity._replace(part=COMPILING, fixed=False))

    def _note_arguments(self, lines: Lines, function: Any, args: tuple, kwargs: dict) -> None:
        seen, plain = self._arguments[lines], function.python_function
        with contextlib.suppress(TypeError, ValueError):  # not every callable has a signature
            signature = inspect.signature(
                getattr(plain, "__wrapped__", plain), follow_wrapped=False
            )
            skipped = [None] if next(iter(signature.parameters), "") == "self" else []
            for name, value in signature.bind(*skipped, *args, **kwargs).arguments.items():
                if type(value) in (bool, int, float, str):
                    seen[name].add(value)
                elif hasattr(value, "shape"):
                    seen[name].add(tuple(value.shape))
        varying = {name: next(iter(values)) for name, values in seen.items() if len(values) > 2}
        last = self._last_function.get(lines)
        self._last_function[lines] = weakref.ref(function)
        self.traced[lines] = Traced(
            getattr(plain, "__name__", "the function"),
            tuple(name for name, value in varying.items() if not isinstance(value, tuple)),
            tuple(name for name, value in varying.items() if isinstance(value, tuple)),
            remade=last is not None and last() is not function,
        )


def numbers_in(logs: Any) -> dict[str, float]:
    """Return the logs that are single numbers."""
    numbers = {}
    for name, value in logs.items():
        with contextlib.suppress(TypeError, ValueError):
            numbers[str(name)] = float(value)
    return numbers
