"""Tells whether files changed, without reading them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple


class Stamp(NamedTuple):
    size: int
    modified: int
    changed: int  # moves even when a copy keeps the old modification time


def stamp(path: str) -> Stamp | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass(frozen=True)
class FolderSnapshot:
    """Files and folders as they were. A folder changes when a file enters or leaves it."""

    stamps: tuple[tuple[str, Stamp | None], ...] = ()

    @classmethod
    def of(cls, paths: Iterable[str]) -> "FolderSnapshot":
        return cls(tuple((path, stamp(path)) for path in paths))

    def __add__(self, other: "FolderSnapshot") -> "FolderSnapshot":
        return FolderSnapshot(self.stamps + other.stamps)

    def total_bytes(self) -> int:
        return sum(found.size for _, found in self.stamps if found)

    def still_holds(self) -> bool:
        return all(stamp(path) == found for path, found in self.stamps)
