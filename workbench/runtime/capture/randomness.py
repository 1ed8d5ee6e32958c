"""Tells whether a part of a pipeline gives the same values in each epoch."""

import ast
import contextlib
import functools
import inspect
import linecache
import pickle
import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from workbench.outline.code import Site
from workbench.runtime.capture import scopes

# Stateless draws count too: their seeds may come from a counter.
_DRAWS = ("Random", "Rng", "Stateful", "SampleDistorted", "Multinomial", "TruncatedNormal")
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
_SEEDING = ((np.random, "seed"), (np.random, "set_state"), (random, "seed"), (random, "setstate"))


def operations(dataset: Any) -> set[str]:
    """The types of operation in the functions of one stage, and in those that they call."""
    return {x for each in dataset._functions() for x in operations_in(each.function.graph)}


def operations_in(graph: Any) -> set[str]:
    return {node.op for node in nodes_in(graph)}


def nodes_in(graph: Any) -> list[Any]:
    """With those of the functions that it calls."""
    whole = graph.as_graph_def()
    return [*whole.node, *(node for each in whole.library.function for node in each.node_def)]


def draws(types: set[str]) -> bool:
    calls = {"StatefulPartitionedCall"}
    return any(word in each for each in types - calls for word in _DRAWS)


def repeats(produce: Callable[[], Any], times: int = 2) -> bool:
    """Whether it gives the same each time, and draws nothing from the global generators.

    A draw counts even if the results agree, since a rare augmentation seldom shows in a sample.
    """
    state = _generator_state()
    first = produce()
    if state != _generator_state():
        return False
    return all(equal(first, produce()) for _ in range(times - 1))


def equal(a: Any, b: Any) -> bool:
    left, right = (tf.nest.flatten(each, expand_composites=True) for each in (a, b))
    return len(left) == len(right) and all(map(_same_array, left, right))


def first_draw(function: Any, is_own: Callable[[str], bool]) -> Site | None:
    """The first call of NumPy's or Python's random in `function`, or in what it calls."""
    for each, definition in own_functions(function, is_own):
        for call in _calls_in(definition):
            if isinstance(getattr(look_up(call.func, each), "__self__", None), _GENERATORS):
                return Site(each.__code__.co_filename, call.lineno, call.col_offset)
    return None


def own_functions(function: Any, is_own: Callable[[str], bool]) -> Iterator[tuple[Any, ast.AST]]:
    """`function` and what it calls, each with its definition, as far as they are the user's."""
    waiting, seen = [function], set()
    while waiting:
        function, definition = own_definition(waiting.pop(), is_own)
        if definition and function.__code__ not in seen:
            seen.add(function.__code__)
            yield function, definition
            called = (look_up(call.func, function) for call in _calls_in(definition))
            waiting += [
                each for each in called if inspect.isfunction(each) or inspect.ismethod(each)
            ]


def own_definition(function: Any, is_own: Callable[[str], bool]) -> tuple[Any, Any]:
    """Return a function without its wrappers, and its syntax tree if it is the user's."""
    if isinstance(function, functools.partial):
        function = function.func
    if hasattr(type(function), "python_function"):  # a tf.function
        function = function.python_function
    if callable(function) and not inspect.ismethod(function):
        function = inspect.unwrap(function)
    code = getattr(function, "__code__", None) if inspect.isroutine(function) else None
    if code is None or not is_own(code.co_filename):
        return function, None
    names = {*code.co_names, *code.co_varnames, *code.co_freevars}
    found = _definitions(code.co_filename).get(code.co_firstlineno, [])
    # A line may hold several lambdas.
    return function, min(found, key=lambda node: len(names ^ _words(node)), default=None)


@functools.cache
def tree_of(file: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:  # a notebook's cell with magics
        return ast.Module([], [])


@contextlib.contextmanager
def noting_seeds(listen: Callable[[], None]) -> Iterator[None]:
    """Call `listen` whenever NumPy's or Python's global generator is seeded, on any thread."""

    def noting(original: Callable[..., Any]) -> Callable[..., Any]:
        def seed(*args: Any, **kwargs: Any) -> Any:
            listen()
            return original(*args, **kwargs)

        return seed

    originals = [(module, name, getattr(module, name)) for module, name in _SEEDING]
    try:
        for module, name, original in originals:
            setattr(module, name, noting(original))
        yield
    finally:
        for module, name, original in originals:
            setattr(module, name, original)


def _words(definition: ast.AST) -> set[str]:
    nodes = ast.walk(definition)
    return {getattr(x, key) for x in nodes for key in ("id", "attr", "arg") if hasattr(x, key)}


def _same_array(a: Any, b: Any) -> bool:
    a, b = np.asarray(a), np.asarray(b)
    return np.array_equal(a, b, equal_nan=a.dtype.kind == "f" and b.dtype.kind == "f")


def _generator_state() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state()))


@functools.cache
def _definitions(file: str) -> dict[int, list[ast.FunctionDef | ast.Lambda]]:
    found: dict[int, list[ast.FunctionDef | ast.Lambda]] = {}
    for node in ast.walk(tree_of(file)):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = [*getattr(node, "decorator_list", ()), node][0]
            found.setdefault(first.lineno, []).append(node)
    return found


def _calls_in(definition: ast.AST) -> Iterator[ast.Call]:
    """Leaves out inner functions, which may be meant for tf.py_function."""
    waiting = list(ast.iter_child_nodes(definition))
    while waiting:
        node = waiting.pop(0)
        if isinstance(node, ast.Call):
            yield node
        if not isinstance(node, ast.FunctionDef | ast.Lambda):
            waiting.extend(ast.iter_child_nodes(node))


def look_up(node: ast.expr, function: Any) -> Any:
    """What a name or an attribute in `function` stands for. None for its local variables."""
    found = scopes.resolve(node, scopes.of_function(function))
    return None if found is scopes.UNRESOLVED else found
