"""Keeps what a trial downloads in the workbench's cache, for later trials."""

import contextlib
import hashlib
import os
import stat
import time
import uuid
from pathlib import Path

from workbench.common.folders import cache_folder
from workbench.errors import WorkbenchError
from workbench.runtime import guard_records
from workbench.workers.cleanup import remove_folder

UNUSED_SECONDS = 24 * 3600  # after which a script's own go, since each edit leaves a set behind


class KeptDownloads:
    """The cached downloads of libraries, and those of one version of a script."""

    def __init__(self, script: str | None = None) -> None:
        """Key the script's downloads by the text `script`, or else to this object alone."""
        text = uuid.uuid4().hex if script is None else script
        self._key = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:20]
        self.discarded = False  # the script's own were, because it then failed

    @property
    def of_libraries(self) -> Path:
        return cache_folder("downloads", "files")

    @property
    def of_script(self) -> Path:
        return cache_folder("downloads", "scripts") / self._key

    def take_from(self, worker: Path) -> None:
        """Move in what a worker has set aside. After any error it is downloaded again."""
        with contextlib.suppress(OSError, WorkbenchError):
            own = self.of_script
            if own.is_dir():
                os.utime(own)
            if guard_records.read(str(worker), guard_records.FAILED_EARLY) and own.is_dir():
                # As where it takes a folder for a sign that it has filled another one too.
                remove_folder(own)
                self.discarded = True
            for download in (worker / guard_records.DOWNLOADED).glob("*.*"):
                if download.suffix == guard_records.OF_LIBRARY:
                    _merge(download, self.of_libraries)
                elif not (self.discarded or own.exists()):
                    _prune(own.parent)
                    download.rename(own)
                remove_folder(download)


def _merge(source: Path, target: Path) -> None:
    """Move the files over. A new folder goes whole, so that nobody sees half of it."""
    for entry in source.iterdir():
        kept = target / entry.name
        if os.path.lexists(kept) and all(stat.S_ISDIR(x.lstat().st_mode) for x in (entry, kept)):
            _merge(entry, kept)
        else:
            entry.replace(kept)


def _prune(folder: Path) -> None:
    for each in folder.iterdir():
        if time.time() - each.stat().st_mtime > UNUSED_SECONDS:
            remove_folder(each)
