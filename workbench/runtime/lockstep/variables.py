"""Follows every variable that a script makes, and keeps a following run's equal to the leader's."""

import collections
import contextlib
import dataclasses
import gc
import re
import sys
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops.resource_variable_ops import BaseResourceVariable

from workbench.outline.recording import LEARNING_RATE, Figure
from workbench.runtime import devices
from workbench.runtime.adapter import adapter, keras
from workbench.runtime.capture import hooks
from workbench.runtime.lockstep.figures import figure, is_numeric, signs
from workbench.runtime.lockstep.tape import Tape

# What another order of summing does to a result: a few steps of float32, or one of a shorter type.
ROUNDING = {"float32": 2.0**-20, "tf32": 2.0**-11, "float16": 2.0**-11, "bfloat16": 2.0**-8}
SMALL_BYTES = 4096
_PLAIN = ("ResourceVariable", "UnliftedInitializerVariable", "UninitializedVariable")
_OWNERS = (
    (adapter.optimizers, "optimizer"),
    (keras.metrics.Metric, "metric"),
    (adapter.seed_generator, "seed"),
    (keras.layers.Layer, "weight"),
)


@dataclasses.dataclass
class _Followed:
    reference: weakref.ref
    role: str
    name: str
    key: str
    last: np.ndarray | None = None


class Variables:
    """Knows variables by role, name, shape and order of creation, which an edit leaves alone."""

    def __init__(self, tape: Tape, nudges: bool) -> None:
        self._tape, self._nudges = tape, nudges
        self._followed: list[_Followed] = []
        self._counts: collections.Counter[str] = collections.Counter()
        self._in_pipelines: dict[int, Any] = {}
        self._types = {"float32"}  # that layers compute in
        self._has_new = False

    def install(self) -> None:
        for kind in adapter.variables:
            hooks.around(kind, "__init__", self._on_keras_variable)
        hooks.around(BaseResourceVariable, "__init__", self._on_plain_variable)
        hooks.before(tf.data.Dataset, "__init__", self._on_dataset)

    def align(self, name: str, with_metrics: bool = False) -> dict[str, Figure]:
        """Return how each variable has changed since the last call, and take the leader's values.

        So both versions start each step from the same state, and rounding cannot compound.
        """
        figures, live = {}, list(self._live(with_metrics))
        changed: dict[str, np.ndarray | None] = {}
        for followed, variable, value in live:
            if followed.last is None or value.tobytes() != followed.last.tobytes():
                if described := _described(followed, variable, value):
                    figures[followed.key] = described
                changed[followed.key] = value
        tape = self._tape
        if tape.leads and sum(x.nbytes for x in changed.values() if x is not None) > tape.room:
            # Both take back the change of a large variable, which keeps them equal for no bytes.
            large = (key for key, x in changed.items() if x is not None and x.nbytes > SMALL_BYTES)
            changed |= dict.fromkeys(large)
        theirs = tape.share(name, changed if tape.leads else {}) or {}
        for followed, variable, value in live:
            given = theirs.get(followed.key, value)
            if given is None and followed.last is not None:
                variable.assign(followed.last)
            elif tape.leads or followed.key not in theirs:
                followed.last = value
            else:
                followed.last = self._assign(
                    variable, value if given is None else given, followed.role
                )
        return figures

    def _assign(self, variable: Any, value: np.ndarray, role: str) -> np.ndarray:
        if self._nudges and role == "weight" and value.dtype.kind == "f":
            share = self._rounding() * signs(value.size).reshape(value.shape)
            value = np.asarray(value + value * share, value.dtype)
        variable.assign(value)
        return value

    def _rounding(self) -> float:
        tf32 = devices.own_gpus() and tf.config.experimental.tensor_float_32_execution_enabled()
        return max(ROUNDING.get(each, 0.0) for each in self._types | {"tf32" if tf32 else ""})

    def _live(self, with_metrics: bool) -> Iterator[tuple[_Followed, Any, np.ndarray]]:
        if self._has_new:  # a model that was dropped would else linger in one version only
            gc.collect()
            self._has_new = False
        self._followed = [each for each in self._followed if each.reference() is not None]
        for followed in self._followed:
            variable = followed.reference()
            if variable is None or (followed.role == "metric" and not with_metrics):
                continue
            plain = variable._value if isinstance(variable, adapter.variables) else variable
            # A pipeline runs ahead of the steps, so its own state is never in lockstep.
            if plain is None or id(plain) in self._in_pipelines:
                continue
            with contextlib.suppress(tf.errors.OpError, NotImplementedError):  # it has no value
                # One replica's copy, since the whole cannot be read under another strategy.
                if is_numeric(value := np.array(getattr(plain, "values", [plain])[0].numpy())):
                    yield followed, variable, value

    def _follow(self, variable: Any, name: str) -> None:
        role = self._role()
        kind = f"{role} {re.sub(r'[_:]?[0-9]+', '', name)} {variable.shape} {variable.dtype}"
        self._counts[kind] += 1
        key = f"{kind} {self._counts[kind]}"
        self._followed.append(_Followed(weakref.ref(variable), role, name, key))
        self._has_new = True

    def _on_keras_variable(self, create: Any, variable: Any, /, *args: Any, **kwargs: Any) -> None:
        create(variable, *args, **kwargs)
        self._follow(variable, variable.name)

    def _role(self) -> str:
        """Return the role of the variable that is being made."""
        for owner, _ in _callers():
            if role := next((role for kind, role in _OWNERS if isinstance(owner, kind)), None):
                self._types.add(getattr(owner, "compute_dtype", None) or "")
                return role
        return "weight"

    def _on_plain_variable(self, create: Any, variable: Any, /, *args: Any, **kwargs: Any) -> None:
        create(variable, *args, **kwargs)
        is_plain = type(variable).__name__ in _PLAIN and not variable._in_graph_mode
        if is_plain and not any(
            isinstance(owner, adapter.variables) or method in adapter.counter_makers
            for owner, method in _callers()
        ):
            self._follow(variable, variable.name.rpartition("/")[2].partition(":")[0])

    def _on_dataset(self, dataset: Any, *_: Any, **__: Any) -> None:
        with contextlib.suppress(AttributeError):  # a subclass that sets its function later
            for wrapper in dataset._functions():
                self._in_pipelines |= {id(x): x for x in wrapper.function.graph.variables}


def _callers() -> Iterator[tuple[Any, str]]:
    """Yield each running method's object and name, the innermost first."""
    frame = sys._getframe()
    while frame := frame.f_back:  # type: ignore[assignment]
        if frame.f_code.co_varnames[:1] == ("self",):
            yield frame.f_locals.get("self"), frame.f_code.co_name


def _described(followed: _Followed, variable: Any, value: np.ndarray) -> Figure | None:
    """Return a variable's first values, or their change. An optimizer's slots show in the next."""
    name, last = getattr(variable, "path", variable.name.removesuffix(":0")), followed.last
    if followed.role == "optimizer":
        if followed.name in ("iteration", "iter"):
            return figure("count", "the optimizer's count of steps", value)
        is_rate = followed.name == "learning_rate"
        return figure("state", LEARNING_RATE, value) if is_rate else None
    if followed.role == "seed":
        return None
    wide = value.astype("float64")
    if last is None:
        if followed.role != "weight" or not value.size:
            return None
        summary = (float(wide.mean()), float(wide.std()))
        return dataclasses.replace(figure("initial", name, wide), values=summary)
    if followed.role == "metric":
        return figure("state", f"the metric {name}", wide)
    spacing = np.finfo(value.dtype).eps if value.dtype.kind == "f" else 0.0
    change = wide - last.astype("float64")
    return figure("update", name, change, float(spacing * np.linalg.norm(wide[change != 0])))
