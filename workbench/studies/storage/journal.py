"""Keeps a workbench's results, and saves them as they arrive."""

import contextlib
import itertools
import json
import os
import platform
import re
import time
import uuid
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from workbench.common import machine
from workbench.common.drawing import Result, to_plain
from workbench.common.folders import cache_folder
from workbench.common.masking import masked
from workbench.common.writing import OwnFiles, atomic_write, tell
from workbench.errors import WorkbenchError
from workbench.measure.results import Comparison, Run
from workbench.outline.hardware import Hardware
from workbench.outline.script import Script
from workbench.studies.storage.format import document_of, read_study, saved_form
from workbench.studies.storage.migration import former_studies
from workbench.studies.storage.study import Study

KEPT_STUDIES = 200


@dataclass(frozen=True)
class _Entry:
    result: Result
    saved: dict[str, Any]  # masked once, since the study is saved after each result
    config: dict[str, Any] | None  # masked too, and left out where the result has its own


class Journal:
    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware
        self._name = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}.json"
        self._entries: list[_Entry] = []
        self._date: str | None = None
        self._resumed: tuple[Study, Script] | None = None  # with the script at its start
        self.totals: tuple[Comparison, ...] = ()  # against the start
        self._chosen_file: Path | None = None
        self._studies, self._reports = OwnFiles(), OwnFiles()
        self._last_saved = b""
        self._machine: dict[str, Any] = {}
        self._unasked = 0  # entries that alone are not worth a file, which would hide the last one
        self.start_key: str | None = None  # of the script before any toggle, where it is known

    def add_unasked(self, run: Run) -> None:
        self._unasked += 1
        self.add(run)

    def add(self, result: Result, config: Mapping[str, Any] | None = None) -> None:
        own = isinstance(result, Run | Comparison)
        saved, plain = masked((saved_form(result), None if own else to_plain(config)))
        self._entries.append(_Entry(result, saved, plain))
        self._date = time.strftime("%Y-%m-%dT%H:%M:%S%z")

    def add_total(self, result: Comparison) -> None:
        self.add(result)
        self.totals += (result,)

    def take_over(self, study: Study, start: Script) -> None:
        """Put a saved study's results ahead of ours. Its own file is left as it is."""
        saved = zip(study.results, masked(study.to_dict()["results"]), strict=True)
        earlier = [_Entry(x, form, masked(to_plain(study.config_of(x)))) for x, form in saved]
        forms = [entry.saved for entry in earlier]
        # It may be this workbench's own. Its comparisons stay even so, since redo refers to them.
        own = (e for e in self._entries if isinstance(e.result, Comparison) or e.saved not in forms)
        self._entries = [*earlier, *own]
        self.totals, self._resumed = (*study._totals, *self.totals), (study, start)
        self._date = self._date or study.date

    def latest_with(self, *keys: str) -> Study | None:
        """Return another workbench's newest study on this machine that began with such a key.

        One that only looked at the job does not hide one that changed it.
        """
        wanted, found = re.compile(f'"key": "({"|".join(keys)})"'.encode()), None
        with contextlib.suppress(OSError, WorkbenchError):
            for file in reversed(_saved_automatically()):
                with contextlib.suppress(OSError, WorkbenchError):
                    if file.name == self._name or not wanted.search(file.read_bytes()):
                        continue
                    study = read_study(file)
                    if study.machine == _describe_machine(self._hardware):
                        if not all(isinstance(each, Run) for each in study.results):
                            return study
                        found = found or study
        return found

    def study(
        self,
        job: Mapping[str, Any],
        config: Mapping[str, Any],
        history: Sequence[Comparison],
        compared: Comparison | None = None,
    ) -> Study:
        self._machine = self._machine or _describe_machine(self._hardware)
        totals, entries = self.totals, list(self._entries)  # another thread may be adding one
        results = tuple(entry.result for entry in entries)
        configs = tuple(entry.config for entry in entries)
        places = {id(result): index for index, result in enumerate(results)}
        key, diff = self._key_and_diff(history)
        job = {**job, "key": key} if key else job
        job = {**job, "compared": places[id(compared)]} if compared else job
        document = document_of(
            {
                "job": masked(dict(job)),
                "machine": self._machine,
                "date": self._date,
                "config": masked(to_plain(config)),
                "diff": masked(diff),
                "history": [places[id(result)] for result in history],
                "totals": [places[id(result)] for result in totals],
                "results": [entry.saved for entry in entries],
                "configs": list(configs),
            }
        )
        return Study(
            job, self._machine, config, diff, results, tuple(history), document, self._reports,
            self._date, totals, configs,
        )  # fmt: skip

    def _key_and_diff(self, history: Sequence[Comparison]) -> tuple[str | None, str]:
        """Return the key of the script at the start, and the diff since then.

        After an edit, the key is that of the program as the edit has left it.
        """
        if not history:
            return self.start_key, ""
        if edits := [row for row in history if row.is_of_versions]:
            rows = [row for row in history if row.is_in_force]
            if rows[0]._plans and rows[-1]._plans:
                diff = rows[-1]._plans[1].script.diff_from(rows[0]._plans[0].script)
            else:  # a saved row has its diff, but not its scripts
                diff = "\n".join(x.diff for x in rows if x.diff and "apply" not in x.changes)
            return edits[-1].after.source, diff
        plans = [each._plans for each in history if each._plans and each.verdict != "failed"]
        start = plans[0][0].script if plans else None
        if self._resumed and any(history[0] is each for each in self._resumed[0].history):
            saved, start = self._resumed
            if not plans:  # a saved toggle has its diff, but not its scripts
                whole = len(history) >= len(saved.history)
                return start.key, saved.diff if whole else "\n".join(r.diff for r in history)
        return (start.key, plans[-1][1].script.diff_from(start)) if start else (None, "")

    def save_as(self, study: Study, path: Path) -> None:
        if path != self._chosen_file and path.is_file() and path.stat().st_size:
            try:
                read_study(path)
            except WorkbenchError as error:
                raise WorkbenchError(f"{error} Save under another name.") from None
        self._studies.replace(path, _encoded(study))
        self._chosen_file = path

    def keep_current(self, study: Study) -> None:
        """Save the study. A failure is only a warning, so that the result reaches the user."""
        if len(self._entries) <= self._unasked and not (self._chosen_file or self._resumed):
            return
        if (content := _encoded(study)) == self._last_saved:
            return
        first, self._last_saved = not self._last_saved, content
        for save in (self._save_in_cache, self._update_chosen_file):
            try:
                save(content)
            except WorkbenchError as error:
                self._last_saved = b""
                warnings.warn(f"The study was not saved. {error}", stacklevel=2)
        if first:
            with contextlib.suppress(OSError, WorkbenchError):
                for old in _by_age(cache_folder("studies").glob("*.json"))[:-KEPT_STUDIES]:
                    old.unlink()

    def _save_in_cache(self, content: bytes) -> None:
        atomic_write(cache_folder("studies") / self._name, content)

    def _update_chosen_file(self, content: bytes) -> None:
        """Write the user's chosen file, or NAME-2.json if it has become somebody else's."""
        if not (chosen := self._chosen_file) or self._studies.update(chosen, content):
            return
        others = (chosen.with_stem(f"{chosen.stem}-{number}") for number in itertools.count(2))
        self._chosen_file = next(
            path for path in others if not path.exists() and self._studies.update(path, content)
        )
        tell(f"Something else wrote {chosen.name}, so this study goes on in {self._chosen_file}")


def load(path: str | os.PathLike[str] | None = None) -> Study:
    """Open a saved study.

    Args:
        path: A file that `Workbench.save` wrote. By default, the latest study that was saved
            automatically.
    """
    if path is None:
        if not (saved := _saved_automatically()):
            raise WorkbenchError(f"No study has been saved in {cache_folder('studies')} yet.")
        path = saved[-1]
    if not isinstance(path, str | os.PathLike):
        raise WorkbenchError(f"load takes the path of a saved study. Received: {path!r}.")
    return read_study(Path(path).expanduser())


def _saved_automatically() -> list[Path]:
    return _by_age([*former_studies(), *cache_folder("studies").glob("*.json")])


def _by_age(files: Iterable[Path]) -> list[Path]:
    return sorted(files, key=lambda file: file.stat().st_mtime_ns)


def _encoded(study: Study) -> bytes:
    return json.dumps(study.to_dict(), allow_nan=False).encode()


def _describe_machine(hardware: Hardware) -> dict[str, Any]:
    versions = hardware.python.versions()  # the workers'
    with contextlib.suppress(metadata.PackageNotFoundError):
        versions["tuning-workbench"] = metadata.version("tuning-workbench")
    return {
        "cpu": machine.cpu_name(),
        "cores": hardware.cores,
        "memory": machine.memory_limit(),
        "gpu": hardware.gpu,
        "system": f"{platform.system()} {platform.machine()}",
        **versions,
    }
