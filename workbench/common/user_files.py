"""Tells the user's own source files from those of Python and of installed libraries."""

import functools
import os
import site
import sysconfig
from pathlib import PurePath

LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages"})


def is_users_file(file: str) -> bool:
    if not file:
        return False
    if file.startswith(_libraries()):
        return False
    # Those of another environment may be on the path too.
    return LIBRARY_FOLDERS.isdisjoint(PurePath(file).parts)


@functools.cache
def _libraries() -> tuple[str, ...]:
    installed = [sysconfig.get_path(name) for name in ("purelib", "platlib")]
    folders = [os.path.dirname(os.__file__), site.getusersitepackages(), *installed]
    return tuple(os.path.join(folder, "") for folder in folders)
