"""The source of functions written in a notebook, with all that they use, as one function."""

import ast
import builtins
import functools
import inspect
import io
import linecache
import os
import symtable
import sys
import tokenize
import types
from collections.abc import Iterator, Mapping
from typing import Any

from workbench.common import syntax
from workbench.common.user_files import is_users_file
from workbench.knobs.values import Literal

LONGEST_LITERAL = 200
CAPTURED = "captured"


class NoSource(Exception):
    """This code cannot be written out faithfully. The message says why."""


class OwnSource:
    """The user's code as one function, `your_code`, so its names cannot clash with a script."""

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self.captured: dict[str, Any] = {}  # values that have no literal
        self._bound: dict[str, Any] = {}
        self._imports: list[str] = []
        self._values: list[str] = []
        self._definitions: list[str] = []
        results = [self._expression(name, value) for name, value in roots.items()]
        parts = ["\n".join(dict.fromkeys(self._imports)), "\n".join(self._values)]
        parts += [*self._definitions, f"return {', '.join(results)}"]
        body = _indent("\n\n".join(filter(None, parts)))
        self.text = (
            f"def your_code({CAPTURED if self.captured else ''}):\n"
            f'    """Your own code, as it stood when this script was written."""\n{body}'
        )

    def _expression(self, argument: str, value: Any) -> str:
        if isinstance(value, dict):
            items = (f"{key!r}: {self._expression(key, each)}" for key, each in value.items())
            return f"{{{', '.join(items)}}}"
        name = getattr(value, "__name__", "")
        name = name if name.isidentifier() else argument
        if not name.isidentifier():
            raise NoSource(f"{argument} has no name")
        self._bind(name, value)
        return name

    def _bind(self, name: str, value: Any) -> None:
        if name == CAPTURED or self._bound.get(name, value) is not value:
            raise NoSource(f"the name {name!r} stands for two things")
        if name in self._bound:
            return
        self._bound[name] = value
        if isinstance(value, types.ModuleType):
            self._import_module(name, value)
        elif type(value) is functools.partial and not value.args:
            self._define_partial(name, value)
        elif found := _find_definition(value):
            self._define(name, value, *found)
        elif _is_importable(value):
            alias = "" if name == value.__name__ else f" as {name}"
            self._imports.append(f"from {value.__module__} import {value.__name__}{alias}")
        elif _has_short_literal(value):
            self._values.append(f"{name} = {value!r}")
        else:
            self.captured[name] = value
            self._values.append(f"{name} = {CAPTURED}[{name!r}]")

    def _import_module(self, name: str, module: types.ModuleType) -> None:
        top = sys.modules.get(module.__name__.partition(".")[0])
        if is_users_file(file := getattr(top, "__file__", None) or ""):
            folder = os.path.dirname(os.path.dirname(file) if hasattr(top, "__path__") else file)
            self._imports[:0] = ["import sys", f"sys.path.append({folder!r})"]
        self._imports.append(
            f"import {module.__name__}" + f" as {name}" * (name != module.__name__)
        )

    def _define_partial(self, name: str, value: functools.partial[Any]) -> None:
        self._bind("functools", functools)
        arguments = [self._expression(f"{name}_function", value.func)]
        for key, each in value.keywords.items():
            self._bind(f"{name}_{key}", each)
            arguments.append(f"{key}={name}_{key}")
        self._definitions.append(f"{name} = functools.partial({', '.join(arguments)})")

    def _define(self, name: str, value: Any, node: Any, source: str) -> None:
        if any(isinstance(part, ast.Global | ast.Nonlocal) for part in ast.walk(node)):
            raise NoSource(f"{name} assigns to an outer variable")
        own_name = getattr(node, "name", name)
        if own_name != name:
            self._bind(own_name, value)
            self._definitions.append(f"{name} = {own_name}")
            return
        scope = _scope_of(value)
        for used in sorted(set(_free_names(symtable.symtable(source, name, "exec")))):
            if used in scope:
                self._bind(used, scope[used])
            elif not hasattr(builtins, used) and used != name:
                raise NoSource(f"{name} uses {used!r}, which is gone")
        _check_defaults(name, value, node, scope)
        for part in ast.walk(node):  # `import PIL.Image` binds only PIL
            dotted = ast.unparse(part) if isinstance(part, ast.Attribute) else ""
            if dotted in sys.modules and f"import {dotted.partition('.')[0]}" in self._imports:
                self._imports.append(f"import {dotted}")
        self._definitions.append(f"{name} = {source}" if isinstance(node, ast.Lambda) else source)


def _functions_of(value: Any) -> list[types.FunctionType]:
    members = vars(value).values() if isinstance(value, type) else [value]
    inner = (inspect.unwrap(each) for each in members if callable(each))
    functions = (each for each in inner if isinstance(each, types.FunctionType))
    return [each for each in functions if is_users_file(each.__code__.co_filename)]


def _find_definition(value: Any) -> tuple[Any, str] | None:
    """The syntax node and the source of a function or class that the user wrote."""
    if not (functions := _functions_of(value)):
        return None
    code = functions[0].__code__
    text = "".join(linecache.getlines(code.co_filename))
    try:
        nodes = [node for node in ast.walk(syntax.parse(text)) if _defines(node, value, code)]
    except SyntaxError:
        nodes = []
    if len(nodes) != 1:
        raise NoSource(f"the source of {code.co_name} is not at hand")
    node: Any = nodes[0]
    if isinstance(node, ast.Lambda):
        return (node, ast.unparse(node)) if value is functions[0] else None
    if not isinstance(value, type) and value is not functions[0] and not node.decorator_list:
        return None  # wrapped after its definition
    lines = text.split("\n")[_first_line(node) - 1 : node.end_lineno]
    return node, _indent("\n".join(lines), -node.col_offset)


def _defines(node: ast.AST, value: Any, code: types.CodeType) -> bool:
    if isinstance(value, type):
        named = isinstance(node, ast.ClassDef) and node.name == value.__name__
        return named and node.lineno <= code.co_firstlineno <= node.end_lineno  # type: ignore[attr-defined]
    is_function = isinstance(node, ast.FunctionDef | ast.Lambda)
    named = is_function and getattr(node, "name", "<lambda>") == code.co_name
    return named and _first_line(node) == code.co_firstlineno


def _first_line(node: Any) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _scope_of(value: Any) -> dict[str, Any]:
    functions = _functions_of(value)
    scope = dict(functions[0].__globals__)
    for function in functions:
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        scope.update({name: cell.cell_contents for name, cell in cells})
    return scope


def _free_names(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced())
    for child in table.get_children():
        yield from _free_names(child)


def _check_defaults(name: str, value: Any, node: Any, scope: Mapping[str, Any]) -> None:
    """Refuse a function if the variable behind a default has changed since its definition."""
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        actual = _functions_of(value)[0].__defaults__ or ()
        for written, default in zip(node.args.defaults, actual, strict=False):
            if isinstance(written, ast.Name) and scope.get(written.id, default) is not default:
                raise NoSource(f"{written.id} has changed since {name} was defined")


def _is_importable(value: Any) -> bool:
    module = sys.modules.get(getattr(value, "__module__", None) or "")
    name = getattr(value, "__name__", None)
    if not module or module.__name__ == "__main__" or not isinstance(name, str):
        return False
    return getattr(module, name, None) is value and not is_users_file(
        vars(module).get("__file__", "")
    )


def _has_short_literal(value: Any) -> bool:
    if hasattr(value, "__len__") and type(value) in (list, tuple) and len(value) > LONGEST_LITERAL:
        return False
    try:
        return repr(Literal().accept(value)) == repr(value) and len(repr(value)) <= LONGEST_LITERAL
    except ValueError:
        return False


def _indent(source: str, columns: int = 4) -> str:
    """Shift the code, but not the inside of a string that spans lines."""
    inside: set[int] = set()
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        inside.update(range(token.start[0], token.end[0]))
    return "\n".join(
        line
        if number in inside or not line.strip()
        else " " * columns + line.removeprefix(" " * -columns)
        for number, line in enumerate(source.split("\n"))
    )
