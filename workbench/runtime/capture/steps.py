"""Watches hand-written training loops: what they iterate over, and where they take gradients."""

import ast
import inspect
import linecache
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

import numpy as np
import tensorflow as tf

from workbench.outline.code import Site
from workbench.outline.job import CustomLoop, StepFunction
from workbench.runtime.adapter import adapter, keras
from workbench.runtime.capture import hooks
from workbench.runtime.capture.calls import Calls, is_inside, site_of

Stack = tuple[Site, ...]


@dataclass
class Gradient:
    """The steps that were taken with one stack."""

    codes: list[CodeType]  # of the stack's frames
    on_batch: bool
    traced: Any  # the tf.function
    variables: list[Any]
    values: list[dict[str, Any]]  # each frame's, in the first step
    varying: list[set[str]] = field(default_factory=list)


class StepWatcher:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        self._gradients: dict[Stack, Gradient] = {}
        self._iterators: dict[int, tuple[Any, Any, Stack]] = {}
        self._fetches: dict[tuple[int, Stack], None] = {}
        self._syncs: dict[Stack, None] = {}
        self._running: list[Any] = []  # tf.functions, outermost first
        self._trains: dict[int, tuple[Any, list[Any]]] = {}  # those that take gradients
        self.optimizer: Any = None
        self.on_batch_model: Any = None
        self._on_batch_size: int | None = None

    def install(self) -> None:
        hooks.before(tf.GradientTape, "gradient", self._on_gradient)
        hooks.before(keras.Model, "train_on_batch", self._on_batch)
        for kind in adapter.optimizers:
            for name in (x for x in ("apply_gradients", "apply") if hasattr(kind, x)):
                hooks.before(kind, name, self._on_update)
        hooks.around(type(tf.function(lambda: None)), "__call__", self._call_traced)
        hooks.around(tf.data.Dataset, "__iter__", self._iterate)
        # Making a tensor to learn its class would start TensorFlow, and fix its thread counts.
        from tensorflow.python.data.ops.iterator_ops import OwnedIterator
        from tensorflow.python.framework.ops import _EagerTensorBase

        hooks.before(OwnedIterator, "__next__", self._on_fetch)
        hooks.before(_EagerTensorBase, "numpy", self._on_sync)
        hooks.before(_EagerTensorBase, "__float__", self._on_sync)

    def step(self, loop: Site, epoch_loop: Site | None) -> CustomLoop:
        stack, gradient = self._taken_in(loop)
        if gradient is None:
            return CustomLoop(loop, epoch_loop)
        depth = next(at for at in range(len(stack)) if is_inside(stack[at : at + 1], loop))
        functions = [
            _function(code, tuple(sorted(varying & set(_parameters(code)))))
            for code, varying in zip(gradient.codes[:depth], gradient.varying, strict=False)
        ]
        traced = inspect.unwrap(gradient.traced.python_function) if gradient.traced else None
        values = gradient.values[depth]
        return CustomLoop(
            loop,
            epoch_loop,
            stack,
            tuple(reversed(functions)),
            on_batch=gradient.on_batch,
            traced=_function(traced.__code__) if hasattr(traced, "__code__") else None,  # type: ignore[union-attr]
            jit_compile=bool(gradient.traced and gradient.traced._jit_compile),
            tensors=tuple(name for name, value in values.items() if _holds_tensors(value)),
            syncs=tuple(
                each
                for each in self._syncs
                if is_inside(each, loop) and not _is_under_if(each[0], loop)
            ),
        )

    def trained_variables(self, loop: Site) -> list[Any]:
        gradient = self._taken_in(loop)[1]
        return gradient.variables if gradient else []

    def batch_size(self, loop: Site) -> int | None:
        """For a loop over arrays: the shortest length among the arrays that its step was given."""
        gradient = self._taken_in(loop)[1]
        if gradient and gradient.on_batch:
            return self._on_batch_size
        values = (
            [value for frame in gradient.values[:1] for value in frame.values()] if gradient else []
        )
        sizes = [int(x.shape[0]) for x in values if _is_array(x) and len(x.shape) > 1]
        return min(sizes, default=None)

    def dataset(self, inside: Site, outside: Site | None = None) -> tuple[Any, Site | None]:
        """The first dataset that was read within a loop, and where its iterator was made."""
        for key, stack in self._fetches:
            if is_inside(stack, inside) and not (outside and is_inside(stack, outside)):
                _, dataset, made = self._iterators[key]
                return dataset, made[0]
        return None, None

    def _taken_in(self, loop: Site) -> tuple[Stack, Gradient | None]:
        found = [each for each in self._gradients.items() if is_inside(each[0], loop)]
        return found[0] if found else ((), None)

    def _on_gradient(self, tape: Any, target: Any, sources: Any = (), *_: Any, **__: Any) -> None:
        variables = tf.nest.flatten(sources)
        if not any(isinstance(each, (tf.Variable, *adapter.variables)) for each in variables):
            return  # with respect to inputs, as for a penalty
        if self._running:
            self._trains[id(self._running[0])] = (self._running[0], variables)
        else:
            self._note(variables)

    def _on_batch(self, model: Any, x: Any = None, *_: Any, **__: Any) -> None:
        self._on_batch_size = self._on_batch_size or len(tf.nest.flatten(x)[0])
        self.on_batch_model = model
        self._note(model.trainable_variables, on_batch=True)

    def _on_update(self, optimizer: Any, *_: Any, **__: Any) -> None:
        self.optimizer = optimizer

    def _call_traced(self, call: Callable[..., Any], function: Any, /, *a: Any, **k: Any) -> Any:
        self._running.append(function)
        try:
            result = call(function, *a, **k)
        finally:
            self._running.pop()
        if not self._running and id(function) in self._trains:
            self._note(self._trains[id(function)][1], traced=function)
        return result

    def _note(self, variables: list[Any], on_batch: bool = False, traced: Any = None) -> None:
        frames = self._calls.own_frames()
        stack = tuple(map(site_of, frames))
        values = [dict(frame.f_locals) for frame in frames]
        if stack not in self._gradients:
            codes = [frame.f_code for frame in frames]
            varying: list[set[str]] = [set() for _ in frames]
            self._gradients[stack] = Gradient(codes, on_batch, traced, variables, values, varying)
        known = self._gradients[stack]
        for first, now, names in zip(known.values, values, known.varying, strict=True):
            names.update(name for name in first if _retraces(first[name], now.get(name)))

    def _iterate(self, iterate: Callable[[Any], Any], dataset: Any) -> Any:
        iterator = iterate(dataset)
        if stack := self._calls.stack():
            self._iterators[id(iterator)] = (iterator, dataset, stack)
        return iterator

    def _on_fetch(self, iterator: Any) -> None:
        if id(iterator) in self._iterators:
            self._fetches[id(iterator), self._calls.stack()] = None

    def _on_sync(self, tensor: Any) -> None:
        caller: FrameType = sys._getframe(3)  # above the hook and its wrapper
        if self._calls.is_own(caller.f_code.co_filename):
            self._syncs[self._calls.stack()] = None


def _is_under_if(site: Site, loop: Site) -> bool:
    """As in `if step % 100 == 0`, which the first step passes."""
    try:
        tree = ast.parse("".join(linecache.getlines(site.file)))
    except SyntaxError:  # a notebook's cell with magics
        return False
    tests = [x for x in ast.walk(tree) if isinstance(x, ast.If)]
    tests = [
        x
        for x in tests
        if site.file != loop.file or not x.lineno < loop.line <= (x.end_lineno or 0)
    ]
    return any(x.lineno < site.line <= (x.end_lineno or 0) for x in tests)


def _function(code: CodeType, varying: tuple[str, ...] = ()) -> StepFunction:
    return StepFunction(code.co_name, Site(code.co_filename, code.co_firstlineno), varying)


def _parameters(code: CodeType) -> tuple[str, ...]:
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | tf.Tensor | tf.RaggedTensor | tf.SparseTensor)


def _holds_tensors(value: Any) -> bool:
    if isinstance(value, dict | list | tuple) and 0 < len(value) <= 64:
        return all(map(_holds_tensors, value.values() if isinstance(value, dict) else value))
    return _is_array(value) or isinstance(value, np.generic)


def _is_python(value: Any) -> bool:
    kinds = bool | int | float | str | list | dict | tuple
    return isinstance(value, kinds) and not _holds_tensors(value)


def _retraces(first: Any, now: Any) -> bool:
    """Whether tf.function would trace again for `now`."""
    if first is now or (_holds_tensors(first) and _holds_tensors(now)):
        return False
    if isinstance(first, bool | int | float | str):
        return type(first) is not type(now) or first != now
    return _is_python(first) and isinstance(first, list)
