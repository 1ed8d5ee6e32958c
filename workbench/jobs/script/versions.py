"""Another version of a program, as the files in which it differs from the one on disk."""

import filecmp
import functools
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.common.writing import writing
from workbench.edit.sources import LiveCells, Source, open_source
from workbench.errors import WorkbenchError
from workbench.jobs.script import git
from workbench.jobs.script.modules import imported_beside

SHORT_COMMIT = 12
_NOT_THE_PROGRAM = (".git", ".ipynb_checkpoints", "__pycache__", "node_modules")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


@dataclass(frozen=True)
class Version:
    """Workers show these files in place of the user's, and every other file as it is."""

    name: str = ""
    files: Mapping[str, str] = field(default_factory=dict)  # a copy for each path, or "" for none
    argument: str = ""  # that names it for good, after --against

    def copy_of(self, path: str | Path) -> str | None:
        """Return the file that has this path's content, or None if that is the one on disk."""
        copy = self.files.get(_located(path)) or self.files.get(os.path.realpath(path))
        if copy and os.path.islink(copy):
            target = os.path.join(os.path.dirname(path), os.readlink(copy))
            return self.copy_of(target) or target
        return copy


def find_version(against: Any, script: Path, scratch: Path) -> Version:
    """Return the version that a file, a folder or a git revision has. Copies go to `scratch`."""
    if not (isinstance(against, str | os.PathLike) and (name := os.fspath(against)).strip()):
        raise WorkbenchError(
            f"Expected a git revision, a file or a folder to compare with. Received: {against!r}."
        )
    path = Path(os.path.expanduser(name))
    if os.path.isfile(path):
        return Version(name, _differing(dict(_of_file(path.resolve(), script))), name)
    if os.path.isdir(path) and (root := _counterpart(path, script)):
        return Version(name, _differing(dict(_of_folder(path.resolve(), root))), name)
    try:
        repository = git.Repository(script.resolve().parent)
        commit = repository.commit(name)
    except WorkbenchError as error:
        what = f"a folder without {script.name}" if os.path.isdir(path) else "no file or folder"
        raise WorkbenchError(
            f"{name} is {what}, and names no commit. If it has not been fetched, as in a shallow "
            f"clone, fetch it. {error}"
        ) from None
    if not repository.has(commit, script.resolve()):
        raise WorkbenchError(
            f"{name} has no {script.name}. Commit it first, or name its earlier file."
        )
    copies = _copied(repository.differences(commit), scratch)
    short = commit[:SHORT_COMMIT]
    files = _differing(copies, functools.partial(repository.has, commit))
    return Version(short if name == commit else name, files, short)


def version_of(sources: Iterable[Source], scratch: Path) -> Version:
    """Return the version that these files had when they were read."""
    files = (each for each in sources if not isinstance(each, LiveCells))
    entries = (git.Entry(each.path.resolve(), "644", each.saved) for each in files)
    return Version("", _unshadowed(_copied(entries, scratch)))


def _of_file(other: Path, script: Path) -> Iterator[tuple[str, str]]:
    """Yield the file for the script, and the modules that it imports from its own folder."""
    yield str(script.resolve()), str(other)
    name = other if other.suffix in (".py", ".ipynb") else f"{other}{script.suffix}"
    for helper in imported_beside(open_source(name, str(other))):
        yield _located(script.resolve().parent / helper.relative_to(other.parent)), str(helper)


def _counterpart(folder: Path, script: Path) -> Path | None:
    """Return the folder above the script of which this one is a copy."""
    script = script.resolve()
    return next(
        (x for x in script.parents[::-1] if (folder / script.relative_to(x)).is_file()), None
    )


def _of_folder(folder: Path, root: Path) -> Iterator[tuple[str, str]]:
    """Yield each file of a copy of `root`. Its links count only where the user has nothing."""
    for parent, folders, files in os.walk(folder):
        folders[:] = [each for each in folders if _may_be_the_programs(Path(parent, each))]
        for file in (Path(parent, each) for each in files if each not in _NOT_THE_PROGRAM):
            own = root / file.relative_to(folder)
            if file.is_file() and not (file.is_symlink() and own.exists()):
                yield _located(own), str(file.resolve())


def _may_be_the_programs(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / mark) for mark in _ENVIRONMENT_MARKS)
    return not (is_environment or folder.name in _NOT_THE_PROGRAM)


def _copied(entries: Iterable[git.Entry], scratch: Path) -> dict[str, str]:
    copies = {}
    with writing(scratch):
        folder = Path(tempfile.mkdtemp(prefix="version-", dir=scratch))
        for number, (path, mode, content) in enumerate(entries):
            copy = folder / f"{number}{path.suffix}"
            if mode == git.LINK:
                copy.symlink_to(os.fsdecode(content))
            elif mode != git.MISSING:
                copy.write_bytes(content)
                copy.chmod(int(mode[-3:], 8))
            copies[str(path)] = "" if mode == git.MISSING else str(copy)
    return copies


def _differing(
    copies: Mapping[str, str], has: Callable[[Path], bool] = lambda _: False
) -> dict[str, str]:
    files = _unshadowed(copies, has)
    return {path: copy for path, copy in files.items() if not are_alike(path, copy)}


def _unshadowed(
    copies: Mapping[str, str], has: Callable[[Path], bool] = lambda _: False
) -> dict[str, str]:
    """Hide each package that a module has since become, which Python would import in its place.

    `has` tells whether the version holds a file that is not among the copies.
    """
    modules = (path for path, copy in copies.items() if copy and path.endswith(".py"))
    packages = (Path(path.removesuffix(".py"), "__init__.py") for path in modules)
    return {**{str(x): "" for x in packages if x.is_file() and not has(x)}, **copies}


def are_alike(path: str, copy: str) -> bool:
    """Tell whether a path has what a version's copy has, which is nothing for an empty name."""
    if os.path.islink(copy):
        return os.path.islink(path) and os.readlink(path) == os.readlink(copy)
    if not (copy and os.path.isfile(path)):
        return not copy and not os.path.lexists(path)
    try:
        return filecmp.cmp(path, copy, shallow=False)
    except OSError as error:
        raise WorkbenchError(f"Cannot read {error.filename}: {error.strerror}.") from None


def _located(path: str | Path) -> str:
    """Return the path without links in its folders, as git names it."""
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
