"""Finds the files of the user's modules, without importing any of them."""

import ast
import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from workbench.common import syntax
from workbench.edit.sources import Source, open_source
from workbench.errors import WorkbenchError


def find_module(name: Any) -> tuple[str, str]:
    """Return the module's full name and its file. For a package that is its `__main__`."""
    if not (isinstance(name, str) and all(part.isidentifier() for part in name.split("."))):
        raise WorkbenchError(
            "Name the module as you would for `python -m`, such as flowers.train. Received: "
            f"{name!r}."
        )
    if name.endswith(".py") and os.path.isfile(name):
        raise WorkbenchError(f"{name} is a file. Give it as the script, or leave out the .py.")
    folders, parts = [os.getcwd(), *sys.path], name.split(".")
    while parts:
        spec = PathFinder.find_spec(parts.pop(0), folders)
        folders = list(spec.submodule_search_locations or ()) if spec else []
        if spec and folders and not parts:
            name, parts = f"{name}.__main__", ["__main__"]
        elif spec and spec.origin and not parts:
            return name, spec.origin
    raise WorkbenchError(
        f"There is no module {name} in {os.getcwd()} or on the import path. Start in the folder "
        "where `python -m` finds it."
    )


def imported_beside(
    main: Source, copy_of: Callable[[Path], str | None] = lambda _: None
) -> list[Path]:
    """Return the modules beside `main` that it imports, directly or through each other.

    `copy_of` gives the file to read in a module's place, if any.
    """
    folder, found = main.path.resolve().parent, []
    waiting = [(folder, main.text)]
    while waiting:
        for stem in _stems_in(*waiting.pop(), folder):
            for file in (stem.with_name(f"{stem.name}.py"), stem / "__init__.py"):
                if Path(copy_of(file) or file).is_file() and file not in found:
                    found.append(file)
                    with contextlib.suppress(WorkbenchError):  # the script may never import it
                        waiting.append((file.parent, open_source(file, copy_of(file)).text))
    return found


def _stems_in(own: Path, text: str, root: Path) -> Iterator[Path]:
    """Yield where each module that a text in the folder `own` imports would lie, below `root`."""
    for node in ast.walk(syntax.parse(text)):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
        start = Path(os.path.normpath(own.joinpath(*[".."] * (level - 1)))) if level else root
        for alias in node.names if start.is_relative_to(root) else ():
            names = [name for name in f"{package}.{alias.name}".split(".") if name]
            yield from (start.joinpath(*names[: count + 1]) for count in range(len(names)))
