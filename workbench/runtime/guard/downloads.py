"""Sets aside what a script downloads into a cache, so that later trials find it there.

The caches themselves are guarded like any folder. There are two kinds of download:

- A library's is what appears in a cache during a call that read from the network. It is set aside
  before the script's next line can move or change it, and serves every script.
- Where the script reads from the network by itself, only it knows when its files are ready. They
  are set aside as it begins to train, and serve only that version of that script.
"""

import contextlib
import os
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterable
from types import FrameType
from typing import Any

from workbench.runtime import guard_records
from workbench.runtime.guard.download_caches import Layers, download_caches, files_written
from workbench.runtime.guard.paths import WRITING_FLAGS, is_within
from workbench.runtime.guard.shadow import REMOVE_EVENT, WRITE_EVENT, ShadowTree
from workbench.runtime.guard_records import DOWNLOADED, is_own_file

# With these the script itself writes the file, in the lines that follow.
_CLIENTS = {*sys.stdlib_module_names, "requests", "urllib3", "httpx", "aiohttp", "workbench"}
_REMOVES = {"os.rename", "os.remove", "os.rmdir", "shutil.rmtree", REMOVE_EVENT}
_CHANGES = {*_REMOVES, "open", "os.mkdir", "os.symlink", WRITE_EVENT}


class Downloads:
    def __init__(self, scratch: str, layers: Layers, tree: ShadowTree | None) -> None:
        """Track downloads. Without `layers`, as in a child process, all are the script's own."""
        self._folder = os.path.join(scratch, DOWNLOADED)
        self._first_read = os.path.join(self._folder, "first-read")  # its time is what counts
        self._own_draft = os.path.join(self._folder, "own")
        self._layers, self._tree, self._pid = layers, tree, os.getpid()
        self._unredirected = tree.unredirected if tree else contextlib.nullcontext
        self._call: tuple[FrameType, int] | None = None  # of a library that is downloading
        self._call_began = 0  # by the file system's clock
        self._of_libraries: set[str] = set()
        self._follows_own = bool(layers)
        self._busy = threading.Lock()  # so that its own file calls are not audited
        os.makedirs(self._folder, exist_ok=True)

    def install(self) -> None:
        sys.addaudithook(self._audit)

    def note_read(self) -> None:
        """Record that the script, or a library that it called, is reading from the network."""
        self.end_library_call(only_if_left=True)
        if self._call:
            return
        call = _library_call() if self._layers and os.getpid() == self._pid else None
        with self._unredirected(), contextlib.suppress(OSError):
            if call:
                os.utime(self._folder)
                self._call, self._call_began = call, os.stat(self._folder).st_ctime_ns
            elif not os.path.exists(self._first_read):
                os.mkdir(self._first_read)

    def end_library_call(self, only_if_left: bool = False) -> None:
        """Set aside what a library has downloaded, now that the script has gone on."""
        call = self._call
        if not call or os.getpid() != self._pid or (only_if_left and call[0].f_lasti == call[1]):
            return
        self._call = None
        with self._unredirected(), contextlib.suppress(OSError):  # it is then downloaded again
            if files := dict(files_written(self._layers, self._call_began)):
                self._of_libraries.update(files)
                _copy(files.items(), draft := tempfile.mkdtemp(dir=self._folder))
                os.rename(draft, draft + guard_records.OF_LIBRARY)

    def begin_training(self) -> None:
        """Set aside the script's own downloads. What it writes from now on may be its model."""
        self.end_library_call()
        since, self._follows_own = self._own_since(), False
        with self._unredirected(), contextlib.suppress(OSError):
            files = files_written(self._layers, since) if since else ()
            _copy((x for x in files if x[0] not in self._of_libraries), self._own_draft)
            if since:
                os.rename(self._own_draft, self._own_draft + guard_records.OF_SCRIPT)

    def _own_since(self) -> int:
        """Return when the script first read by itself, or 0 if nothing of that is to be kept."""
        with self._unredirected(), contextlib.suppress(OSError):
            return os.stat(self._first_read).st_ctime_ns if self._follows_own else 0
        return 0

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "urllib.Request" and args[0].startswith("file:"):  # a mirror on a disk
            self.note_read()
        if event not in _CHANGES or (event == "open" and not args[2] & WRITING_FLAGS):
            return
        if (self._tree and self._tree.thread.inside) or not self._busy.acquire(blocking=False):
            return
        try:
            self.end_library_call(only_if_left=True)
            if event in _REMOVES and not self._call and (since := self._own_since()):
                with contextlib.suppress(OSError, TypeError):
                    self._before_removal(since, *args[: 1 + (event == "os.rename")])
        finally:
            self._busy.release()

    def _before_removal(self, since: int, source: Any, target: Any = None) -> None:
        caches, path = download_caches(), self._shown(source)
        if not is_within(path, caches):
            return
        walked = (os.path.join(top, name) for top, _, names in os.walk(path) for name in names)
        files = list(walked) if os.path.isdir(path) else [path]
        if any(x in self._of_libraries or os.lstat(x).st_ctime_ns < since for x in files):
            self._follows_own = False  # a later trial would find these, and what became of them
        elif target and not is_within(self._shown(target), caches):
            _copy(((file, file) for file in files), self._own_draft)

    def _shown(self, path: Any) -> str:
        folder, name = os.path.split(os.path.abspath(os.fsdecode(path)))
        found = os.path.join(os.path.realpath(folder), name)
        return self._tree.shown(found) if self._tree else found


def _copy(files: Iterable[tuple[str, str]], draft: str) -> None:
    """Copy each file to its path under `draft`, from where it is stored."""
    for path, stored in files:
        os.makedirs(os.path.dirname(draft + path), exist_ok=True)
        shutil.copy2(stored, draft + path, follow_symlinks=False)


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
