"""A copy-on-write view that needs no privilege: a folder that mirrors / with symbolic links.

A stand-in is a link to one of the user's files or folders. Before a write, each folder on the way
is replaced by a real one that holds stand-ins, and the file by a copy. To read, it is enough to
put the tree's root before an absolute path. The process works inside the tree, so relative paths
need nothing, even in native code. `large_folders` are the exception to both.
"""

import contextlib
import enum
import errno
import fcntl
import fnmatch
import itertools
import os
import posix
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator

from workbench.runtime.guard.large_folders import LargeFolders
from workbench.runtime.guard.paths import is_device, is_within, link_target

LARGE = 1000  # entries of a folder
_STAND_IN = "/./"  # how a stand-in's target starts, which tells it from the user's own links
WRITE_EVENT, REMOVE_EVENT = "workbench.write", "workbench.remove"
_MOST_LINKS = 40


class Use(enum.Enum):
    """What is about to be done to a path."""

    READ = enum.auto()
    CREATE = enum.auto()  # make the name, as mkdir does
    UNLINK = enum.auto()  # remove or rename the name
    OVERWRITE = enum.auto()
    UPDATE = enum.auto()  # change the file, or write into the folder
    UPDATE_ALL = enum.auto()  # also the files named after it, such as a checkpoint's .index
    DELETE_TREE = enum.auto()  # by code that would follow links


def announce(path: str, use: Use) -> None:
    """Raise an audit event ahead of a change for which Python raises none, or too late."""
    if use is not Use.READ:
        sys.audit(REMOVE_EVENT if use in (Use.UNLINK, Use.DELETE_TREE) else WRITE_EVENT, path)


class ThreadState(threading.local):
    """Whether this thread is inside the guard's own code."""

    inside = False


class ShadowTree:
    def __init__(self, store: str, real: Iterable[str]) -> None:
        """Open the tree in the folder `store`, and make it if this is the first process."""
        self.root, self._store, self._real = os.path.join(store, "shadow"), store, list(real)
        self.thread = ThreadState()  # redirected calls act as usual while `inside` is set
        self._large = LargeFolders(os.path.join(store, "large"))
        self._folder_outside = ""  # the working folder, where the process cannot be in the tree
        self._links: list[str] = []  # the user's own, that this process has put into the tree
        self._followed: set[str] = set()
        self._written = False
        self._lock = threading.Lock()
        os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.Lock()))
        if not os.path.lexists(self.root):
            os.symlink(_STAND_IN, self.root)
            self._expand("")

    @property
    def written(self) -> bool:
        """Whether any of the script's processes has changed the tree."""
        return self._written or posix.access(f"{self._store}/written", os.F_OK)

    @property
    def layers(self) -> list[tuple[str, str]]:
        """Each folder of the view, with the folder that holds what is written there."""
        return [("/", self.root)]

    @contextlib.contextmanager
    def unredirected(self) -> Iterator[None]:
        before, self.thread.inside = self.thread.inside, True
        try:
            yield
        finally:
            self.thread.inside = before

    def locate(self, path: str, use: Use = Use.READ) -> str:
        """The path to give the system in place of the script's."""
        if not path or "://" in path or "\0" in path:
            return path
        if use is Use.READ:
            located = self._in_tree(path)
            return located if posix.access(located, os.F_OK) else self._behind(path) or located
        announce(path, use)
        follow = use not in (Use.CREATE, Use.UNLINK, Use.DELETE_TREE)
        with self.unredirected():
            target = self.resolve(self.locate(path), follow)
            if follow and is_device(target):
                return self._in_tree(path)
            if is_within(target, self._real) and not is_within(target, [self.root]):
                return target
            with self._changing():
                self._note_write()
                own = self._walk(self._absolute(path), follow)
                self._prepare(own, use)
            return self.root + own

    def enter(self, folder: str) -> None:
        """Change the working folder to this one, as the tree shows it."""
        with self.unredirected(), self._changing():
            own = self._walk(self._absolute(folder), follow=True)
            self._expand(own)
            # There, native code finds the user's files by their relative paths.
            real = self._large.real(own)
            os.chdir(real or self.root + own)
            self._folder_outside = own if real else ""

    def add_missing(self, mirror: str, path: str = "") -> None:
        """Show the files of `mirror`, which has the layout of /, wherever the view has none."""
        for name in os.listdir(mirror + path):
            entry = f"{path}/{name}"
            if not os.path.lexists(self.locate(entry)):
                with contextlib.suppress(OSError):
                    own = self.locate(entry, Use.CREATE)
                    os.symlink(link_target(mirror + entry) or _STAND_IN + mirror + entry, own)
            elif os.path.isdir(mirror + entry) and not os.path.islink(mirror + entry):
                self.add_missing(mirror, entry)

    def prepare_for_command(self, words: Iterable[str]) -> None:
        """Expand the folders that a command names by relative paths, so that it can write there."""
        names = {name for word in words for name in re.split(r"[\s'\"=<>;&|]+", word)}
        ahead = [name for name in names if name[:1] not in ("", "/", "-") and name != "."]
        for name in itertools.islice(ahead, LARGE):  # which grows, by the folders in each
            with contextlib.suppress(OSError):
                is_folder = os.path.isdir(name) and not os.path.islink(name)
                own = self.locate(name, Use.UPDATE if is_folder else Use.CREATE)
                inside = (f"{name}/{each}" for each in posix.listdir(own)) if is_folder else ()
                ahead += filter(os.path.isdir, inside)

    def listing(self, folder: str) -> list[str]:
        """Return the names in a folder."""
        with self.unredirected():
            located = self.locate(folder)
            names = os.listdir(located)
            found = os.path.realpath(located) if self._large.paths() else ""
            if is_within(found, [self.root]):
                names += self._untouched(found.removeprefix(self.root), names)
            # The way into the tree itself stays out of sight, or clearing ~/.cache would take it.
            hidden = os.path.basename(self._store)
            return [name for name in names if name != hidden]

    def locate_pattern(self, pattern: str) -> str:
        """Redirect a glob pattern that native code will match, as `locate` does a path."""
        with self.unredirected(), self._changing():
            parts = os.path.abspath(self._absolute(pattern)).split("/")
            for path in self._large.paths():
                depth = path.count("/") + 1
                matches = len(parts) > depth and fnmatch.fnmatch(path, "/".join(parts[:depth]))
                if matches and set("*?[") & set("/".join(parts[: depth + 1])):
                    own = self._large.touched(path) | set(os.listdir(self.root + path))
                    if path != "/".join(parts[:depth]) or fnmatch.filter(own, parts[depth]):
                        self._fill(path)
        return self.locate(pattern)

    def detours(self) -> list[tuple[str, str, set[str]]]:
        """Return each path to a large folder, the user's folder behind it, and its changed names.

        It is for paths that are not known yet, such as those that a graph computes.
        """
        found = []
        with self.unredirected(), self._changing():
            for path in self._large.paths():
                own = self._large.touched(path) | set(os.listdir(self.root + path))
                if len(own) > LARGE:
                    self._fill(path)
                    continue
                ends = {x: self.shown(os.path.realpath(self.root + x)) for x in self._links}
                ways = [x + path[len(end) :] for x, end in ends.items() if is_within(path, [end])]
                found += [(way, self._large.real(path), own) for way in (path, *ways)]
        return found

    def shown(self, path: str) -> str:
        """Return the path as the script should see it, without the tree's prefix."""
        if path.startswith(_STAND_IN):
            return "/" + path.removeprefix(_STAND_IN).lstrip("/")
        return path.removeprefix(self.root) or "/" if is_within(path, [self.root]) else path

    def resolve(self, path: str, follow: bool = True) -> str:
        """Return the real path at which the system would write."""
        with self.unredirected():
            folder, name = os.path.split(path.rstrip("/") or "/")
            if follow or name in (".", ".."):
                return os.path.realpath(path)
            return os.path.join(os.path.realpath(folder), name)

    def is_stand_in(self, located: str) -> bool:
        with self.unredirected():
            return link_target(located).startswith(_STAND_IN)

    def _in_tree(self, path: str) -> str:
        if path[:1] == "/":
            return path if path.startswith(self.root) else self.root + path
        return f"{self.root}{self._folder_outside}/{path}" if self._folder_outside else path

    def _absolute(self, path: str) -> str:
        if path[:1] == "/":
            return self.shown(path)
        return os.path.join(self._folder_outside or self.shown(os.getcwd()), path)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        """Lock the tree against other threads and processes."""
        with self._lock:
            descriptor = os.open(self._store, os.O_RDONLY)
            try:
                with contextlib.suppress(OSError):  # some network file systems have no locks
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
                yield
                self._follow_links()
            finally:
                with contextlib.suppress(OSError):  # a fork may share the descriptor
                    fcntl.flock(descriptor, fcntl.LOCK_UN)
                os.close(descriptor)

    def _note_write(self) -> None:
        if not self._written:
            os.makedirs(f"{self._store}/written", exist_ok=True)
            self._written = True

    def _follow_links(self) -> None:
        """Keep the user's own links from dangling, where they lead through a large folder."""
        if self._links and self._large.paths():
            for link in self._links:
                if not os.path.exists(self.root + link) and link not in self._followed:
                    self._followed.add(link)
                    with contextlib.suppress(OSError):
                        self._walk(link, follow=True)

    def _behind(self, path: str) -> str:
        """Return the user's own path, if the way leads through a large folder and not the tree."""
        with self.unredirected(), contextlib.suppress(OSError):
            if self._large.paths():
                for here, parts in self._steps(self._absolute(path), follow=True):
                    if self.is_stand_in(self.root + here):
                        break
                    name = parts[0] if parts else ".."
                    absent = name != ".." and not os.path.lexists(f"{self.root}{here}/{name}")
                    if absent and (real := self._large.real(here)):
                        if self._large.is_touched(here, name):
                            break
                        if not link_target(f"{real}/{name}"):
                            behind = "/".join([self.shown(real), *parts])
                            return f"{behind}/" if path.endswith("/") else behind
                        with self._changing():  # it may lead to something that was written
                            self._expand(here, name)
        return ""

    def _walk(self, path: str, follow: bool) -> str:
        """Expand the folders on the way, and return where it ends."""
        for here, parts in self._steps(path, follow):
            if parts:
                self._expand(here, parts[0])
                if self.is_stand_in(self.root + here):
                    raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), path)
        return here

    def _steps(self, path: str, follow: bool) -> Iterator[tuple[str, list[str]]]:
        """Yield each place on the way with the names still ahead. Follows the user's own links."""
        here, links = "", 0
        parts = [part for part in path.split("/") if part not in ("", ".")]
        while parts:
            yield here, parts
            part = parts.pop(0)
            if part == "..":
                if not os.path.isdir(self.root + here):
                    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
                here = here.rpartition("/")[0]
                continue
            target = link_target(f"{self.root}{here}/{part}")
            if target and not target.startswith(_STAND_IN) and (parts or follow):
                if (links := links + 1) > _MOST_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)
                here = "" if target.startswith("/") else here
                parts[:0] = [p for p in self.shown(target).split("/") if p not in ("", ".")]
            else:
                here += "/" + part
        yield here, parts

    def _prepare(self, path: str, use: Use) -> None:
        own = self.root + path
        if use is not Use.CREATE:
            self._expand(path)
        if use in (Use.UNLINK, Use.DELETE_TREE) and os.path.isdir(own):
            for large in self._large.paths():
                if is_within(large, [path or "/"]):
                    self._fill(large)
        if use is Use.DELETE_TREE and not os.path.islink(own):
            for folder, folders, files in os.walk(own):
                for name in folders + files:
                    if os.path.islink(link := os.path.join(folder, name)):
                        os.unlink(link)
        elif use is Use.DELETE_TREE:  # a link to a folder must not be followed
            os.unlink(own)
            os.close(os.open(own, os.O_CREAT))
        elif use in (Use.OVERWRITE, Use.UPDATE, Use.UPDATE_ALL):
            self._copy_up(own, keep=use is not Use.OVERWRITE)
        folder, _, name = path.rpartition("/")
        if use is Use.UPDATE_ALL and os.path.isdir(self.root + folder):
            names = os.listdir(self.root + folder)
            for other in names + self._untouched(folder, names):
                if other.startswith((f"{name}.", f"{name}-wal", f"{name}-shm", f"{name}-journal")):
                    self._prepare(self._walk(f"{folder}/{other}", follow=True), Use.UPDATE)

    def _expand(self, path: str, wanted: str = "") -> None:
        """Replace a folder's stand-in by a folder of stand-ins, among them that of `wanted`."""
        own = self.root + path
        real = link_target(own)
        if real.startswith(_STAND_IN) and os.path.isdir(real):
            names = _all_if_few(real)
            if names is None:
                self._large.add(path, real)
            elif wanted not in ("", "..", *names) and os.path.lexists(os.path.join(real, wanted)):
                names.append(wanted)  # a folder that is mounted on demand may not be listed
            draft = tempfile.mkdtemp(dir=self._store)
            for name in names or ():
                self._stand_in(path, real, name, draft)
            os.chmod(draft, os.stat(real).st_mode & 0o777 | 0o700)
            os.unlink(own)
            os.rename(draft, own)
        if wanted not in ("", "..") and (real := self._large.real(path)):
            is_new = self._large.touch(path, wanted) and not os.path.lexists(f"{own}/{wanted}")
            if is_new and os.path.lexists(os.path.join(real, wanted)):
                self._stand_in(path, real, wanted, own)

    def _fill(self, path: str) -> None:
        """Give a large folder all its stand-ins, after which it is like any other."""
        own, real = self.root + path, self._large.real(path)
        for name in self._untouched(path, os.listdir(own)):
            self._stand_in(path, real, name, own)
        self._large.remove(path)

    def _untouched(self, path: str, own: list[str]) -> list[str]:
        if not (real := self._large.real(path)) or not os.access(real, os.R_OK):
            return []
        known = self._large.touched(path).union(own)
        return [name for name in os.listdir(real) if name not in known]

    def _stand_in(self, path: str, real: str, name: str, folder: str) -> None:
        source = os.path.join(real, name)
        if link := link_target(source):
            self._links.append(f"{path}/{name}")
            source = self.root + link if link.startswith("/") else link
        os.symlink(source, os.path.join(folder, name))

    def _copy_up(self, own: str, keep: bool) -> None:
        real = link_target(own)
        if real.startswith(_STAND_IN):
            descriptor, draft = tempfile.mkstemp(dir=self._store)
            os.close(descriptor)
            if os.path.isfile(real):
                (shutil.copy2 if keep else shutil.copymode)(real, draft)
            os.replace(draft, own)


def _all_if_few(folder: str) -> list[str] | None:
    """Return the names in a folder, or None if it is large or cannot be listed."""
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in itertools.islice(entries, LARGE + 1)]
    except PermissionError:
        return None
    return names if len(names) <= LARGE else None
