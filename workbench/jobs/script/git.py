"""Reads a revision's files from git, with commands that write nothing to the repository."""

import hashlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from workbench.errors import WorkbenchError

MISSING, LINK, SUBMODULE = "000000", "120000", "160000"


class Entry(NamedTuple):
    """A path as a revision has it."""

    path: Path
    mode: str
    content: bytes


class Repository:
    def __init__(self, folder: Path) -> None:
        """Open the repository that holds this folder. Raises with git's reason if there is none."""
        self.root = folder
        self.root = Path(os.fsdecode(self._git("rev-parse", "--show-toplevel")).removesuffix("\n"))

    def commit(self, revision: str) -> str:
        """Return the full name of the commit."""
        words = ("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        return self._git(*words).decode().strip()

    def has(self, commit: str, file: Path) -> bool:
        return file.is_relative_to(self.root) and bool(
            self._git("ls-tree", commit, "--", str(file))
        )

    def differences(self, commit: str) -> Iterator[Entry]:
        """Yield what checking the commit out would change. Untracked files have no part in that."""
        # Not `git diff`, which rewrites the index. This also lists files that were only touched.
        fields = self._git("diff-index", "-z", "--no-renames", commit, "--").split(b"\0")
        for head, name in zip(fields[::2], map(os.fsdecode, fields[1::2]), strict=False):
            mode, _, blob, *_ = head.decode().removeprefix(":").split()
            path = self.root / name
            if mode == SUBMODULE:
                if (path / ".git").exists():
                    yield from Repository(path).differences(blob)
            elif mode == MISSING:
                yield Entry(path, mode, b"")
            elif mode == LINK:
                yield Entry(path, mode, self._git("cat-file", "blob", blob))
            elif not _holds(path, blob):
                yield Entry(path, mode, self._git("cat-file", "--filters", f"--path={name}", blob))

    def _git(self, *words: str) -> bytes:
        command = ["git", "--no-optional-locks", "--literal-pathspecs", *words]
        try:
            done = subprocess.run(
                command, cwd=self.root, stdin=subprocess.DEVNULL, capture_output=True, check=False
            )
        except OSError as error:
            raise WorkbenchError(f"git cannot be run: {error.strerror}.") from None
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
            raise WorkbenchError(f"git says: {said}")
        return done.stdout


def _holds(path: Path, blob: str) -> bool:
    """Tell whether a file has exactly this blob's bytes, which spares starting git for it."""
    if not path.is_file():
        return False
    digest = hashlib.new("sha1" if len(blob) == 40 else "sha256", usedforsecurity=False)
    digest.update(b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest() == blob
