"""Where the workbench keeps what it builds. Never inside a user's data folder."""

import os
import stat
import tempfile
from pathlib import Path

import platformdirs

from workbench.errors import WorkbenchError


def cache_folder(*parts: str) -> Path:
    """A folder in this user's private cache, created if needed."""
    own_name = f"tuning-workbench-{os.getuid()}"
    # Shared servers often have a read-only home.
    roots = [
        platformdirs.user_cache_path("tuning-workbench"),
        Path(tempfile.gettempdir(), own_name),
    ]
    if chosen := os.environ.get("WORKBENCH_CACHE"):
        root = Path(chosen).expanduser().absolute()
        # The first user to come may have made it their own.
        roots = [root / own_name, *roots] if _is_shared(root) else [root]
    for root in roots:
        try:
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            if {root.stat().st_uid, root.lstat().st_uid} != {os.getuid()}:
                raise PermissionError("it belongs to another user")
            if not os.access(root, os.W_OK):
                raise PermissionError("it is read-only")
            root.joinpath(*parts[:1]).mkdir(mode=0o700, exist_ok=True)
            folder = root.joinpath(*parts)
            folder.mkdir(parents=True, exist_ok=True)
            return folder
        except OSError as error:
            problem = f"{root} ({error.strerror or error})"
    raise WorkbenchError(
        f"Cannot write to the cache folder {problem}. Set WORKBENCH_CACHE to a writable folder."
    )


def _is_shared(folder: Path) -> bool:
    """Whether it is someone else's, as a server's one setting for all users would be."""
    try:
        owners, mode = {folder.stat().st_uid, folder.lstat().st_uid}, folder.stat().st_mode
    except OSError:
        return False
    return owners != {os.getuid()} or bool(mode & stat.S_IWOTH)
