"""Writes the files that users ask for, whole or not at all.

One rule holds for them all: nothing that this workbench did not write is lost or opened up, and
the user is told where the earlier file went. `replace_file` follows it. A caller that words its
own message uses `keep_aside` and then `atomic_write`.
"""

import contextlib
import fcntl
import hashlib
import itertools
import os
import shutil
import stat
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench.errors import WorkbenchError


def file_path(path: Any) -> Path:
    """Return the path made absolute. Refuse one that a file cannot be written to."""
    if not isinstance(path, str | os.PathLike):
        raise WorkbenchError(f"Expected the path of a file. Received: {path!r}.")
    file = Path(path).expanduser().absolute()
    if file.is_dir():
        raise WorkbenchError(f"{file} is a folder. Give a file's name.")
    if not file.parent.is_dir():
        raise WorkbenchError(f"There is no folder {file.parent}. Create it first.")
    return file


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WorkbenchError(
            f"Cannot write {path}: {error.strerror or error}. Choose another place, or make room."
        ) from None


def replace_file(path: Path, content: bytes) -> Path | None:
    """Write the file, keep a different one that was there, and say so. Returns where it is kept."""
    with _exclusively(path):
        kept = keep_aside(path, unless=content)
        atomic_write(path, content)
    if kept:
        tell(f"The earlier {path.name} is kept as {kept}")
    return kept


def atomic_write(path: Path, content: bytes) -> None:
    """Write a file whole or not at all. It keeps its permissions, and a link stays a link."""
    with writing(path):
        if path.exists() and not path.is_file():  # such as /dev/stdout
            path.write_bytes(content)
            return
        target = Path(os.path.realpath(path))
        with _draft(target, content, like=target) as draft:
            draft.replace(target)


def keep_aside(path: Path, unless: bytes | None = None) -> Path | None:
    """Copy a file that is about to be replaced to NAME.~1~, or the next free number.

    Returns the copy, which has the file's permissions. Returns None if there is nothing to lose:
    no file, an empty one, or one that holds `unless`.
    """
    with writing(path):
        if not path.is_file() or (content := path.read_bytes()) in (b"", unless):
            return None
        with _draft(path, content, like=path) as draft:
            for number in itertools.count(1):
                kept = path.with_name(f"{path.name}.~{number}~")
                with contextlib.suppress(FileExistsError):
                    kept.touch(0o600, exist_ok=False)  # claims the name against other writers
                    draft.replace(kept)
                    break
    return kept


def tell(message: str) -> None:
    """Print a message to stderr. It is no warning, since many notebooks turn those off."""
    print(message, file=sys.stderr, flush=True)


class OwnFiles:
    """The files that one writer wrote, which it may replace while nobody else has changed them."""

    def __init__(self) -> None:
        self._digests: dict[Path, bytes] = {}

    def update(self, path: Path, content: bytes) -> bool:
        """Write the file, unless it holds something that this writer did not put there."""
        with _exclusively(path), writing(path):
            found = path.read_bytes() if path.is_file() else b""
            if found and hashlib.sha256(found).digest() != self._digests.get(path):
                return False
            atomic_write(path, content)
            self._digests[path] = hashlib.sha256(content).digest()
            return True

    def replace(self, path: Path, content: bytes) -> Path | None:
        """Write as `replace_file` does, but keep no backup of this writer's own version."""
        if self.update(path, content):
            return None
        kept = replace_file(path, content)
        self._digests[path] = hashlib.sha256(content).digest()
        return kept


def copy_permissions(source: Path, target: Path) -> None:
    """Copy the mode, owner and access lists, as far as this user and file system allow."""
    status = source.stat()
    mode = stat.S_IMODE(status.st_mode)
    with contextlib.suppress(OSError):
        os.chown(target, -1, status.st_gid)
        os.chown(target, status.st_uid, -1)
    with contextlib.suppress(OSError):
        shutil.copystat(source, target)
        os.utime(target)
    if target.stat().st_gid != status.st_gid:  # those rights were given to another group
        mode &= ~stat.S_IRWXG
    with contextlib.suppress(OSError):
        target.chmod(mode)


@contextlib.contextmanager
def _draft(beside: Path, content: bytes, like: Path) -> Iterator[Path]:
    """Yield a complete temporary file, which is at no moment more readable than `like`."""
    draft, exists = beside.with_name(f".{uuid.uuid4().hex}.draft"), like.exists()
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(draft, flags, 0o600 if exists else 0o666), "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if exists:
            copy_permissions(like, draft)
        yield draft
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def _exclusively(path: Path) -> Iterator[None]:
    """Lock the path against other workbenches. The lock is on its folder, to leave no file."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # some network file systems have no locks
            folder = os.open(os.path.dirname(os.path.realpath(path)), os.O_RDONLY)
            stack.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, folder, fcntl.LOCK_UN)  # a fork may share the descriptor
        yield
