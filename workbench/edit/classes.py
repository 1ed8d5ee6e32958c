"""The user's own classes: what their attributes are given, and which calls run their methods."""

import ast
from typing import Any

from workbench.edit.arguments import parameters_of
from workbench.edit.names import Names
from workbench.edit.parsed import callee


def owner_of(names: Names, parameter: Any) -> ast.ClassDef | None:
    """Return the class whose instance a parameter stands for, as `self` does."""
    if not isinstance(parameter, ast.arg):
        return None
    method = names.parent(names.parent(parameter))
    return names.parent(method) if parameter is _receiver(names, method) else None


def holders(names: Names, owner: ast.ClassDef) -> list[Any]:
    """Return the expressions that stand for a class or its instance, its relatives included."""
    family = _family(names, owner)
    receivers = [_receiver(names, method) for each in family for method in each.body]
    return [x for each in (*family, *filter(None, receivers)) for x in names.references(each)]


def members(names: Names, owner: ast.ClassDef, name: str) -> list[Any]:
    """Return the nodes that bind an attribute, in the class's body or through `self`."""
    scopes = ((names.file_of(each).scopes, each) for each in _family(names, owner))
    in_body = [x for found, each in scopes for x in found.bindings.get((each, name), ())]
    stored = (x for x in map(names.parent, holders(names, owner)) if stores_on_self(names, x))
    return [*in_body, *(x for x in stored if x.attr == name)]


def stores_on_self(names: Names, node: Any) -> bool:
    stores = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    return stores and owner_of(names, names.definition(node.value)) is not None


def signature(names: Names, call: ast.Call) -> dict[ast.arg, Any]:
    """Return the parameters that a call fills in one of the user's functions, with defaults.

    A method of an unknown object is taken to be the user's only one of that name.
    """
    if function := names.function(call.func):
        return parameters_of(function)
    methods = []
    if isinstance(owner := names.definition(call.func), ast.ClassDef):
        methods = members(names, owner, "__init__")
        methods = [x for x in methods if names.parent(x) is owner] or methods
    elif names.called(call).startswith("."):
        methods = names.methods.get(callee(call), [])
    if [*map(type, methods)] != [ast.FunctionDef]:
        return {}
    receiver = _receiver(names, methods[0])
    return {k: v for k, v in parameters_of(methods[0]).items() if k is not receiver}


def _receiver(names: Names, method: Any) -> ast.arg | None:
    if not (isinstance(method, ast.FunctionDef) and isinstance(names.parent(method), ast.ClassDef)):
        return None
    is_static = "builtins.staticmethod" in map(names.qualified, method.decorator_list)
    return None if is_static else next(iter(parameters_of(method)), None)


def _family(names: Names, owner: ast.ClassDef) -> list[ast.ClassDef]:
    """Return a class with the user's classes that it inherits from or that inherit from it."""
    family = [owner]
    for each in family:
        heirs = (x for x in names.references(each) if x in getattr(names.parent(x), "bases", ()))
        found = [*map(names.definition, each.bases), *map(names.parent, heirs)]
        family += [x for x in found if isinstance(x, ast.ClassDef) and x not in family]
    return family
