"""Finds the file that `python -m` would run, without importing any of it."""

import os
import sys
from importlib.machinery import PathFinder
from typing import Any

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
