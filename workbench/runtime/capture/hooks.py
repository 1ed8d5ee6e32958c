"""Wraps a library's methods so that a recorder hears of their calls."""

import functools
from collections.abc import Callable
from typing import Any


def around(owner: type, name: str, hook: Callable[..., Any]) -> None:
    """Replace a method by `hook(original, self, *args, **kwargs)`."""
    # Where it is defined: Keras loads a model uncompiled if its `compile` looks overridden.
    owner = next(each for each in owner.__mro__ if name in vars(each))
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    wrapper.autograph_info__ = None  # type: ignore[attr-defined]  # AutoGraph leaves it alone
    setattr(owner, name, wrapper)


def before(owner: type, name: str, listen: Callable[..., None]) -> None:
    """Call `listen` with a method's arguments each time, ahead of the method."""

    def hook(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        listen(*args, **kwargs)
        return original(*args, **kwargs)

    around(owner, name, hook)


def on_creation(owner: Any, listen: Callable[[Any, tuple[tuple, dict]], None]) -> None:
    """Hear of each new instance, even of a subclass that never calls `super().__init__`."""
    original = owner.__new__

    def create(cls: type, /, *args: Any, **kwargs: Any) -> Any:
        made = original(cls) if original is object.__new__ else original(cls, *args, **kwargs)
        listen(made, (args, kwargs))
        return made

    owner.__new__ = staticmethod(create)
