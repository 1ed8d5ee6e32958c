"""Prepared data in the cache: built once, whole or not at all, and capped in size."""

import contextlib
import errno
import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.common.folders import cache_folder
from workbench.data.image_set import ReportProgress
from workbench.errors import WorkbenchError, format_bytes

if TYPE_CHECKING:
    from filelock import BaseFileLock

FORMAT = 2  # raise it when the same source would be prepared differently
DEFAULT_CAP_GB = 20
SPARE_BYTES = 100_000_000  # never fill a disk to the last byte
IN_USE_SECONDS = 15 * 60  # another process may be training on an entry used this recently
MANIFEST = "manifest.json"


def entry_path(kind: str, *identity: Any) -> Path:
    """Return the path of the cache entry whose contents follow from `identity` (JSON types)."""
    digest = hashlib.sha256(json.dumps([FORMAT, identity]).encode()).hexdigest()
    return cache_folder("data") / f"{kind}-{digest[:20]}"


def keep_alive(entry: Path) -> bool:
    """Mark the entry as just used. False if it is not there."""
    try:
        os.utime(entry / MANIFEST)
    except OSError:
        return False
    return True


def build_once(
    entry: Path, build: Callable[[Path], Any], progress: ReportProgress, needs_bytes: int = 0
) -> Any:
    """Make the entry with `build(draft folder)` unless cached. Return its result, as JSON."""
    manifest = _intact_manifest(entry)
    if manifest is None:
        lock = _lock(entry)
        try:
            held = lock.acquire(blocking=False)
        except TimeoutError:
            progress("Waiting for another process that is preparing the same data", None)
            held = lock.acquire()
        with held:
            manifest = _intact_manifest(entry) or _build(entry, build, needs_bytes)
    return manifest["result"]


def make_room(needs_bytes: int, already_written: int = 0) -> None:
    """Evict down to the cap, and refuse what the cap or the disk cannot take."""
    root, cap = cache_folder("data"), _cap_bytes()
    needs = f"Preparing this data needs {format_bytes(needs_bytes)}"
    if needs_bytes > cap:
        raise WorkbenchError(
            f"{needs} and the cache is capped at {format_bytes(cap)}. "
            "Raise the cap with WORKBENCH_CACHE_GB."
        )
    _evict(root, cap - needs_bytes)
    free = shutil.disk_usage(root).free
    if needs_bytes - already_written + SPARE_BYTES > free:
        raise WorkbenchError(
            f"{needs} and {root} has only {format_bytes(free)} free. "
            "Free some space, or set WORKBENCH_CACHE to a folder on a larger disk."
        )


def _build(entry: Path, build: Callable[[Path], Any], needs_bytes: int) -> dict[str, Any]:
    draft = entry.with_suffix(".draft")
    for leftover in (entry, draft):
        shutil.rmtree(leftover, ignore_errors=True)
    make_room(needs_bytes)
    try:
        draft.mkdir()
        result = build(draft)
        files = (path for path in draft.rglob("*") if path.is_file())
        sizes = {str(path.relative_to(draft)): path.stat().st_size for path in files}
        text = json.dumps({"result": result, "sizes": sizes})
        (draft / MANIFEST).write_text(text)
        draft.rename(entry)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise WorkbenchError(
            f"The disk of {entry.parent} filled up while preparing the data. "
            "Free some space, or set WORKBENCH_CACHE to a folder on a larger disk."
        ) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    _evict(entry.parent, _cap_bytes())
    return json.loads(text)


def _intact_manifest(entry: Path) -> dict[str, Any] | None:
    """Return the manifest if every file is intact. Cleaners of /tmp remove single files."""
    try:
        manifest = json.loads((entry / MANIFEST).read_text())
        if any(os.stat(f"{entry}/{name}").st_size != n for name, n in manifest["sizes"].items()):
            return None
    except (OSError, ValueError):
        return None
    return manifest if keep_alive(entry) else None


def _evict(root: Path, target_bytes: int) -> None:
    """Remove what killed builders left, then the entries that went unused the longest."""
    entries = []
    for entry in root.glob("*-*"):
        try:
            used = (entry / MANIFEST).stat().st_mtime
            size = sum(json.loads((entry / MANIFEST).read_text())["sizes"].values())
        except (OSError, ValueError):
            discard(entry)
        else:
            entries.append((used, size, entry))
    total = sum(size for _, size, _ in entries)
    for used, size, entry in sorted(entries):
        if total <= target_bytes or time.time() - used < IN_USE_SECONDS:
            break
        discard(entry)
        total -= size


def discard(entry: Path) -> None:
    """Remove the entry, unless somebody is building it."""
    with contextlib.suppress(TimeoutError), _lock(entry).acquire(blocking=False):
        with contextlib.suppress(OSError):
            (entry / MANIFEST).unlink()  # first, so that half an entry never looks whole
        shutil.rmtree(entry, ignore_errors=True)


def _lock(entry: Path) -> "BaseFileLock":
    from filelock import FileLock

    return FileLock(cache_folder("data", "locks") / entry.stem)


def _cap_bytes() -> int:
    text = os.environ.get("WORKBENCH_CACHE_GB") or DEFAULT_CAP_GB
    with contextlib.suppress(ValueError, OverflowError):
        if float(text) > 0:
            return int(float(text) * 1e9)
    raise WorkbenchError(f"WORKBENCH_CACHE_GB must be a positive number, such as 50; got {text!r}.")
