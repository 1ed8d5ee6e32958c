"""The kernel's side of the guard: it tells workers what they may do, and reads their records."""

import contextlib
import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from workbench.common.folders import cache_folder
from workbench.errors import WorkbenchError
from workbench.outline.code import Site
from workbench.runtime import guard_records
from workbench.runtime.guard_records import HeldBack
from workbench.runtime.guard_settings import GuardSettings
from workbench.runtime.processes import ThreadStack
from workbench.workers.kept_downloads import KeptDownloads

MOST_NOTES = 12


class GuardLink:
    """The guard's settings and records for all the workers of one workbench."""

    def __init__(self, allow_outside: Any = ()) -> None:
        self.allowed = _checked_names(allow_outside)
        self.in_force: str | None = None  # once a worker has run under a guard
        self.downloads = KeptDownloads()
        self.set_up_folder: Path | None = None  # or else every run pays for its set-up
        self._held: dict[HeldBack, bool] = {}  # and whether the user has been told

    def settings(self) -> GuardSettings:
        shared = (str(cache_folder("running")), str(cache_folder("data")))
        libraries, own = str(self.downloads.of_libraries), str(self.downloads.of_script)
        return GuardSettings(libraries, self.allowed, shared, own, str(self.set_up_folder or ""))

    @property
    def discarded(self) -> tuple[bool, bool]:
        """What is no longer taken from earlier runs, since the script failed with it."""
        return self.downloads.discarded, self.set_up_folder is None

    def collect(
        self, folder: Path, as_written: Callable[[ThreadStack], ThreadStack] = tuple
    ) -> None:
        """Take over what a worker has recorded and downloaded so far.

        `as_written` turns the lines of the text that it ran into those of the user's files.
        """
        if not (in_force := guard_records.read(str(folder), guard_records.IN_FORCE)):
            return
        self.in_force = in_force[0]
        for held in guard_records.read_held_back(str(folder)):
            self._held.setdefault(held._replace(lines=as_written(held.lines)), False)
        self.downloads.take_from(folder)
        self._take_set_up(folder)

    def _take_set_up(self, worker: Path) -> None:
        if not (kept := self.set_up_folder):
            return
        signs = (guard_records.RECALLED, guard_records.FAILED_UNEDITED)
        if all(guard_records.read(str(worker), each) for each in signs):
            self.set_up_folder = None  # a skipped statement did more than could be seen
            return
        with contextlib.suppress(OSError):
            for file in (worker / guard_records.SET_UP).iterdir():
                if file.suffix != ".part":
                    kept.mkdir(exist_ok=True)
                    file.replace(kept / file.name)

    def begin_with(self, script: str) -> None:
        """Forget the last version of the script. `script` is any text that identifies this one."""
        self._held, self.downloads = {}, KeptDownloads(script)

    def notes(self, place: Callable[[Site], str], only_new: bool = False) -> list[str]:
        """Return a sentence for each line that was held back."""
        held = [each for each, told in list(self._held.items()) if not (only_new and told)]
        self._held.update(dict.fromkeys(held, True))
        notes = list(dict.fromkeys(_sentence(each, place) for each in held))
        if len(notes) > MOST_NOTES:
            notes[MOST_NOTES:] = [f"{len(notes) - MOST_NOTES} more actions were held back."]
        return notes


def _sentence(held: HeldBack, place: Callable[[Site], str]) -> str:
    # The caller to name is in the outermost file: those between may be a library on sys.path.
    callers = [line for line in held.lines[1:] if line[0] == held.lines[-1][0]]
    places = list(dict.fromkeys(place(Site(*line)) for line in (*held.lines[:1], *callers)))
    where = places[0] if places else "the script"
    if places[1:]:
        where += f", called from {places[1]},"
    text = f"Held back: {where} {held.action}."
    if held.name:
        text += (
            f" If the script needs that, pass --allow-outside {shlex.quote(held.name)} or "
            f"allow_outside={[held.name]}."
        )
    return text


def _checked_names(names: Any) -> tuple[str, ...]:
    given = [names] if isinstance(names, str | os.PathLike) else names
    if not isinstance(given, Sequence | set | frozenset) or not all(
        isinstance(each, str | os.PathLike) and os.fspath(each).strip() for each in given
    ):
        raise WorkbenchError(
            "allow_outside takes a list of hosts, commands or local sockets, such as "
            f"['db.example.com', 'ffmpeg']. Received: {names!r}."
        )
    texts = [os.path.expanduser(os.fspath(each).strip()) for each in given]
    # The script may run in another folder.
    return tuple(os.path.abspath(text) if _is_path(text) else text for text in texts)


def _is_path(text: str) -> bool:
    return ("/" in text and os.path.exists(text)) or Path(text).is_socket()
