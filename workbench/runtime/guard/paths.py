"""Questions about paths that several parts of the guard ask."""

import os
from collections.abc import Iterable

from workbench.runtime.guard_records import SHM

WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


def is_exclusive(flags: int) -> bool:
    """Whether `open` makes a new name with these flags, and so follows no link."""
    return bool(flags & os.O_CREAT and flags & os.O_EXCL)


def is_within(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(folder.rstrip("/") + "/") for folder in folders)


def is_device(path: str) -> bool:
    """Whether it is one of the system's special files, which hold nobody's data."""
    return is_within(path, ["/dev", "/proc"]) and not is_within(path, [SHM])


def link_target(path: str) -> str:
    """Return what a symbolic link holds, or "" for anything else."""
    try:
        return os.readlink(path)
    except (OSError, ValueError):
        return ""
