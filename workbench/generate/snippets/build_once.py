import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path


def build_once(parent: Path, paths: list[str], settings: object, build: Callable) -> Path:
    """A folder that `build` has filled, now or in an earlier run with the same files."""
    stamps = [(path, Path(path).stat().st_mtime_ns) for path in paths]
    folder = parent / hashlib.sha256(repr((stamps, settings)).encode()).hexdigest()[:12]
    if not folder.exists():
        print(f"Preparing {folder}", flush=True)
        parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=parent) as scratch:  # so it is whole or absent
            (draft := Path(scratch, "draft")).mkdir()
            build(draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():  # or else another worker was quicker
                    raise
    return folder
