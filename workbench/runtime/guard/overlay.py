"""A copy-on-write view from Linux: a private mount namespace, with an overlay on every folder.

It covers native code and child processes too. Containers and some distributions forbid it.
"""

import contextlib
import ctypes
import errno
import functools
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from workbench.runtime.guard.destinations import unix_sockets
from workbench.runtime.guard.download_caches import download_caches
from workbench.runtime.guard.paths import is_within
from workbench.runtime.guard_records import SHM

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_PRIVATE = 1, 32, 4096, 16384, 1 << 18
_LOCKED_FLAGS = 2 | 4 | 8  # nosuid, nodev and noexec, which a remount must repeat
_SYSTEM = ("/dev", "/proc", "/sys")
# Mounting over these can hang on a dead server, or hide what is mounted on demand.
_REMOTE = re.compile(r"autofs|nfs\d?|cifs|smb3|lustre|gpfs|beegfs|ceph|9p|fuse\..*")


def enter(store: str, real: Sequence[str], downloads: list[str]) -> list[tuple[str, str]]:
    """Give this process the view, if the system allows it.

    Args:
        store: An empty folder, which will hold what is written.
        real: The folders whose writes go through.
        downloads: Folders of files to show wherever the user has none, each in the layout of /.

    Returns:
        Each folder of the view with the folder that holds what is written there, or else nothing.
    """
    # Threads that already run would stay outside the namespace.
    if sys.platform != "linux" or not os.path.isdir("/proc/self/task"):
        return []
    if len(os.listdir("/proc/self/task")) > 1:
        return []
    usual = [".", os.path.expanduser("~"), *download_caches()]
    needed = [folder for folder in usual if os.access(folder, os.W_OK) or folder == "."]
    # A child tries first, since there is no way back out of a user namespace.
    if not (child := os.fork()):
        try:
            _View(os.path.join(store, "trial")).enter(real, downloads)
            for folder in needed:  # this fails below a folder that another user owns
                os.rmdir(tempfile.mkdtemp(dir=folder))
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(child, 0)[1] != 0:
        return []
    return _View(os.path.join(store, "overlay")).enter(real, downloads)


def rename_across_mounts() -> None:
    os.rename, os.replace = _across_mounts(os.rename), _across_mounts(os.replace)


class _View:
    def __init__(self, store: str) -> None:
        self._store, self._root = store, os.path.join(store, "root")
        self._mounts, self._caches = _mount_points(), download_caches()
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._options = "redirect_dir=on"
        self._layers: list[tuple[str, str]] = []

    def enter(self, real: Sequence[str], downloads: list[str]) -> list[tuple[str, str]]:
        here, root = os.getcwd(), self._root
        if self._holds_a_mount(here.rstrip("/")):
            raise OSError("the working folder holds a mount, so its own files could not be written")
        self._leave_the_namespace()
        os.makedirs(root)
        self._mirror_children("")
        if os.path.isdir(SHM):  # its writes stay in memory, and go with the namespace
            self._mount("tmpfs", memory := tempfile.mkdtemp(dir=self._store), 0, b"tmpfs")
            self._overlay(os.path.realpath(SHM), [SHM], memory)
        self._add_missing(downloads, "")
        # An overlay shows a socket's name, and refuses connections to it.
        for path in {os.path.realpath(path) for _, path in unix_sockets() if path.startswith("/")}:
            with contextlib.suppress(OSError):
                if stat.S_ISSOCK(os.stat(path).st_mode):
                    self._read_only(path)
        for folder in real:
            # The view itself stays out of sight: deleting the scratch folder must not reach it.
            flags = MS_BIND if is_within(self._store, [folder]) else MS_BIND | MS_REC
            self._mount(folder, root + folder, flags)
        os.chroot(root)
        os.chdir(here)
        return self._layers

    def _leave_the_namespace(self) -> None:
        if self._libc.unshare(CLONE_NEWNS):
            user, group, self._options = os.geteuid(), os.getegid(), "userxattr"
            _check(self._libc.unshare(CLONE_NEWUSER | CLONE_NEWNS))
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
            Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        self._mount("", "/", MS_REC | MS_PRIVATE)

    def _mirror_children(self, path: str) -> None:
        if os.access(path + "/", os.X_OK):
            for name in os.listdir(path + "/"):
                self._mirror(f"{path}/{name}")

    def _mirror(self, path: str) -> None:
        own = self._root + path
        if os.path.islink(path):
            os.symlink(os.readlink(path), own)
        elif os.path.isdir(path):
            os.mkdir(own)
            if path in _SYSTEM:
                self._mount(path, own, MS_BIND | MS_REC)
            elif self._holds_a_mount(path):
                self._mirror_children(path)  # an overlay shows one file system only
            elif os.access(path, os.X_OK):
                try:
                    self._overlay(path, [path], self._store)
                except OSError:
                    self._read_only(path)
        elif os.path.exists(path):
            Path(own).touch()
            self._read_only(path)

    def _add_missing(self, mirrors: list[str], path: str) -> None:
        """Lay each folder of kept downloads under the user's own."""
        listed = (os.listdir(each + path) for each in mirrors if os.path.isdir(each + path))
        for entry in {f"{path}/{name}" for names in listed for name in names}:
            kept = [each + entry for each in mirrors if os.path.lexists(each + entry)]
            own = self._root + entry
            with contextlib.suppress(OSError):  # it is then downloaded again
                if os.path.realpath(entry) != entry:
                    continue  # it has become a link, which would lead out of the view
                if os.path.islink(kept[0]) or not os.path.isdir(kept[0]):
                    if not os.path.lexists(own):
                        shutil.copy2(kept[0], own, follow_symlinks=False)
                    continue
                os.makedirs(own, exist_ok=True)
                # One layer may not lie inside another.
                whole = not is_within(mirrors[0], [entry]) and not self._holds_a_mount(entry)
                if whole and is_within(entry, self._caches):
                    self._overlay(entry, list(filter(os.path.isdir, (entry, *kept))), self._store)
                else:
                    self._add_missing(mirrors, entry)

    def _overlay(self, path: str, lower: list[str], store: str) -> None:
        upper, work = tempfile.mkdtemp(dir=store), tempfile.mkdtemp(dir=store)
        os.chmod(upper, stat.S_IMODE(os.stat(lower[0]).st_mode) | stat.S_IRWXU)
        top, aside, *below = (re.sub(r"([\\,:])", r"\\\1", name) for name in (upper, work, *lower))
        layers = f"lowerdir={':'.join(below)},upperdir={top},workdir={aside},{self._options}"
        self._mount("overlay", self._root + path, 0, b"overlay", layers)
        self._layers.append((path, upper))

    def _read_only(self, path: str) -> None:
        self._mount(path, self._root + path, MS_BIND)
        flags = os.statvfs(path).f_flag & _LOCKED_FLAGS
        self._mount("", self._root + path, MS_REMOUNT | MS_BIND | MS_RDONLY | flags)

    def _mount(self, source: str, path: str, flags: int, kind: bytes = b"", data: str = "") -> None:
        names = os.fsencode(source), os.fsencode(path)
        _check(self._libc.mount(*names, kind, ctypes.c_ulong(flags), os.fsencode(data)))

    def _holds_a_mount(self, path: str) -> bool:
        return any(point.startswith(path + "/") for point in self._mounts)


def _mount_points() -> list[str]:
    points = []
    for line in Path("/proc/self/mounts").read_bytes().splitlines():
        _, escaped, kind = os.fsdecode(line).split(" ")[:3]
        point = re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), escaped)
        if _REMOTE.fullmatch(kind) and not is_within(point, [*_SYSTEM, "/run/user"]):
            raise OSError(f"{point} is remote")
        if point != "/":
            points.append(point)
    return points


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _across_mounts(rename: Callable[..., None]) -> Callable[..., None]:
    """Make `rename` copy on EXDEV: the view has many mounts, and some cannot rename a folder."""

    @functools.wraps(rename)
    def renaming(src: Any, dst: Any, **folders: Any) -> None:
        try:
            rename(src, dst, **folders)
        except OSError as error:
            if error.errno != errno.EXDEV or folders:
                raise
            is_folder = os.path.isdir(src) and not os.path.islink(src)
            with contextlib.suppress(FileNotFoundError):
                (os.rmdir if is_folder else os.unlink)(dst)
            if is_folder:
                shutil.copytree(src, dst, symlinks=True)
                shutil.rmtree(src)
            else:
                shutil.copy2(src, dst, follow_symlinks=False)
                os.unlink(src)

    return renaming
