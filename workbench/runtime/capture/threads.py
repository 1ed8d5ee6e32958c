"""Finds what threads would share if they made a Sequence's batches, or ran a map, at once."""

import ast
import contextlib
import inspect
import io
from collections.abc import Callable, Iterator
from typing import Any

from workbench.outline.code import Site
from workbench.runtime.capture import randomness, shared_seeds
from workbench.runtime.capture.calls import Calls

Shared = tuple[Site | None, str]
_MOVES_ON = ("seek", "read", "readline", "set", "grab", "pop", "popleft", "fill", "sort", "execute")
_RUNS_PYTHON = ("numpy_function", "py_function")
_SEEDS = ("seed", "set_seed", "set_random_seed")
_SEED = "the seed that is set here"


def shared_state(sequence: Any, is_own: Callable[[str], bool]) -> Shared | None:
    """The first such thing in `__getitem__`, or in the user's code that it calls."""
    for function in (sequence.__getitem__, *hooks_of(sequence, is_own)):
        if found := _in(function, is_own):
            return found
    for name, value in vars(sequence).items():
        # `fit` reads Keras's image iterators by index, and never through this generator.
        unused = name == "index_generator" and is_image_iterator(sequence)
        if isinstance(value, io.IOBase | Iterator) and not unused:
            return None, f"self.{name}"
    return None


def is_image_iterator(sequence: Any) -> bool:
    """Tell whether it is what an ImageDataGenerator's `flow` methods return.

    Its own `seed` may be shared by threads: one call makes the images and their labels, and the
    order is drawn between epochs.
    """
    return hasattr(sequence, "image_data_generator") and hasattr(sequence, "index_array")


def hooks_of(sequence: Any, is_own: Callable[[str], bool]) -> list[Any]:
    """Return the user's functions that one of Keras's image iterators calls for a batch."""
    if not is_image_iterator(sequence):
        return []
    names = ("preprocessing_function", "get_random_transform", "apply_transform", "standardize")
    found = [getattr(sequence.image_data_generator, name, None) for name in names]
    found.append(type(sequence)._get_batches_of_transformed_samples.__get__(sequence))
    return [each for each in found if randomness.own_definition(each, is_own)[1]]


@contextlib.contextmanager
def seeding(calls: Calls) -> Iterator[list[Shared]]:
    """Collect the user's lines under which a global generator is seeded, even by a library."""
    found: list[Shared] = []
    with randomness.noting_seeds(lambda: found.append((next(iter(calls.stack()), None), _SEED))):
        yield found


def shared_in_map(dataset: Any, is_own: Callable[[str], bool]) -> Shared | None:
    """Python state, or two random streams that agree only while they take turns."""
    for wrapper in dataset._functions():
        if len(set(seeds := shared_seeds.seeds_of(dataset))) < len(seeds):
            return None, shared_seeds.STREAMS
        for outer, definition in randomness.own_functions(wrapper._func, is_own):
            for call in ast.walk(definition):
                if isinstance(call, ast.Call) and ast.unparse(call.func).endswith(_RUNS_PYTHON):
                    given = [*call.args[:1], *(x.value for x in call.keywords if x.arg == "func")]
                    if given and (found := _in(randomness.look_up(given[0], outer), is_own)):
                        return found
    return None


def _in(code: Any, is_own: Callable[[str], bool]) -> Shared | None:
    for function, definition in randomness.own_functions(code, is_own):
        for node in ast.walk(definition):
            if what := _shares(node, function):
                return Site(function.__code__.co_filename, node.lineno), what  # type: ignore[attr-defined]
    return shared_seeds.repeated_seed(code, is_own)


def _shares(node: Any, function: Any) -> str | None:
    if isinstance(node, ast.Global | ast.Nonlocal):
        return node.names[0]
    if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
        owner = _outliving(node.value, function)
        is_memo = isinstance(node, ast.Subscript) and isinstance(owner, dict)
        if owner is not None and not is_memo:
            return ast.unparse(node if isinstance(node, ast.Attribute) else node.value)
    if isinstance(node, ast.Call) and _seeds(node, function):
        return _SEED
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        name, owner = node.func.attr, _outliving(node.func.value, function)
        is_self = owner is getattr(function, "__self__", None)  # its methods are read in turn
        if name in _MOVES_ON and not (owner is None or is_self or inspect.ismodule(owner)):
            return ast.unparse(node.func.value)
    return None


def _seeds(call: ast.Call, function: Any) -> bool:
    """Tell whether a call sets a shared seed. A sample may not reach it, or see an alias."""
    if not isinstance(call.func, ast.Attribute):
        return getattr(randomness.look_up(call.func, function), "__name__", "") in _SEEDS
    if call.func.attr.endswith("random_transform"):
        return len(call.args) + len(call.keywords) > 1
    return call.func.attr in _SEEDS and _outliving(call.func.value, function) is not None


def _outliving(node: Any, function: Any) -> Any:
    """The object that an expression stands for, or lies in, unless it is the call's own."""
    while isinstance(node, ast.Subscript):
        node = node.value
    return randomness.look_up(node, function)
