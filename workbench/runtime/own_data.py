"""Looks inside the user's dataset function: its stages, their lines, and its source."""

import ast
import contextlib
import inspect
import linecache
import textwrap
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from workbench.common.user_files import is_users_file
from workbench.outline.job import FunctionSource
from workbench.runtime.capture.recorder import Recorder


def recorder_for(folder: Path) -> Recorder:
    """Start a recorder. `folder` holds the generated script, which is not the user's."""
    ours = (str(folder), str(Path(__file__).parents[1]))
    recorder = Recorder(lambda file: is_users_file(file) and not file.startswith(ours))
    recorder.install()
    return recorder


def is_readable(data: Any) -> bool:
    """Tell whether `fit` could take it."""
    if isinstance(data, tf.data.Dataset | keras.utils.PyDataset | Iterator):
        return True
    parts = [part for part in keras.tree.flatten(data) if part is not None]
    return bool(parts) and all(len(getattr(part, "shape", ())) for part in parts)


def source_of(function: Any) -> FunctionSource | None:
    """Return a function's source, if it is a plain `def` whose text is what was compiled."""
    if not isinstance(function, types.FunctionType) or hasattr(function, "__wrapped__"):
        return None
    code = function.__code__
    lines = linecache.getlines(code.co_filename)[code.co_firstlineno - 1 :]
    with contextlib.suppress(SyntaxError, IndexError):
        text = "".join(inspect.getblock(lines))
        node = ast.parse(textwrap.dedent(text)).body[0]
        plain = isinstance(node, ast.FunctionDef) and not node.decorator_list
        rebinds = any(isinstance(each, ast.Global | ast.Nonlocal) for each in ast.walk(node))
        if plain and not rebinds:
            again = compile(ast.Module([node], []), code.co_filename, "exec").co_consts
            bodies = [each for each in again if isinstance(each, types.CodeType)]
            if _words(bodies[-1]) == _words(code):
                return FunctionSource(code.co_filename, code.co_firstlineno, text)
    return None


def _words(code: types.CodeType) -> set[str]:
    """Return its names and numbers, which do not depend on where it was compiled."""
    words = {*code.co_names, *code.co_varnames, *code.co_freevars}
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            words |= _words(constant)
        elif isinstance(constant, int | float | tuple):
            words.add(repr(constant))
    return words
