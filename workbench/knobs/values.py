"""The kinds of value that a knob can take."""

import math
import numbers
import re
from dataclasses import dataclass
from typing import Any, Protocol

from workbench.common import syntax
from workbench.errors import WorkbenchError


class Values(Protocol):
    def accept(self, value: Any) -> Any:
        """Return the value as it is stored. Raises ValueError if it is not one of these."""

    def describe(self) -> str: ...


def same(a: Any, b: Any) -> bool:
    """Compare two values, and tell True from 1."""
    return isinstance(a, bool) == isinstance(b, bool) and bool(a == b)


def _is_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


@dataclass(frozen=True)
class OneOf:
    options: tuple[Any, ...] = (False, True)

    def accept(self, value: Any) -> Any:
        for option in self.options:
            if isinstance(value, bool | str | numbers.Real | None) and same(option, value):
                return option
        raise ValueError

    def describe(self) -> str:
        *others, last = map(repr, self.options)
        return f"{', '.join(others)} or {last}" if others else last


OR_DEFAULT = OneOf((None, False, True))  # None leaves it to TensorFlow


@dataclass(frozen=True)
class Count:
    """Off, chosen by tf.data, or a number. True is stored as "auto", because True == 1."""

    def accept(self, value: Any) -> Any:
        if isinstance(value, bool):
            return "auto" if value else False
        return value if isinstance(value, str) and value == "auto" else Integer(1).accept(value)

    def describe(self) -> str:
        return "False, True (or 'auto'), or a whole number from 1 up"


@dataclass(frozen=True)
class CountOrAddress:
    def accept(self, value: Any) -> Any:
        if not isinstance(value, str) or value == "auto":
            return Count().accept(value)
        found = re.fullmatch(r"(?:grpc://)?((?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5}))", value.strip())
        if not found or not 0 < int(found[2]) < 2**16:
            raise ValueError
        return found[1]

    def describe(self) -> str:
        return "False, True (one for each core), a whole number from 1 up, or 'host:port'"


@dataclass(frozen=True)
class Integer:
    least: int | None = None
    most: int | None = None

    def accept(self, value: Any) -> int:
        if not _is_integer(value):
            raise ValueError
        if (self.least is not None and value < self.least) or (self.most and value > self.most):
            raise ValueError
        return int(value)

    def describe(self) -> str:
        if self.least is None:
            return "a whole number"
        return f"a whole number from {self.least} " + (f"to {self.most}" if self.most else "up")


@dataclass(frozen=True)
class Number:
    positive: bool = True
    or_zero: bool = False

    def accept(self, value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise ValueError
        too_small = float(value) < 0 or (value == 0 and not self.or_zero)
        if not math.isfinite(value) or (self.positive and too_small):
            raise ValueError
        return int(value) if _is_integer(value) and not self.positive else float(value)  # type: ignore[call-overload]

    def describe(self) -> str:
        if self.or_zero:
            return "a number from 0 up"
        return "a number above 0" if self.positive else "a number"


@dataclass(frozen=True)
class Text:
    optional: bool = False

    def accept(self, value: Any) -> str | None:
        if hasattr(value, "__fspath__"):
            return str(value)
        if isinstance(value, str) or (self.optional and value is None):
            return value
        raise ValueError

    def describe(self) -> str:
        return "None or a string" if self.optional else "a string"


@dataclass(frozen=True)
class Literal:
    """Anything that reads back from its repr, since that is how it enters the script."""

    def accept(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(self.accept(item) for item in value)
        if value is None or type(value) in (bool, str):
            return value
        return Number(positive=False).accept(value)

    def describe(self) -> str:
        return "None, a bool, a number, a string, or a list or tuple of those"


def values_like(default: Any) -> Values | None:
    """Return what a parameter with this default takes, or None if it cannot be a knob."""
    try:
        Literal().accept(default)
    except ValueError:
        return None
    if isinstance(default, bool):
        return OneOf()
    if isinstance(default, int | float):
        # `delay=0` is as likely to be given 0.5 as 5.
        return Number(positive=False)
    return Text() if isinstance(default, str) else Literal()


def alternatives(values: Values, value: Any) -> list[Any]:
    """Return values other than this one: all of them where they are few, or else one."""
    if isinstance(values, OneOf):
        return [option for option in values.options if not same(option, value)]
    if isinstance(values, Count | CountOrAddress):
        return [False if value else "auto"]
    if isinstance(values, Integer) and value >= (values.most or math.inf) / 2:
        return [value - 1]
    return [2 * value or 2] if isinstance(values, Integer | Number) else []


def checked(name: str, values: Values, value: Any) -> Any:
    """Return the value as it is stored, or raise an error that names the knob or argument."""
    try:
        return values.accept(value)
    except ValueError:
        raise WorkbenchError(f"{name} takes {values.describe()}. Received: {value!r}.") from None


def optional(name: str, values: Values, value: Any) -> Any:
    return None if value is None else checked(name, values, value)


def parse(text: str, values: Values) -> Any:
    """Parse a value as typed on the command line or in the panel, without checking it."""
    if isinstance(values, Text) and not (values.optional and text == "None"):
        return text
    words = {"true": True, "false": False, "none": None, "on": True, "off": False}
    try:
        return syntax.literal(text.strip())
    except (ValueError, SyntaxError, MemoryError, RecursionError, TypeError):
        as_word = words.get(text.strip().lower(), text.strip())
        return text.strip() if text.strip() in getattr(values, "options", ()) else as_word
