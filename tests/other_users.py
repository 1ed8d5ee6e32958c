"""Runs Python as a user who is not root."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.warm_start.plugin import python_path

USER = 61003
AS_USER = {"user": USER, "group": USER, "extra_groups": []}


def python_for_all(folder):
    """Return a Python that any user can run, and the variables with which it finds this code."""
    if os.getuid():
        pytest.skip("only root can act as another user")
    code = [Path(__file__).parents[1], Path(sysconfig.get_path("purelib"))]
    if not all(map(_is_open, code)):
        pytest.skip("other users cannot read this checkout")
    variables = {"PYTHONPATH": python_path(*code)}
    if _is_open(base := Path(sys.base_prefix)):
        return Path(sys.executable).resolve(), variables
    unused = shutil.ignore_patterns("site-packages", "test", "config-*", "include", "*.opt-?.pyc")
    copy = shutil.copytree(base, folder / "python", symlinks=True, ignore=unused)
    return copy / "bin" / "python3", variables | {"LD_LIBRARY_PATH": str(copy / "lib")}


def give_to_user(folder):
    for parent, folders, files in os.walk(folder):
        for path in (parent, *(os.path.join(parent, name) for name in folders + files)):
            if os.lstat(path).st_uid != USER:
                os.lchown(path, USER, USER)


def _is_open(path):
    return all(parent.stat().st_mode & 1 for parent in (path, *path.parents))
