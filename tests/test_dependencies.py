"""Whatever the package imports, pyproject.toml names."""

import ast
import re
import sys
from importlib import metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Modules that need not be installed here, with the package that provides each.
OPTIONAL = {"nvidia": "nvidia-dali-cuda120"}
FROM_THE_HOST = "google.colab"


def imported_modules():
    for file in (ROOT / "workbench").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module


def package_name(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def test_every_imported_package_is_declared():
    tomllib = pytest.importorskip("tomllib")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for name, each in project["optional-dependencies"].items() if name != "dev"]
    declared = {package_name(x) for each in (project["dependencies"], *extras) for x in each}
    providers = metadata.packages_distributions() | {k: [v] for k, v in OPTIONAL.items()}
    modules = {name.partition(".")[0] for name in imported_modules() if name != FROM_THE_HOST}
    modules -= {"workbench", *sys.stdlib_module_names}
    assert "tensorflow" in modules
    assert {x for x in modules if not declared & set(map(package_name, providers[x]))} == set()
