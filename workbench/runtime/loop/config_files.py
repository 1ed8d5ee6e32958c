"""Notes which config files a script reads, and gives it their edited texts in their place."""

import builtins
import io
import os
import pathlib
import sys
from collections.abc import Mapping
from typing import Any

from workbench.runtime import guard
from workbench.runtime.guard_records import is_own_file

SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg")
LARGEST_BYTES, MOST_FILES = 100_000, 20  # beyond these it is data


class ConfigReads:
    """Listens, for good, to the files that are opened."""

    def __init__(self) -> None:
        self._opened: dict[str, None] = {}
        sys.addaudithook(self._hear)

    def files(self) -> tuple[str, ...]:
        """Return the user's own config files that have been read, and not written, so far."""
        own = (x for x in list(self._opened) if is_own_file(x) and not guard.was_written(x))
        return tuple(x for x in own if os.path.isfile(x) and os.path.getsize(x) < LARGEST_BYTES)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and len(self._opened) < MOST_FILES and (path := _config(arguments[0])):
            self._opened[path] = None


def serve_edited(texts: Mapping[str, str]) -> None:
    """Make `open` read these texts for the config files among them. No file is written."""
    edited = {os.path.realpath(path): text for path, text in texts.items() if _config(path)}
    if not edited:
        return
    real_open = builtins.open

    def opened(file: Any, mode: str = "r", buffering: int = -1, *args: Any, **kwargs: Any) -> Any:
        path = _config(file)
        if not path or os.path.realpath(path) not in edited or set(mode) - set("rtb"):
            return real_open(file, mode, buffering, *args, **kwargs)
        content = io.BytesIO(edited[os.path.realpath(path)].encode("utf-8", "surrogateescape"))
        content.name = file
        return content if "b" in mode else io.TextIOWrapper(content, *args, **kwargs)

    builtins.open = io.open = pathlib.Path.open = opened  # type: ignore[assignment,method-assign]


def _config(file: Any) -> str | None:
    named = isinstance(file, str | os.PathLike) and os.fsdecode(file).lower().endswith(SUFFIXES)
    return os.path.abspath(os.fsdecode(file)) if named else None
