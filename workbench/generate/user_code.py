"""The user's functions and models, captured in a form that a script can load."""

import ast
import contextlib
import hashlib
import inspect
import io
import linecache
import marshal
import os
import pickle
import sys
import types
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from workbench.common import syntax
from workbench.common.user_files import is_users_file
from workbench.errors import WorkbenchError

REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class UserCode:
    name: str
    path: Path
    digest: str
    in_file: bool = False  # `name` is defined in the Python file `path`; else `path` is a pickle
    parameters: Mapping[str, Any] = field(default_factory=dict)
    value: Any = field(default=None, compare=False, repr=False)  # the object that was pickled
    is_data: bool = False  # arrays or a Sequence, and no function
    has_bytecode: bool = False  # which only this version of Python can load


def capture(function: Any, argument: str, folder: Path) -> UserCode:
    """Capture the present state of a function, of 'file.py:function' or of data."""
    if isinstance(function, str):
        return _capture_file(function, argument)
    code = capture_object(function, argument, folder)
    if not callable(function):
        arrays = isinstance(function, tuple | dict) or hasattr(function, "shape")
        return replace(code, name="arrays" if arrays else code.name, is_data=True)
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return code
    parameters = {
        name: parameter.default
        for name, parameter in signature.parameters.items()
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }
    return replace(code, parameters=parameters)


def capture_object(value: Any, argument: str, folder: Path) -> UserCode:
    try:
        content, has_bytecode = pickle_with_sources(value)
    except Exception as error:
        culprit = _unpicklable_variable(value)
        what = f"uses the variable {culprit!r}, which" if culprit else "holds something that"
        raise WorkbenchError(
            f"{argument}= {what} cannot be sent to a worker process ({error}). "
            "Create it inside the function."
        ) from None
    digest = _digest(content)
    path = folder / f"{argument}-{digest}.pickle"
    if not path.exists():
        for outdated in folder.glob(f"{argument}-*.pickle"):
            outdated.unlink()
        partial = path.with_suffix(".partial")
        partial.write_bytes(content)
        partial.replace(path)
    name = getattr(value, "__name__", type(value).__name__)
    return UserCode(name, path, digest, value=value, has_bytecode=has_bytecode)


def _digest(code: bytes) -> str:
    """Hash the code, with the environment variables that it names."""
    named = sorted(item for item in os.environb.items() if len(item[0]) > 1 and item[0] in code)
    return hashlib.sha256(code + repr(named).encode()).hexdigest()[:16]


def pickle_with_sources(value: Any) -> tuple[bytes, bool]:
    """The pickle, and whether it holds any bytecode."""
    import cloudpickle

    sources: dict[str, list[str]] = {}
    functions: list[types.CodeType] = []

    class SourceKeeper(cloudpickle.Pickler):
        def reducer_override(self, obj: Any) -> Any:
            if not isinstance(obj, types.CodeType):
                return super().reducer_override(obj)
            functions.append(obj)
            if not os.path.exists(obj.co_filename):  # a notebook cell
                sources[obj.co_filename] = linecache.getlines(obj.co_filename)
            # cloudpickle would drop the file name. Version 2 gives the same bytes every time.
            return marshal.loads, (marshal.dumps(obj, 2),)

    buffer = io.BytesIO()
    with _own_modules_by_value(value):
        SourceKeeper(buffer).dump(value)
    return pickle.dumps((sources, buffer.getvalue())), bool(functions)


@contextlib.contextmanager
def _own_modules_by_value(value: Any) -> Iterator[None]:
    """Pickle the user's modules by value, or a worker would miss assignments since import."""
    import cloudpickle

    owners = value.values() if isinstance(value, dict) else [getattr(value, "func", value)]
    names = {getattr(owner, "__module__", "") for owner in owners}
    modules = [
        module
        for name in names - cloudpickle.list_registry_pickle_by_value()
        if (module := sys.modules.get(name)) and is_users_file(getattr(module, "__file__", ""))
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _unpicklable_variable(function: Any) -> str | None:
    if not isinstance(function, types.FunctionType):
        return None
    used = inspect.getclosurevars(function)
    for name, value in {**used.globals, **used.nonlocals}.items():
        try:
            pickle_with_sources(value)
        except Exception:
            return name
    return None


def absolute_reference(reference: str, argument: str) -> str:
    """Return 'file.py:function' with an absolute path."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise WorkbenchError(
            f"{argument} takes a function or 'file.py:function'. Received: {reference!r}."
        )
    return f"{Path(file).expanduser().absolute()}:{name}"


def _capture_file(reference: str, argument: str) -> UserCode:
    """Capture 'file.py:function' by parsing. Running it would load TensorFlow in the kernel."""
    file, _, name = reference.rpartition(":")
    try:
        source = Path(file).read_bytes()
        tree = syntax.parse(source, file)
    except OSError as error:
        raise WorkbenchError(f"{argument}: cannot read {file}: {error.strerror}.") from None
    except (SyntaxError, ValueError) as error:
        line = (getattr(error, "text", None) or "").strip()
        raise WorkbenchError(f"{argument}: {file} is not valid Python: {error}\n  {line}") from None
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    if name not in functions and name not in _other_names(tree):
        raise WorkbenchError(
            f"{argument}: {file} defines no {name!r}. "
            f"Its functions are: {', '.join(functions) or 'none'}."
        )
    parameters = _parameters(functions[name], tree) if name in functions else {}
    return UserCode(name, Path(file), _digest(source), True, parameters)


def _other_names(tree: ast.Module) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.alias):
            yield node.asname or node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def _parameters(function: ast.FunctionDef, tree: ast.Module) -> dict[str, Any]:
    constants = {
        target.id: node.value
        for node in tree.body
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.lineno < function.lineno
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        if isinstance(target, ast.Name) and node.value
    }

    def value_of(default: ast.expr | None) -> Any:
        if default is None:
            return REQUIRED
        if isinstance(default, ast.Name):
            default = constants.get(default.id, default)
        try:
            return ast.literal_eval(default)
        except (ValueError, TypeError):
            return default  # no plain value, so no knob

    given = function.args
    defaults = ([None] * len(given.args) + given.defaults)[len(given.defaults) :]
    pairs = zip(given.args + given.kwonlyargs, defaults + given.kw_defaults, strict=True)
    return {argument.arg: value_of(default) for argument, default in pairs}
