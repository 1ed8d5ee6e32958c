"""What a guarded worker leaves in its folder for the kernel. Needs only the standard library.

These are files, since any of the script's processes may add to them, and may then be killed.
"""

import contextlib
import json
import os
from collections.abc import Iterable
from typing import NamedTuple

from workbench.common.user_files import is_users_file
from workbench.runtime.processes import ThreadStack

HELD_BACK, IN_FORCE, SHARED_MEMORY = "held-back.jsonl", "guard.jsonl", "shared-memory.jsonl"
FAILED_EARLY = "failed-early.jsonl"  # the script failed before it trained
SET_UP = "set-up"  # a folder with the results of its slow statements
RECALLED = "recalled.jsonl"  # it took such results from an earlier run
FAILED_UNEDITED = "failed-unedited.jsonl"  # the script failed as the user wrote it
DOWNLOADED = "downloaded"  # a folder for each download, which mirrors the paths from /
OF_LIBRARY, OF_SCRIPT = ".library", ".script"  # how such a folder's name ends, once it is whole
SHM = "/dev/shm"
_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep


class HeldBack(NamedTuple):
    """Something that the script tried to do outside its trial."""

    lines: ThreadStack  # the user's own
    action: str  # completes a sentence that starts with the line
    name: str  # that would allow it, or "" if nothing does


def users_lines(stack: Iterable[tuple[str, int]]) -> ThreadStack:
    return tuple((file, line) for file, line in stack if is_own_file(file) and file != "<string>")


def is_own_file(file: str) -> bool:
    """Whether a frame in this file is the user's own code."""
    generated = "__autograph_generated" in file or file.startswith("<frozen")
    return is_users_file(file) and not is_ours(file) and not generated


def is_ours(file: str) -> bool:
    return file.startswith(_PACKAGE)


def append(folder: str, name: str, record: object) -> None:
    with contextlib.suppress(OSError), open(os.path.join(folder, name), "a") as file:
        file.write(json.dumps(record) + "\n")


def read(folder: str, name: str) -> list:
    try:
        with open(os.path.join(folder, name)) as file:
            return [json.loads(line) for line in file if line.endswith("\n")]
    except (OSError, ValueError):
        return []


def read_held_back(folder: str) -> list[HeldBack]:
    return [
        HeldBack(tuple(map(tuple, lines)), action, name)
        for lines, action, name in read(folder, HELD_BACK)
    ]
