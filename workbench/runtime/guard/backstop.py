"""Stops the script at a write of Python's that was not redirected, and names the line."""

import functools
import os
import sys
from collections.abc import Sequence
from typing import Any

from workbench.runtime.guard.paths import WRITING_FLAGS, is_device, is_exclusive, is_within
from workbench.runtime.guard.refusal import refuse
from workbench.runtime.guard.shadow import ShadowTree

# For each event: where its paths stand, each with the place of its folder's descriptor.
_NAME_EVENTS = {
    "os.mkdir": {0: 2},
    "os.remove": {0: 1},
    "os.rmdir": {0: 1},
    "os.rename": {0: 2, 1: 3},
    "os.link": {1: 3},
    "os.symlink": {1: 2},
}
_FILE_EVENTS = {"open", "os.truncate", "os.chmod", "os.chown", "os.utime", "os.setxattr"}
_WATCHED = {*_NAME_EVENTS, *_FILE_EVENTS}


def install(tree: ShadowTree, real: Sequence[str]) -> None:
    def check(path: Any, folder: int, follow: bool) -> None:
        if isinstance(path, int):
            return
        name = os.fsdecode(path)
        if folder >= 0:
            name = os.path.join(f"/proc/self/fd/{folder}" if sys.platform == "linux" else "/", name)
        target = tree.resolve(name, follow)
        if not (is_within(target, real) or (follow and is_device(target))):
            refuse(
                f"writes to {tree.shown(os.fsdecode(path))} in a way that cannot be redirected on "
                "this system. Nothing was written. Use open(), or leave the line out while tuning."
            )

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event not in _WATCHED or (event == "open" and not args[2] & WRITING_FLAGS):
            return
        if event in _FILE_EVENTS:
            folder = args[-1] if event in ("os.chmod", "os.chown", "os.utime") else -1
            check(args[0], folder, follow=not (event == "open" and is_exclusive(args[2])))
        else:
            for position, folder in _NAME_EVENTS[event].items():
                check(args[position], args[folder], follow=False)

    @functools.wraps(located_open := os.open)
    def open_(path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
        if dir_fd is not None and flags & WRITING_FLAGS:  # which the audit event leaves out
            check(path, dir_fd, follow=not is_exclusive(flags))
        return located_open(path, flags, mode, dir_fd=dir_fd)

    os.open = open_
    sys.addaudithook(audit)
