"""Tells what the names in the user's code stand for, without running that code."""

import argparse
import ast
import builtins
import contextlib
import inspect
from collections import ChainMap
from collections.abc import Mapping
from types import FrameType, ModuleType
from typing import Any

import tensorflow as tf

Scope = Mapping[str, Any]
UNRESOLVED = object()
_SAFE_TO_CALL = ("len", "range")
_KEPT = (tf.data.Dataset, ModuleType, argparse.Namespace, int, float, str, type(None))


def of_function(function: Any) -> Scope:
    code, known = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it has no value yet
            known[name] = cell.cell_contents
    if inspect.ismethod(function) and code.co_argcount:
        known[code.co_varnames[0]] = function.__self__
    local = dict.fromkeys((*code.co_varnames, *code.co_cellvars), UNRESOLVED)
    return ChainMap(known, local, function.__globals__, vars(builtins))


def of_frame(frame: FrameType) -> Scope:
    """Return a frame's names. Its data, files and iterators are left out, so they can be freed."""
    local, values = {}, frame.f_locals
    if frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        for name, value in values.items():
            kept = callable(value) or name == "self" or isinstance(value, _KEPT)
            local[name] = value if kept else UNRESOLVED
        if isinstance(values, dict):  # a copy, up to Python 3.12, that would outlast a `del`
            values.clear()
    return ChainMap(local, frame.f_globals, vars(builtins))


def inside(definition: ast.FunctionDef | ast.Lambda, outer: Scope) -> Scope:
    """Return the names within a definition that has not been called."""
    local: dict[str, Any] = {}
    for node in ast.walk(definition):
        if isinstance(node, ast.arg):
            local[node.arg] = UNRESOLVED
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            local[node.id] = UNRESOLVED
    return with_inner_functions(definition, ChainMap(local, outer))  # type: ignore[arg-type]


def with_inner_functions(definition: ast.AST, scope: Scope) -> Scope:
    """Add the functions that a definition holds. Each stands for its syntax tree."""
    inner = (x for x in ast.walk(definition) if isinstance(x, ast.FunctionDef))
    return ChainMap({x.name: x for x in inner if x is not definition}, scope)  # type: ignore[arg-type]


def resolve(node: ast.AST, scope: Scope) -> Any:
    """Return what a name or an attribute stands for, or UNRESOLVED. No property is run."""
    if isinstance(node, ast.Name):
        return scope.get(node.id, UNRESOLVED)
    if not isinstance(node, ast.Attribute):
        return UNRESOLVED
    owner = resolve(node.value, scope)
    if inspect.ismodule(owner):
        return getattr(owner, node.attr, UNRESOLVED)
    if owner is UNRESOLVED or owner is None:
        return UNRESOLVED
    found = inspect.getattr_static(owner, node.attr, UNRESOLVED)
    if isinstance(found, classmethod) or (inspect.isroutine(found) and callable(found)):
        return getattr(owner, node.attr)
    return UNRESOLVED if inspect.isdatadescriptor(found) else found


def holds(test: ast.expr, scope: Scope) -> bool | None:
    """Return the truth of a condition as things stand, or None if it depends on the call."""
    values = {}
    for node in ast.walk(test):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") not in _SAFE_TO_CALL:
            return None
        if isinstance(node, ast.Name):
            if (value := resolve(node, scope)) is UNRESOLVED:
                return None
            values[node.id] = value
    try:
        return bool(eval(compile(ast.Expression(test), "<condition>", "eval"), values))
    except Exception:  # whatever the user's condition raises, its truth is unknown
        return None


def is_unresolved_name(node: ast.AST, scope: Scope) -> bool:
    """Tell whether it is a name or an attribute that stands for nothing as things are."""
    value = resolve(node, scope)
    return isinstance(node, ast.Name | ast.Attribute) and (value is UNRESOLVED or value is None)
