"""Finds where the user's code sets environment variables."""

import ast
from collections.abc import Iterator
from typing import Any

from workbench.edit.names import Names
from workbench.edit.parsed import callee

_SETTERS = ("os.environ.setdefault", "os.environ.update", "os.putenv", "dotenv.load_dotenv")


def settings_in(names: Names, tree: ast.AST) -> Iterator[tuple[Any, Any, Any]]:
    """Yield each setting's statement, with its variable's name and its value where plain."""
    for node in ast.walk(tree):
        pairs: Any = ()
        if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Subscript):
            is_setting = names.qualified(target.value) == "os.environ"
            pairs = [(target.slice, node.value)] if is_setting else ()
        elif isinstance(node, ast.Expr) and names.called(call := node.value) in _SETTERS:
            plain = callee(call) in ("setdefault", "putenv") and len(call.args) == 2  # type: ignore[attr-defined]
            pairs = [call.args if plain else (None, None)]  # type: ignore[attr-defined]
        for key, value in pairs:
            yield node, getattr(names.value(key), "value", None), value
