"""What runs inside a worker must import in an environment that has only TensorFlow."""

import ast
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
RUNTIME = ROOT / "workbench" / "runtime"


def imported_at_once(node):
    """The names that a module imports as it loads: not in a function, nor only for types."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import):
            yield from (alias.name for alias in child.names)
        elif isinstance(child, ast.ImportFrom):
            yield from (f"{child.module}.{alias.name}" for alias in child.names)
        elif isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING":
            continue
        elif not isinstance(child, ast.FunctionDef):
            yield from imported_at_once(child)


def libraries_needed(*files):
    """Each third-party package that these files load, with a file that imports it."""
    found, seen, todo = {}, set(), list(files)
    while todo:
        if (file := todo.pop()) in seen or not file.is_file():
            continue
        seen.add(file)
        todo += [folder / "__init__.py" for folder in file.parents if ROOT in folder.parents]
        for name in imported_at_once(ast.parse(file.read_text())):
            top, *_ = parts = name.split(".")
            if top == "workbench":
                for path in (ROOT.joinpath(*parts), ROOT.joinpath(*parts[:-1])):
                    todo += [path.with_suffix(".py"), path / "__init__.py"]
            elif top not in sys.stdlib_module_names:
                found[top] = str(file.relative_to(ROOT))
    return found


def test_a_worker_needs_only_numpy_tensorflow_and_keras():
    needed = libraries_needed(ROOT / "workbench/workers/server.py", *RUNTIME.rglob("*.py"))
    assert "tensorflow" in needed
    assert {k: v for k, v in needed.items() if k not in ("numpy", "tensorflow", "keras")} == {}


@pytest.mark.parametrize("module", ["requests.py", "protocol.py", "kernel.py"])
def test_the_protocol_needs_only_the_standard_library(module):
    assert libraries_needed(RUNTIME / module) == {}
