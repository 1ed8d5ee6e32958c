"""Finds what threads would share if they made a Sequence's batches, or ran a map, at once."""

import ast
import inspect
import io
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from workbench.outline.code import Site
from workbench.runtime.capture import randomness

Shared = tuple[Site | None, str]
_MOVES_ON = ("seek", "read", "readline", "set", "grab", "pop", "popleft", "fill", "sort", "execute")
_RUNS_PYTHON = ("numpy_function", "py_function")
_SEEDS = ("seed", "set_seed", "set_random_seed")


def shared_state(sequence: Any, is_own: Callable[[str], bool]) -> Shared | None:
    """The first such thing in `__getitem__`, or in the user's code that it calls."""
    if found := _in(sequence.__getitem__, is_own):
        return found
    for name, value in vars(sequence).items():
        # Two of Keras's image iterators stay in step only through NumPy's global seed.
        seeded = hasattr(value, "image_data_generator") and getattr(value, "seed", None) is not None
        if seeded or isinstance(value, io.IOBase | Iterator):
            return None, f"self.{name}"
    return None


def shared_in_map(dataset: Any, is_own: Callable[[str], bool]) -> Shared | None:
    """Python state, or two random streams that agree only while they take turns."""
    for wrapper in dataset._functions():
        if _draws_in_step(wrapper.function):
            return None, "random streams with one seed, as for an image and its mask"
        for outer, definition in randomness.own_functions(wrapper._func, is_own):
            for call in ast.walk(definition):
                if isinstance(call, ast.Call) and ast.unparse(call.func).endswith(_RUNS_PYTHON):
                    given = [*call.args[:1], *(x.value for x in call.keywords if x.arg == "func")]
                    if given and (found := _in(randomness.look_up(given[0], outer), is_own)):
                        return found
    return None


def _draws_in_step(function: Any) -> bool:
    nodes = randomness.nodes_in(function.graph)
    seeds = [(x.attr["seed"].i, x.attr["seed2"].i) for x in nodes if "seed2" in x.attr]
    seeds = [each for each in seeds if any(each)]
    # Keras's random layers keep a seed and a counter in a variable.
    states = [x for x in function.graph.variables if x.shape == (2,) and x.dtype.is_integer]
    seeds += [tuple(np.asarray(each)) for each in states]
    return len(set(seeds)) < len(seeds)


def _in(code: Any, is_own: Callable[[str], bool]) -> Shared | None:
    for function, definition in randomness.own_functions(code, is_own):
        for node in ast.walk(definition):
            if what := _shares(node, function):
                return Site(function.__code__.co_filename, node.lineno), what  # type: ignore[attr-defined]
    return None


def _shares(node: Any, function: Any) -> str | None:
    if isinstance(node, ast.Global | ast.Nonlocal):
        return node.names[0]
    if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
        owner = _outliving(node.value, function)
        is_memo = isinstance(node, ast.Subscript) and isinstance(owner, dict)
        if owner is not None and not is_memo:
            return ast.unparse(node if isinstance(node, ast.Attribute) else node.value)
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        name, owner = node.func.attr, _outliving(node.func.value, function)
        if name in _SEEDS and owner is not None:
            return "the seed that is set here"
        is_self = owner is getattr(function, "__self__", None)  # its methods are read in turn
        if name in _MOVES_ON and not (owner is None or is_self or inspect.ismodule(owner)):
            return ast.unparse(node.func.value)
    return None


def _outliving(node: Any, function: Any) -> Any:
    """The object that an expression stands for, or lies in, unless it is the call's own."""
    while isinstance(node, ast.Subscript):
        node = node.value
    return randomness.look_up(node, function)
