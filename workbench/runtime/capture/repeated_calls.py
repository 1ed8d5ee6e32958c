"""Notes the calls that a script makes in its loops, of models and of its own tf.functions."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from workbench.outline.code import Call, Site
from workbench.outline.job import KERAS_BATCH_SIZE, RepeatedCall
from workbench.runtime.adapter import adapter, is_keras, keras
from workbench.runtime.capture import hooks
from workbench.runtime.capture.calls import Calls
from workbench.runtime.capture.contents import is_plain_array

REAL_CALLS = 3  # of predict on one batch. Later ones take the short cut, to reach the end sooner


@dataclass
class _Seen:
    call: Call
    rows: int | None
    count: int = 0
    in_loop: bool = False
    numbers: dict[str, set[Any]] = field(default_factory=dict)


class RepeatedCalls:
    """Hooks that stay for good. `in_loop` tells whether one of the script's loops is running."""

    def __init__(self, calls: Calls, in_loop: Callable[[], bool]) -> None:
        self._calls, self._in_loop = calls, in_loop
        self._seen: dict[Site, _Seen] = {}

    def install(self) -> None:
        hooks.around(keras.Model, "predict", self._predict)
        hooks.before(type(tf.function(lambda: None)), "__call__", self._on_function)

    def described(self) -> tuple[RepeatedCall, ...]:
        return tuple(
            RepeatedCall(
                each.call,
                each.rows,
                {name: type(next(iter(x))) for name, x in each.numbers.items() if len(x) > 1},
            )
            for each in list(self._seen.values())
            if each.count > 1 or each.in_loop
        )

    @property
    def has_numbers(self) -> bool:
        """Whether a tf.function has been given a Python number, which may yet change."""
        return any(each.numbers for each in self._seen.values())

    def count(self, name: str) -> int:
        return sum(each.count for each in self._seen.values() if each.call.name == name)

    def note_fit(self, fit: Callable[..., Any], model: Any, arguments: Mapping[str, Any]) -> None:
        data = [arguments.get(name) for name in ("x", "y", "sample_weight")]
        rows = _rows_of(data) if is_keras(type(model).fit) else None
        self._note(self._calls.call("fit", fit, (), arguments), rows)

    def _predict(self, predict: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not self._calls.is_own(sys._getframe(2).f_code.co_filename):  # above the wrapper
            return predict(model, *args, **kwargs)
        inputs = args[0] if args else kwargs.get("x")
        rows = _rows_of(inputs) if is_keras(type(model).predict) else None
        seen = self._note(self._calls.call("predict", predict, args, kwargs), rows)
        is_plain = seen.call.arguments.keys() <= {"x", "verbose"}
        is_plain = is_plain and adapter.steps_per_execution(model) == 1
        if is_plain and seen.count > REAL_CALLS and 0 < (seen.rows or 0) <= KERAS_BATCH_SIZE:
            return model.predict_on_batch(inputs)
        return predict(model, *args, **kwargs)

    def _on_function(self, function: Any, /, *args: Any, **kwargs: Any) -> None:
        if not any(type(each) in (int, float) for each in (*args, *kwargs.values())):
            return
        plain = inspect.unwrap(function.python_function)
        code = getattr(plain, "__code__", None)
        if not (code and self._calls.is_own(code.co_filename) and tf.executing_eagerly()):
            return
        names = tuple(x for x in code.co_varnames[: code.co_argcount] if x != "self")
        if stack := self._calls.stack(code.co_name):
            seen = self._note(Call(code.co_name, stack, {}, names), None)
            for name, value in {**dict(zip(names, args, strict=False)), **kwargs}.items():
                if type(value) in (int, float):
                    values = seen.numbers.setdefault(name, set())
                    values.update([value][: 2 - len(values)])

    def _note(self, call: Call, rows: int | None) -> _Seen:
        seen = _Seen(call, rows)
        if call.site:
            seen = self._seen.setdefault(call.site, seen)
        if not (rows and seen.rows and rows <= seen.rows):
            seen.rows = None
        seen.count, seen.in_loop = seen.count + 1, seen.in_loop or self._in_loop()
        return seen


def _rows_of(data: Any) -> int | None:
    """Return the number of examples, where the data is nothing but arrays of numbers."""
    parts = [each for each in tf.nest.flatten(data) if each is not None]
    plain = all(map(is_plain_array, parts))
    return int(parts[0].shape[0]) if parts and plain and len(parts[0].shape) else None
