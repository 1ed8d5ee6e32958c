"""The folder of kept traces: one TensorBoard run each, oldest removed first."""

import contextlib
import re
import shutil
import tempfile
import time
from pathlib import Path

from workbench.common.folders import cache_folder

TRACES_BYTES = 500_000_000
# Another kernel may be recording into a folder this young, or be about to read it.
IN_USE_SECONDS = 300


def new_trace_folder(label: str) -> Path:
    """An empty folder whose name, which TensorBoard shows, has the time and the label."""
    words = re.sub(r"[^A-Za-z0-9_.]+", "-", label).strip("-")[:60] or "run"
    prefix = f"{time.strftime('%Y%m%d-%H%M%S')}-{words}-"
    return Path(tempfile.mkdtemp(prefix=prefix, dir=cache_folder("traces")))


def prune_traces(limit: int = TRACES_BYTES) -> None:
    """Remove the oldest traces until the rest take at most `limit` bytes."""
    runs = []
    for folder in cache_folder("traces").iterdir():
        with contextlib.suppress(FileNotFoundError):  # another kernel is pruning too
            size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
            runs.append((folder.stat().st_mtime, size, folder))
    total = 0
    for modified, size, folder in sorted(runs, reverse=True):
        total += size
        if (total > limit or not size) and time.time() - modified > IN_USE_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
