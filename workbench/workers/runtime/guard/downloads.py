"""Sets aside what a script downloads into a library's cache, so that later trials find it there.

The caches themselves are guarded like any folder. A download is what appears in one during a call
that read from the network. It is set aside before the script's next line can move or change it.
"""

import contextlib
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

from workbench.workers.guard_records import DOWNLOADED, is_own_file
from workbench.workers.runtime.guard.paths import WRITING_FLAGS, is_within, link_target
from workbench.workers.runtime.guard.shadow import ShadowTree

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
# With these the script itself writes the file, in the lines that follow.
_CLIENTS = {*sys.stdlib_module_names, "requests", "urllib3", "httpx", "aiohttp", "workbench"}
# Audit events. The guard raises these two itself, ahead of TensorFlow's compiled file calls.
WRITE_EVENT, REMOVE_EVENT = "workbench.write", "workbench.remove"
_REMOVES = {"os.rename", "os.remove", "os.rmdir", "shutil.rmtree", REMOVE_EVENT}
_CHANGES = {*_REMOVES, "open", "os.mkdir", "os.symlink", WRITE_EVENT}


def download_caches() -> list[str]:
    """Return their real paths, whether they exist or not."""
    chosen = (os.environ.get(variable, "").split(os.pathsep)[0] for variable in _MOVED_BY)
    folders = [*_CACHES.values(), "~/Library/Caches", *(x for x in chosen if x and "://" not in x)]
    return sorted({os.path.realpath(os.path.expanduser(folder)) for folder in folders})


def lend_caches(kept: str) -> None:
    """Point the caches that cannot lie in the view at the workbench's own. Call it before."""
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


class Downloads:
    def __init__(
        self, scratch: str, layers: list[tuple[str, str]], tree: ShadowTree | None
    ) -> None:
        """`layers` are the view's folders, each with the one that holds what is written there."""
        self._folder = os.path.join(scratch, DOWNLOADED)
        self._layers, self._tree = layers, tree
        self._unredirected = tree.unredirected if tree else contextlib.nullcontext
        self._since: int | None = None  # by the file system's clock, while a download is under way
        self._call: tuple[FrameType, int] | None = None  # of a library, which is making it
        self._caches: list[str] = []
        self._pid = os.getpid()
        self.trained = False  # from then on, what the script itself writes may be its model
        os.makedirs(self._folder, exist_ok=True)

    def install(self) -> None:
        sys.addaudithook(self._audit)

    def note_read(self) -> None:
        """Call it as the script reads from the network."""
        if self._call and not self._in_call():
            self.set_aside()
        self._call = self._call or _library_call()
        if self._since is None and (self._call or not self.trained):
            self._caches = download_caches()
            with self._unredirected(), contextlib.suppress(OSError):
                os.utime(self._folder)
                self._since = os.stat(self._folder).st_ctime_ns

    def set_aside(self) -> None:
        """Call it when any download has ended."""
        if self._since is None or os.getpid() != self._pid:
            return
        since, self._since, self._call = self._since, None, None
        with self._unredirected(), contextlib.suppress(OSError):  # it is then downloaded again
            if not (files := dict(self._written(since))):
                return
            draft = tempfile.mkdtemp(dir=self._folder)
            try:
                for path, source in files.items():
                    os.makedirs(os.path.dirname(draft + path), exist_ok=True)
                    shutil.copy2(source, draft + path, follow_symlinks=False)
                os.rename(draft, f"{draft}.whole")
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "urllib.Request" and args[0].startswith("file:"):  # a mirror on a disk
            self.note_read()
        if self._since is None or event not in _CHANGES:
            return
        if event == "open" and not args[2] & WRITING_FLAGS:
            return
        if self._tree and self._tree.thread.inside:
            return
        if not self._in_call() if self._call else self._disturbs(event, args):
            self.set_aside()

    def _in_call(self) -> bool:
        assert self._call
        frame, position = self._call
        return frame.f_lasti == position

    def _disturbs(self, event: str, args: tuple[Any, ...]) -> bool:
        """Whether it removes something from a cache. Renaming a part file there is no removal."""
        if event not in _REMOVES or isinstance(args[0], int):
            return False
        paths = [os.path.realpath(os.fsdecode(x)) for x in args[: 1 + (event == "os.rename")]]
        stored = (top + cache for _, top in self._layers for cache in self._caches)
        same_folder = len(paths) == 2 and len(set(map(os.path.dirname, paths))) == 1
        return is_within(paths[0], [*self._caches, *stored]) and not same_folder

    def _written(self, since: int) -> Iterator[tuple[str, str]]:
        """Yield each new file in a cache, with where it is stored."""
        for shown, stored in self._layers:
            for cache in self._caches:
                top = cache if is_within(cache, [shown]) else shown
                if is_within(top, [cache]):
                    start = os.path.normpath(f"{stored}/{os.path.relpath(top, shown)}")
                    for file in _files_in(start) if os.path.realpath(start) == start else ():
                        if os.lstat(file).st_ctime_ns >= since:
                            yield top + file.removeprefix(start), file


def _files_in(folder: str) -> Iterator[str]:
    """Links count if they are relative, as in a hub's snapshots. The others are stand-ins."""
    for parent, folders, files in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders + files):
            link = link_target(path)
            if not link.startswith("/") and (link or os.path.isfile(path)):
                yield path


def _library_call() -> tuple[FrameType, int] | None:
    """Return the user's line that is running, if it has called a library that keeps a cache."""
    frame: FrameType | None = sys._current_frames().get(threading.main_thread().ident or 0)
    called = None
    while frame and not is_own_file(frame.f_code.co_filename):
        called, frame = frame, frame.f_back
    if not (frame and called):
        return None
    is_client = called.f_globals.get("__name__", "").partition(".")[0] in _CLIENTS
    return None if is_client else (frame, frame.f_lasti)
