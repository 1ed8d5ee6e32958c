"""Resolves names across the script's files, through their scopes and imports."""

import ast
import builtins
import collections
import functools
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench.edit.parsed import ParsedFile
from workbench.edit.scopes import bound_name
from workbench.outline.dialect import FRAMEWORKS

_SYNONYM = re.compile(r"^tensorflow(\.compat\.v[12])?\.(keras\b)?|^tf_(keras)\b")


class Names:
    """What each name stands for. A variable that is bound in several places stands for nothing."""

    def __init__(self, files: tuple[ParsedFile, ...]) -> None:
        self.files = files
        self._module = functools.cache(self._find_module)
        self._owners = {node: file for file in files for node in file.nodes}

    def file_of(self, node: ast.AST) -> ParsedFile:
        return self._owners[node]

    def parent(self, node: ast.AST) -> Any:
        return self._owners[node].parent(node)

    def definition(self, node: Any) -> Any:
        """Return the one node that binds a name, or a member of one of the user's modules.

        An import of the user's own code is followed. For a module that gives its tree.
        """
        found = self.bindings(node)
        imports = {self.imported(each) if isinstance(each, ast.alias) else each for each in found}
        return found[0] if len(imports) == 1 else None

    def bindings(self, node: Any) -> list[Any]:
        """Return every node that binds a name, or a member of one of the user's modules."""
        return self._bindings(node, ())

    def references(self, binding: ast.AST) -> list[Any]:
        """Return the expressions, in all files, that may read what this node binds."""
        return self._references[binding]

    def assigned(self, binding: Any) -> Any:
        """Return the expression that a plain assignment gives to this target."""
        parent = self.parent(binding) if isinstance(binding, ast.Name | ast.Attribute) else None
        if isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            return parent.value
        if isinstance(parent, ast.Tuple) and isinstance(self.parent(parent), ast.Assign):
            values = getattr(self.parent(parent).value, "elts", ())
            if len(values) == len(parent.elts):
                return values[parent.elts.index(binding)]
        return None

    def value(self, node: Any) -> Any:
        """Return the expression that a name has been given, through any other names."""
        seen = set()
        while node not in seen and (given := self.assigned(self.definition(node))):
            seen.add(node)
            node = given
        return node

    def function(self, node: Any) -> Any:
        """Return the def or lambda of the user's that an expression stands for, if any."""
        node = self.value(node)
        found = self.definition(node) or node
        return found if isinstance(found, ast.FunctionDef | ast.Lambda) else None

    def qualified(self, node: Any) -> str:
        """Return an expression's full name, such as "keras.layers.Dense" or "builtins.len".

        tf.keras and tf_keras count as keras, and tf.compat.v1 as tensorflow. A function or class
        of the user's has its bare name, an attribute of another object is ".name", and the rest "".
        """
        node, path, seen = self.value(node), list[str](), set()
        while isinstance(node, ast.Attribute) and not self.definition(node) and node not in seen:
            seen.add(node)
            node, path = self.value(node.value), [node.attr, *path]
        found, module = self.definition(node), tuple[str, ...]()
        if isinstance(found, ast.FunctionDef | ast.ClassDef) and not path:
            return found.name
        if isinstance(found, ast.alias):
            module = self.imported(found)
        elif isinstance(node, ast.Name) and not self._bindings(node, ()):
            stars = [self.imported(each)[:-1] for each in self._stars(self.file_of(node))]
            owners = [("builtins",)] if hasattr(builtins, node.id) else stars
            module = (*owners[-1], node.id) if owners else ()
        if not module:
            return f".{path[-1]}" if path else ""
        return _SYNONYM.sub(
            lambda found: found[2] or found[3] or "tensorflow.", ".".join([*module, *path])
        )

    def called(self, node: Any) -> str:
        """Return the full name of what a call calls, and "" for any other node."""
        return self.qualified(node.func) if isinstance(node, ast.Call) else ""

    def calls(self, *functions: str) -> list[ast.Call]:
        return [call for name in functions for call in self._calls[name]]

    def imported(self, alias: ast.alias) -> tuple[str, ...]:
        """Return the dotted path of what an import binds. A relative one begins with folders."""
        statement, parts = self.parent(alias), alias.name.split(".")
        if isinstance(statement, ast.Import):
            return tuple(parts if alias.asname else parts[:1])
        folders = (
            Path(self.file_of(alias).file).parts[: -statement.level] if statement.level else ()
        )
        return (*folders, *filter(None, (statement.module or "").split(".")), *parts)

    def modules(self, statement: ast.AST) -> Iterator[ParsedFile]:
        """Yield the user's files that an import statement loads."""
        for alias in (x for x in ast.iter_child_nodes(statement) if isinstance(x, ast.alias)):
            plain = isinstance(statement, ast.Import)
            path = tuple(alias.name.split(".")) if plain else self.imported(alias)
            yield from filter(None, (self._module(path[: n + 1]) for n in range(len(path))))

    @functools.cached_property
    def methods(self) -> dict[str, list[ast.FunctionDef]]:
        """Return the methods of the user's classes, by name."""
        found = collections.defaultdict(list)
        for node in self._owners:
            if isinstance(node, ast.FunctionDef) and isinstance(self.parent(node), ast.ClassDef):
                found[node.name].append(node)
        return dict(found)

    @functools.cached_property
    def _calls(self) -> dict[str, list[ast.Call]]:
        found = collections.defaultdict(list)
        for call in (call for file in self.files for call in file.calls):
            found[self.called(call)].append(call)
        return found

    @functools.cached_property
    def _references(self) -> dict[ast.AST, list[Any]]:
        found = collections.defaultdict(list)
        for node in self._owners:
            counts = isinstance(node, ast.Attribute) or not bound_name(node)
            for binding in self._bindings(node, ()) if counts else ():
                found[binding].append(node)
        return found

    def _bindings(self, node: Any, seen: tuple[Any, ...]) -> list[Any]:
        if isinstance(node, ast.Name):
            file = self.file_of(node)
            return self._variable(file, *file.scopes.variable(node), seen)
        if isinstance(node, ast.Attribute):
            owners = self._bindings(node.value, seen)
            return [x for each in owners for x in self._member(self._path(each), node.attr, seen)]
        return []

    def _variable(
        self, file: ParsedFile, scope: Any, name: str, seen: tuple[Any, ...]
    ) -> list[Any]:
        if (scope, name) in seen:  # modules that import each other
            return []
        seen, found = (*seen, (scope, name)), []
        for binding in file.scopes.bindings.get((scope, name), ()):
            path = self.imported(binding) if isinstance(binding, ast.alias) else ()
            found += (path and self._member(path[:-1], path[-1], seen)) or [binding]
        for star in self._stars(file) if scope is file.tree else ():
            found += self._member(self.imported(star)[:-1], name, seen)
        return found

    def _path(self, binding: Any) -> tuple[str, ...]:
        if isinstance(binding, ast.Module):
            return _module_path(self.file_of(binding))
        return self.imported(binding) if isinstance(binding, ast.alias) else ()

    def _member(self, path: tuple[str, ...], name: str, seen: tuple[Any, ...]) -> list[Any]:
        if (file := self._module(path)) and (found := self._variable(file, file.tree, name, seen)):
            return found
        return [inner.tree] if (inner := self._module((*path, name))) and (path or seen) else []

    def _find_module(self, path: tuple[str, ...]) -> ParsedFile | None:
        if not path or path[0] in (*FRAMEWORKS, "numpy", *sys.stdlib_module_names):
            return None
        return next((x for x in self.files[1:] if _module_path(x)[-len(path) :] == path), None)

    def _stars(self, file: ParsedFile) -> list[ast.alias]:
        return file.scopes.bindings.get((file.tree, "*"), [])


def _module_path(file: ParsedFile) -> tuple[str, ...]:
    return tuple(part for part in Path(file.file).with_suffix("").parts if part != "__init__")


names_of = functools.lru_cache(maxsize=8)(Names)
