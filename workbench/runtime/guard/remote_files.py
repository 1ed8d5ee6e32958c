"""Keeps writes to gs:// and other URLs on this machine, where the script can read them back."""

import glob
import os
import re
from collections.abc import Callable

from workbench.runtime.guard.paths import is_within
from workbench.runtime.guard.shadow import Use
from workbench.runtime.guard.trial import TrialState

_REMOTE = re.compile(r"(?!ram:|file:)([a-z][a-z0-9+]*)://([^/]*)(.*)", re.DOTALL)


class RemoteFiles:
    def __init__(self, trial: TrialState, on_read: Callable[[], None]) -> None:
        self._trial, self._on_read = trial, on_read
        self.root = os.path.join(trial.scratch, "remote")
        self.written = False
        self._folders: set[str] = set()  # that the script has made, or has written into whole

    def locate(self, path: str, use: Use) -> str:
        """Return the local copy of a URL that is being written, or was. Other paths stay."""
        if "://" not in path or not (url := _REMOTE.fullmatch(path)):
            return path
        if is_within(path, [name for name in self._trial.allowed if "://" in name]):
            return path
        local = self.root + os.path.normpath(f"/{url[1]}/{url[2]}/{url[3]}")
        if use is Use.READ:
            if self.written and self._was_written(local):
                return local
            self._on_read()
            return path
        bucket = f"{url[1]}://{url[2]}"
        self._trial.hold_back(f"writes to {bucket}", bucket)
        self.written = True
        os.makedirs(os.path.dirname(local), exist_ok=True)
        if use in (Use.CREATE, Use.UPDATE):
            self._folders.add(local)
        elif use in (Use.UNLINK, Use.DELETE_TREE) and not os.path.exists(local):
            os.close(os.open(local, os.O_CREAT, 0o600))  # so that there is something to delete
        return local

    def shown(self, path: str) -> str:
        """Return a local copy's URL."""
        if not path.startswith(self.root + "/"):
            return path
        return path.removeprefix(self.root + "/").replace("/", "://", 1)

    def _was_written(self, local: str) -> bool:
        if os.path.isdir(local):
            return local in self._folders
        # It may be a pattern, or the prefix of a checkpoint's files.
        pattern = glob.escape(self.root) + local.removeprefix(self.root)
        found = [local, *glob.glob(pattern), *glob.glob(pattern + ".index")]
        return any(map(os.path.isfile, found))
