"""Reads from the stack which of the user's calls is making an object, and with what."""

import dis
import functools
import inspect
import itertools
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from types import FrameType
from typing import Any

import numpy as np
import tensorflow as tf

from workbench.outline.code import Call, Opaque, Site
from workbench.runtime.capture import scopes
from workbench.runtime.tf_compat import is_numeric

UNKNOWN = Call("")


class Calls:
    """The call that made each object. With no hooks installed, every call is unknown."""

    def __init__(self, is_own: Callable[[str], bool] = lambda _: False) -> None:
        self.is_own = functools.cache(is_own)
        # Objects are held, so that no other takes their id.
        self._made: dict[int, tuple[Any, Call, int]] = {}
        self._last_entry: FrameType | None = None
        self._last_call = UNKNOWN
        self.dataset_sites: set[Site] = set()  # of every call within which a dataset was made
        self._scopes: dict[Site, scopes.Scope] = {}

    def of(self, made: Any) -> Call:
        """Return the call that made an object. One call into a library may make several."""
        return self._made[id(made)][1] if id(made) in self._made else UNKNOWN

    def order(self, made: Any) -> int:
        return self._made[id(made)][2] if id(made) in self._made else -1

    def own_frames(self) -> list[FrameType]:
        return [frame for frame in _frames() if self.is_own(frame.f_code.co_filename)]

    def stack(self, name: str = "") -> tuple[Site, ...]:
        frames = self.own_frames()
        return tuple(site_of(frame, "" if at else name) for at, frame in enumerate(frames))

    def keep_scopes(self) -> None:
        """Note what the names stand for in each of the user's calls that is running."""
        for site, frame in zip(self.stack(), self.own_frames(), strict=True):
            self._scopes[replace(site, column=0)] = scopes.of_frame(frame)

    def scope_at(self, site: Site) -> scopes.Scope:
        return self._scopes.get(replace(site, column=0), {})

    def record_dataset(self, made: Any) -> None:
        self.record(made)
        self.dataset_sites.update(self.of(made).stack)
        self.keep_scopes()

    def record(self, made: Any, constructor: tuple[tuple, dict] | None = None) -> None:
        """Note what is making `made`. From `__new__`, pass the constructor's arguments."""
        library = itertools.takewhile(lambda f: not self.is_own(f.f_code.co_filename), _frames())
        entry = next(filter(_is_entry, reversed(list(library))), None)
        if entry is not None and entry is self._last_entry:
            call = self._last_call
        elif entry is not None and not (constructor and entry.f_code.co_name == "__new__"):
            call = self._library_call(entry)
        else:
            args, kwargs = constructor or ((), {})
            call = self.call(type(made).__name__, type(made).__init__, args, kwargs)
        self._last_entry, self._last_call = entry, call
        self._made[id(made)] = (made, call, len(self._made))

    def call(self, name: str, method: Any, args: tuple, kwargs: Mapping[str, Any]) -> Call:
        """Describe the user's call of a method, with the arguments that they gave."""
        parameters = _positional(method)
        given = {**dict(zip(parameters, args, strict=False)), **kwargs}
        arguments = {key: plain(value) for key, value in given.items()}
        return Call(name, self.stack(name), arguments, parameters)

    def _library_call(self, entry: FrameType) -> Call:
        code, values = entry.f_code, entry.f_locals
        name = type(values["self"]).__name__ if code.co_name == "__init__" else code.co_name
        names = [each for each in code.co_varnames[: code.co_argcount] if each != "self"]
        arguments = {each: plain(values[each]) for each in names if each in values}
        return Call(name, self.stack(name), arguments, tuple(names))


def site_of(frame: FrameType, name: str = "") -> Site:
    code = frame.f_code
    if hasattr(code, "co_positions"):
        position = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None))
        line, end_line, column, end_column = position
        if line and end_line and column is not None and end_column is not None:
            return Site(code.co_filename, line, column, end_line, end_column)
    earlier = 0
    starts = [offset for offset, line in dis.findlinestarts(code) if line == frame.f_lineno]
    for instruction in dis.get_instructions(code):
        if min(starts, default=0) <= instruction.offset < frame.f_lasti:
            earlier += bool(name) and instruction.argval == name
    return Site(code.co_filename, frame.f_lineno, max(earlier - 1, 0))


def is_inside(stack: tuple[Site, ...], span: Site) -> bool:
    last = max(span.line, span.end_line)
    return any(site.file == span.file and span.line <= site.line <= last for site in stack)


def plain(value: Any) -> Any:
    """Return the value if it could be written as a literal, and else an Opaque."""
    if tf.is_tensor(value) and hasattr(value, "_numpy") and value.shape.rank == 0:
        value = value._numpy() if is_numeric(value.dtype) else value
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) in (tuple, list) and len(value) <= 8:
        parts = tuple(map(plain, value))
        if not any(isinstance(part, Opaque) for part in parts):
            return parts
    return Opaque(type(value).__name__)


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if frame.f_globals.get("__package__") != __package__:
            yield frame
        frame = frame.f_back


def _is_entry(frame: FrameType) -> bool:
    """Tell whether it is the function that was called, and not a decorator's wrapper around it."""
    code = frame.f_code
    passes_on = code.co_flags & inspect.CO_VARARGS and code.co_flags & inspect.CO_VARKEYWORDS
    return not (passes_on and code.co_argcount == 0)


@functools.cache
def _positional(method: Any) -> tuple[str, ...]:
    parameters = list(inspect.signature(method).parameters.values())[1:]
    return tuple(each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD)
