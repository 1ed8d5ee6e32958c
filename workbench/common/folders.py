"""Where the workbench keeps what it builds: a folder that it made and marked as its own."""

import os
import stat
import tempfile
from pathlib import Path

import platformdirs

from workbench.errors import WorkbenchError

NAME = "tuning-workbench"
MARKER = ".tuning-workbench-cache"
# All that version 0.1, which left no marker, put in its cache.
_UNMARKED_CONTENTS = ("data", "downloads", "jupyter", "lab", "running", "studies", "traces")


def cache_folder(*parts: str) -> Path:
    """A folder in this user's private cache, created if needed."""
    for root in _roots():
        try:
            _claim(root)
            root.joinpath(*parts[:1]).mkdir(mode=0o700, exist_ok=True)
            folder = root.joinpath(*parts)
            folder.mkdir(parents=True, exist_ok=True)
            return folder
        except OSError as error:
            problem = f"{root} ({error.strerror or error})"
    raise WorkbenchError(
        f"Cannot write to the cache folder {problem}. Set WORKBENCH_CACHE to a writable folder."
    )


def former_cache() -> Path | None:
    """Return where version 0.1 kept its cache, if that is not today's folder.

    It may hold the user's own files too, so it is only ever read.
    """
    folder = _named_folder() or platformdirs.user_cache_path(NAME)
    return None if _is_shared(folder) or folder == cache_folder() else folder


def _roots() -> list[Path]:
    """The folders that may be the cache, the best first."""
    usual = platformdirs.user_cache_path(NAME)
    # Shared servers often have a read-only home.
    spare = [usual, usual.with_name(_own_name()), Path(tempfile.gettempdir(), _own_name())]
    if not (named := _named_folder()):
        return spare
    if _is_shared(named):  # the first user to come may have closed it
        return [named / _own_name(), *spare]
    return [named if os.path.isfile(named / MARKER) else named / _own_name()]


def _claim(root: Path) -> None:
    """Make the folder and mark it. Raises OSError if it is, or may be, somebody else's."""
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if {root.stat().st_uid, root.lstat().st_uid} != {os.getuid()}:
        raise PermissionError("it belongs to another user")
    if not os.access(root, os.W_OK):
        raise PermissionError("it is read-only")
    if (marker := root / MARKER).exists():
        return
    own = (*_UNMARKED_CONTENTS, _own_name())
    others = [x for x in root.iterdir() if x.name not in own or x.is_symlink() or not x.is_dir()]
    if others and not marker.exists():  # another process may have marked it meanwhile
        raise PermissionError(f"it holds {min(others).name}, which the workbench did not make")
    marker.touch()


def _own_name() -> str:
    return f"{NAME}-{os.getuid()}"


def _named_folder() -> Path | None:
    named = os.environ.get("WORKBENCH_CACHE")
    return Path(named).expanduser().absolute() if named else None


def _is_shared(folder: Path) -> bool:
    """Whether the folder is another user's or world-writable, as a server-wide one would be."""
    try:
        owners, mode = {folder.stat().st_uid, folder.lstat().st_uid}, folder.stat().st_mode
    except OSError:
        return False
    return owners != {os.getuid()} or bool(mode & stat.S_IWOTH)
