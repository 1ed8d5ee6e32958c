"""Finds where the user's code sets environment variables."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any

from workbench.edit.names import Names

_SETTERS = ("os.environ.setdefault", "os.environ.update", "os.putenv", "dotenv.load_dotenv")


def settings_in(names: Names, nodes: Iterable[Any]) -> Iterator[tuple[Any, Any, Any]]:
    """Yield each setting among these nodes, with its variable's name and its value where plain."""
    for node in nodes:
        key = value = None
        if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Subscript):
            if names.qualified(target.value) != "os.environ":
                continue
            key, value = target.slice, node.value
        elif not (isinstance(node, ast.Expr) and names.called(node.value) in _SETTERS):
            continue
        elif len(arguments := getattr(node.value, "args", [])) == 2:
            key, value = arguments
        yield node, getattr(names.value(key), "value", None), value
