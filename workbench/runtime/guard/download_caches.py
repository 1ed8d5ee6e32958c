"""The folders into which libraries download, and what a trial has written there."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence

from workbench.runtime.guard.paths import is_within, link_target

Layers = Sequence[tuple[str, str]]  # each folder of a view, with the one that holds its writes

# The variable that moves each cache, and its usual place.
_CACHES = {
    "XDG_CACHE_HOME": "~/.cache",
    "KERAS_HOME": "~/.keras",
    "TFDS_DATA_DIR": "~/tensorflow_datasets",
    "SCIKIT_LEARN_DATA": "~/scikit_learn_data",
    "NLTK_DATA": "~/nltk_data",
    "GENSIM_DATA_DIR": "~/gensim-data",
    "SEABORN_DATA": "~/seaborn-data",
    "TFHUB_CACHE_DIR": "/tmp/tfhub_modules",
}
_MOVED_BY = (*_CACHES, "HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "KAGGLEHUB_CACHE")


def download_caches() -> list[str]:
    """Return the real paths of the download caches, whether they exist or not."""
    chosen = (os.environ.get(variable, "").split(os.pathsep)[0] for variable in _MOVED_BY)
    folders = [*_CACHES.values(), "~/Library/Caches", *(x for x in chosen if x and "://" not in x)]
    return sorted({os.path.realpath(os.path.expanduser(folder)) for folder in folders})


def lend_caches(kept: str) -> None:
    """Give TF Hub and CUDA caches that outlast a worker. Call it before entering the view."""
    # TF Hub's follows TMPDIR, which is new in each worker.
    os.environ.setdefault("TFHUB_CACHE_DIR", _CACHES["TFHUB_CACHE_DIR"])
    # The driver compiles kernels for minutes on a new GPU, so the user's are copied once.
    theirs = os.environ.get("CUDA_CACHE_PATH") or os.path.expanduser("~/.nv/ComputeCache")
    os.environ["CUDA_CACHE_PATH"] = ours = cuda_cache(kept)
    with contextlib.suppress(OSError):
        os.mkdir(ours)
        shutil.copytree(theirs, ours, dirs_exist_ok=True)


def cuda_cache(kept: str) -> str:
    return os.path.join(os.path.dirname(kept), "cuda")


def files_written(layers: Layers, since_ns: int) -> Iterator[tuple[str, str]]:
    """Yield each file that was written in a cache from then on, with where it is stored."""
    for cache in download_caches():
        for shown, stored in layers:
            top = cache if is_within(cache, [shown]) else shown
            start = os.path.normpath(f"{stored}/{os.path.relpath(top, shown)}")
            if is_within(top, [cache]) and os.path.realpath(start) == start:
                new = (x for x in _files_in(start) if os.lstat(x).st_ctime_ns >= since_ns)
                yield from ((top + file.removeprefix(start), file) for file in new)


def own_files_written(layers: Layers) -> Iterator[tuple[str, int]]:
    """Yield each file that was written outside the caches, with the time of its last change."""
    caches = [each for each in download_caches() if not is_within(os.getcwd(), [each])]
    for shown, stored in layers:
        for file in _files_in(stored):
            path = shown.rstrip("/") + file.removeprefix(stored)
            if not is_within(path, [*caches, "/dev"]):
                with contextlib.suppress(FileNotFoundError):  # another thread has removed it
                    yield path, os.lstat(file).st_ctime_ns


def _files_in(folder: str) -> Iterator[str]:
    """Yield the files and relative links, as in a hub's snapshots. Other links are stand-ins."""
    for parent, folders, files in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders + files):
            link = link_target(path)
            if not link.startswith("/") and (link or os.path.isfile(path)):
                yield path
