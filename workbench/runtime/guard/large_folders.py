"""The folders of a shadow tree that are too large to fill with stand-ins at once.

An entry of such a folder gets its stand-in when a write first passes through it. The records are
files, since all of a script's processes share one tree.
"""

import contextlib
import hashlib
import os
import shutil

from workbench.runtime.guard.paths import link_target


class LargeFolders:
    """The on-disk record of the large folders, each named by its path in the tree."""

    def __init__(self, records: str) -> None:
        self._records = records
        os.makedirs(records, exist_ok=True)

    def add(self, path: str, real: str) -> None:
        record = self._record(path)
        os.makedirs(f"{record}/touched")
        os.symlink(path or "/", f"{record}/path")
        os.symlink(real, f"{record}/real")

    def remove(self, path: str) -> None:
        shutil.rmtree(self._record(path))

    def paths(self) -> list[str]:
        links = (f"{self._records}/{name}/path" for name in os.listdir(self._records))
        return [path.rstrip("/") for path in map(link_target, links) if path]

    def real(self, path: str) -> str:
        """Return the user's folder behind this one, or "" if this one is not large."""
        return link_target(f"{self._record(path)}/real")

    def touch(self, path: str, name: str) -> bool:
        """Mark an entry as one for which only the tree counts. Return whether that is new."""
        with contextlib.suppress(FileExistsError):
            os.symlink(".", f"{self._record(path)}/touched/{name}")
            return True
        return False

    def is_touched(self, path: str, name: str) -> bool:
        return os.path.lexists(f"{self._record(path)}/touched/{name}")

    def touched(self, path: str) -> set[str]:
        return set(os.listdir(f"{self._record(path)}/touched"))

    def _record(self, path: str) -> str:
        return f"{self._records}/{hashlib.sha256(os.fsencode(path)).hexdigest()[:32]}"
