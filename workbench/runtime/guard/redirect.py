"""Points Python's file calls at the shadow tree, and hides the tree's links from the script."""

import builtins
import errno
import functools
import inspect
import os
import pathlib
import posix
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any, Protocol

from workbench.runtime.guard.patching import replace_everywhere
from workbench.runtime.guard.paths import WRITING_FLAGS, is_exclusive, is_within
from workbench.runtime.guard.shadow import ShadowTree, ThreadState, Use

Function = Callable[..., Any]

_ONE_PATH = {
    Use.READ: "access statvfs getxattr listxattr",
    Use.CREATE: "mkdir mkfifo mknod",
    Use.UNLINK: "remove unlink rmdir",
    Use.UPDATE: "chmod chown utime truncate setxattr removexattr chflags",
}
_TWO_PATHS = {
    "rename": (Use.UNLINK, Use.UNLINK),
    "replace": (Use.UNLINK, Use.UNLINK),
    "link": (Use.UPDATE, Use.CREATE),
}


class Locator(Protocol):
    """Says where a path really is."""

    thread: ThreadState

    def locate(self, path: str, use: Use = ...) -> str: ...


def locate(tree: Locator, path: Any, use: Use) -> Any:
    """Redirect a path of any type. Anything else, such as a descriptor or a file, stays."""
    if isinstance(path, os.PathLike):
        path = os.fspath(path)
    if isinstance(path, str):
        return tree.locate(path, use)
    return os.fsencode(tree.locate(os.fsdecode(path), use)) if isinstance(path, bytes) else path


def redirected(
    tree: Locator,
    function: Function,
    position: int,
    keyword: str,
    use: Use | Callable[..., Use],
    translate: Callable[[Any, Any, Use], Any] = locate,
) -> Function:
    """Wrap a function to redirect one path argument. `use` may be a function of them all."""
    thread = tree.thread

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if thread.inside or (kwargs and kwargs.get("dir_fd") is not None):
            return function(*args, **kwargs)
        how = use if isinstance(use, Use) else use(*args, **kwargs)
        path = located = None
        if len(args) > position:
            located = translate(tree, path := args[position], how)
            args = (*args[:position], located, *args[position + 1 :])
        elif keyword in kwargs:
            located = kwargs[keyword] = translate(tree, path := kwargs[keyword], how)
        try:
            return function(*args, **kwargs)
        except OSError as error:
            if isinstance(located, str) and error.filename == located:
                error.filename = os.fspath(path)  # type: ignore[arg-type]
            raise

    call.autograph_info__ = None  # type: ignore[attr-defined]  # AutoGraph is to leave it alone
    return call


def use_of_mode(mode: str) -> Use:
    if "w" in mode:
        return Use.OVERWRITE
    if "x" in mode:
        return Use.CREATE
    return Use.UPDATE if "a" in mode or "+" in mode else Use.READ


def install(tree: ShadowTree) -> None:
    new: dict[Any, Function] = {}
    for use, names in _ONE_PATH.items():
        for function in filter(None, map(vars(os).get, names.split())):
            new[function] = redirected(tree, function, 0, "path", use)
    for name, (first, second) in _TWO_PATHS.items():
        function = getattr(os, name)
        new[function] = redirected(
            tree, redirected(tree, function, 0, "src", first), 1, "dst", second
        )
    # The link's text stays as it is, but that it must not lead out of the tree.
    linking = redirected(tree, os.symlink, 0, "src", Use.READ, _link_text)
    new[os.symlink] = redirected(tree, linking, 1, "dst", Use.CREATE)
    new[os.open] = redirected(tree, os.open, 0, "path", _use_of_flags)
    for function, replacement in _hiding_the_tree(tree).items():
        new[function] = functools.wraps(function)(replacement)
        new[function].autograph_info__ = None  # type: ignore[attr-defined]

    for supported in (os.supports_follow_symlinks, os.supports_fd, os.supports_effective_ids):
        supported |= {new[function] for function in supported if function in new}
    accessor = getattr(pathlib, "_NormalAccessor", None)  # Python 3.10 binds them early
    for name, function in list(vars(accessor).items()) if accessor else []:
        if callable(function) and function in new:
            setattr(accessor, name, staticmethod(new[function]))
    for method in vars(vars(tempfile)["_TemporaryFileCloser"]).values():  # as default arguments
        if getattr(method, "__defaults__", None):
            method.__defaults__ = tuple(new.get(value, value) for value in method.__defaults__)
    # By path, since a descriptor may be of one of the user's own folders.
    vars(shutil).update(_use_fd_functions=False, _rmtree_impl=vars(shutil)["_rmtree_unsafe"])
    posix.getcwd = new[os.getcwd]  # so that modules keep their real __file__
    replace_everywhere(new, aliases=("bltn_open", "_builtin_open"))
    begin = subprocess.Popen.__init__
    position = list(inspect.signature(begin).parameters).index("cwd")
    subprocess.Popen.__init__ = redirected(  # type: ignore[method-assign]
        tree, begin, position, "cwd", Use.READ
    )
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _WrittenModules(tree))


def _link_text(tree: ShadowTree, text: Any, use: Use) -> str:
    text = tree.shown(os.fsdecode(text))
    return tree.root + text if text.startswith("/") else text


def _use_of_flags(path: Any, flags: int, *args: Any, **kwargs: Any) -> Use:
    if is_exclusive(flags):
        return Use.CREATE
    if flags & os.O_TRUNC:
        return Use.OVERWRITE
    return Use.UPDATE if flags & WRITING_FLAGS else Use.READ


def _hiding_the_tree(tree: ShadowTree) -> dict[Any, Function]:
    """Return replacements for the file calls whose results would reveal the shadow tree."""
    real_open, real_getcwd, real_chdir, real_scandir = open, os.getcwd, os.chdir, os.scandir
    real_listdir = os.listdir
    located_stat, located_readlink = (
        redirected(tree, function, 0, "path", Use.READ) for function in (os.stat, os.readlink)
    )

    def open_(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if tree.thread.inside:
            return real_open(file, mode, *args, **kwargs)
        located = locate(tree, file, use_of_mode(mode))
        try:
            opened = real_open(located, mode, *args, **kwargs)
        except OSError as error:
            if error.filename == located and not isinstance(file, int):
                error.filename = os.fspath(file)
            raise
        if located is not file:
            buffer: Any = getattr(opened, "buffer", opened)
            raw: Any = getattr(buffer, "raw", buffer)
            raw.name = os.fspath(file)
        return opened

    def is_stand_in(path: Any) -> bool:
        return not tree.thread.inside and tree.is_stand_in(tree.locate(os.fsdecode(path)))

    def stat_(path: Any, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> Any:
        result = located_stat(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks)
        if stat.S_ISLNK(result.st_mode) and dir_fd is None and is_stand_in(path):
            return located_stat(path)
        return result

    def lstat(path: Any, *, dir_fd: int | None = None) -> Any:
        return stat_(path, dir_fd=dir_fd, follow_symlinks=False)

    def readlink(path: Any, *, dir_fd: int | None = None) -> Any:
        target = located_readlink(path, dir_fd=dir_fd)
        if tree.thread.inside:
            return target
        if dir_fd is None and is_stand_in(path):
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL), path)
        return tree.shown(target) if isinstance(target, str) else target

    def getcwd() -> str:
        return real_getcwd() if tree.thread.inside else tree.shown(real_getcwd())

    def chdir(path: Any) -> None:
        if tree.thread.inside or isinstance(path, int):
            return real_chdir(path)
        if not stat.S_ISDIR(os.stat(path).st_mode):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), os.fspath(path))
        tree.enter(os.fsdecode(path))

    def listdir(path: Any = ".") -> Any:
        if tree.thread.inside or isinstance(path, int):
            return real_listdir(path)
        path = "." if path is None else os.fspath(path)
        try:
            names = tree.listing(os.fsdecode(path))
        except OSError as error:
            error.filename = path
            raise
        return names if isinstance(path, str) else list(map(os.fsencode, names))

    def scandir(path: Any = ".") -> Any:
        if tree.thread.inside or isinstance(path, int):
            return real_scandir(path)
        path = "." if path is None else os.fspath(path)
        folder = tree.resolve(tree.locate(os.fsdecode(path)))
        apart = not (is_within(folder, [tree.root]) or is_within(tree.root, [folder]))
        if apart and folder == tree.resolve(os.fsdecode(path)):
            return real_scandir(path)
        return _Entries([_DirEntry(path, name) for name in os.listdir(path)])

    return {
        builtins.open: open_,
        os.stat: stat_,
        os.lstat: lstat,
        os.readlink: readlink,
        os.getcwd: getcwd,
        os.getcwdb: lambda: os.fsencode(getcwd()),
        os.chdir: chdir,
        os.listdir: listdir,
        os.scandir: scandir,
    }


class _DirEntry:
    """An `os.DirEntry` of a folder in the tree."""

    def __init__(self, folder: Any, name: Any) -> None:
        self.name, self.path = name, os.path.join(folder, name)

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self.path, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return os.lstat(self.path).st_ino

    def is_symlink(self) -> bool:
        return os.path.islink(self.path)

    def is_junction(self) -> bool:
        return False

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isdir(self.path) and (follow_symlinks or not self.is_symlink())

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return os.path.isfile(self.path) and (follow_symlinks or not self.is_symlink())


class _Entries:
    def __init__(self, entries: list[_DirEntry]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[_DirEntry]:
        return self._entries

    def __next__(self) -> _DirEntry:
        return next(self._entries)

    def __enter__(self) -> "_Entries":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter([])


class _WrittenModules:
    """Finds a module that the script wrote itself, as with `%%writefile`."""

    def __init__(self, tree: ShadowTree) -> None:
        self._tree = tree

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        tree = self._tree
        if not tree.written or tree.thread.inside:
            return None
        folders = [tree.locate(os.path.abspath(folder)) for folder in path or sys.path]
        spec = PathFinder.find_spec(name, folders)
        written = spec and spec.origin and is_within(tree.resolve(spec.origin), [tree.root])
        return spec if written else None
