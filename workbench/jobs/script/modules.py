"""Finds the files of the user's modules, without importing any of them."""

import ast
import os
import sys
from collections.abc import Callable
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
            f"A module is named as after `python -m`, such as flowers.train. Received: {name!r}."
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
    folder, found, texts = main.path.resolve().parent, [], [main.text]
    while texts:
        for node in ast.walk(syntax.parse(texts.pop())):
            names = []
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names = [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
            for stem in (name.replace(".", "/") for name in names):
                for file in (folder / f"{stem}.py", folder / stem / "__init__.py"):
                    if Path(copy_of(file) or file).is_file() and file not in found:
                        found.append(file)
                        try:
                            texts.append(open_source(file, copy_of(file)).text)
                        except WorkbenchError:
                            continue  # an import that the script never reaches
    return found
