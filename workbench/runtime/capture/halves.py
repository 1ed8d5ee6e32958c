"""Finds where a map's function stops decoding and starts to augment, by tracing it line by line."""

import ast
import inspect
import linecache
import re
from collections.abc import Callable
from types import FunctionType
from typing import Any

import tensorflow as tf

from workbench.outline.code import Site
from workbench.outline.stages import MapSplit
from workbench.runtime.capture import randomness, sampling, scopes
from workbench.runtime.capture.branches import Branches

_COSTLY = ("Decode", "ReadFile", "Parse", "Resize")
_UNSTEADY = ("PyFunc", "Variable")
_PLAIN = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr)  # a branch may go either way


def split_of(
    dataset: Any, is_own: Callable[[str], bool], branches: Branches | None
) -> MapSplit | None:
    """After the most statements that draw nothing, and hand only tensors on to the rest."""
    mapped = getattr(dataset._map_func._func, "python_function", dataset._map_func._func)
    if not inspect.isfunction(mapped):
        return None
    function: FunctionType = mapped
    found, definition = next(randomness.own_functions(function, is_own), (None, None))
    if found is not function or not isinstance(definition, ast.FunctionDef):
        return None
    source, body = sampling.inputs_of(dataset)[0], definition.body
    file = function.__code__.co_filename
    known = scopes.with_inner_functions(definition, scopes.of_function(function))
    places: list[tuple[int, tuple[str, ...]]] = []

    def run(count: int, element: tuple, look: bool) -> dict[str, Any]:
        given = inspect.signature(function).bind(*element)
        given.apply_defaults()
        outer = inspect.getclosurevars(function).nonlocals
        scope = {**function.__globals__, **outer, **given.arguments}
        for done, statement in enumerate(body[:count], 1):
            if not isinstance(statement, _PLAIN):
                break
            if look and branches and branches.in_code([statement], file, known):
                break
            exec(compile(ast.Module([statement], []), "<half>", "exec"), scope)
            types = randomness.operations_in(tf.compat.v1.get_default_graph()) if look else set()
            if randomness.draws(types) or _any_of(types, _UNSTEADY):
                break
            names = _handed_on(body[:done], body[done:], given.arguments)
            if _any_of(types, _COSTLY) and names and all(_is_data(scope.get(x)) for x in names):
                places.append((done, names))
        return scope

    def trace(*element: Any) -> int:
        run(len(body) - 1, element, look=True)
        return 0

    def first_half(*element: Any) -> tuple:
        scope = run(count, element, look=False)
        return tuple(scope[name] for name in names)

    as_is = tf.autograph.experimental.do_not_convert
    try:
        source.map(as_is(trace))
        if not places:
            return None
        count, names = places[-1]
        size = sampling.mean_bytes(sampling.elements(source.map(as_is(first_half))))
    except Exception:  # whatever the user's lines raise on their own, they stay together
        return None
    words = re.findall(r"\w+", "".join(linecache.getlines(file)))
    second = f"augment_after_{function.__name__}" if "augment" in words else "augment"
    uses = sum(
        isinstance(node, ast.Name) and node.id == function.__name__
        for node in ast.walk(ast.parse("".join(linecache.getlines(file))))
    )
    return MapSplit(Site(file, body[count].lineno), names, second, size, used_once=uses == 1)


def _any_of(types: set[str], words: tuple[str, ...]) -> bool:
    return any(word in each for each in types for word in words)


def _handed_on(head: list[Any], tail: list[Any], parameters: Any) -> tuple[str, ...]:
    """The variables of the first statements that the others mention."""

    def names(statements: list[Any]) -> list[ast.Name]:
        return [x for each in statements for x in ast.walk(each) if isinstance(x, ast.Name)]

    own = {*parameters, *(x.id for x in names(head) if isinstance(x.ctx, ast.Store))}
    used = sorted(names(tail), key=lambda name: (name.lineno, name.col_offset))
    return tuple(dict.fromkeys(name.id for name in used if name.id in own))


def _is_data(value: Any) -> bool:
    parts = value.values() if isinstance(value, dict) else [value]
    return all(map(tf.is_tensor, parts))
