"""A user's own script, perhaps edited, as a worker runs it. Needs only the standard library."""

import ast
import functools
import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from workbench.common import syntax
from workbench.common.diffs import unified_diff
from workbench.outline.script import Script, digest, digest_of_text

FIT_WRAPPERS = ("group_steps", "fit_on_features")  # helpers that call `fit` for the user's line
FORMER_FIELDS = (
    *("head", "setup", "data", "model", "training", "stamp", "environment", "tasks", "cores"),
    *("may_use_every_gpu", "path", "texts", "arguments", "folder", "loop", "seed", "notebook"),
    "has_cache",
)


@dataclass(frozen=True)
class UserScript(Script):
    """A script without sections, run whole as `__main__` and steered from inside its loop."""

    head: str = ""
    setup: str = ""
    data: str = ""
    model: str = ""
    training: str = ""
    path: str = ""
    texts: Mapping[str, str] = field(default_factory=dict)  # by path; others are read from disk
    written: Mapping[str, str] = field(default_factory=dict, repr=False)  # unedited, configs too
    # For another version than the one on disk: the file to show at each path, or "" for none.
    other_files: Mapping[str, str] = field(default_factory=dict, repr=False)
    arguments: tuple[str, ...] = ()
    folder: str = ""  # the working folder
    module: str = ""  # its name, where it is run as under `python -m`
    loop: int = 1  # the one to time, among all runs of the script's loops, from 1
    seed: int = 0
    notebook: bool = False
    has_cache: bool = False  # which the first epoch fills
    may_use_every_gpu: bool = True  # it chooses for itself

    collisions = ("memory", "error", "crash", "gpu", "disk")  # both may want one port, or lock

    @property
    def text(self) -> str:
        return self.texts[self.path]

    @property
    def all_texts(self) -> dict[str, str]:
        """The texts with those of the config files that no knob has edited."""
        return {**self.written, **self.texts}

    def helper_lines(self, file: str) -> frozenset[int]:
        """Return the lines of the functions that edits have put into a file, now or earlier."""
        text = self.texts.get(file, "") if file.endswith(".py") or file == self.path else ""
        return _helper_lines(text, self.written.get(file, text))

    @property
    def helper_size(self) -> int:
        return sum(len(self.helper_lines(file)) for file in self.texts)

    @property
    def worker_key(self) -> str:
        return digest_of_text(repr(self))

    def former_key(self, cache: Path, former_cache: Path) -> str:
        fields = "".join(f"{name}={getattr(self, name)!r}, " for name in FORMER_FIELDS)
        worker_key = digest_of_text(f"UserScript({fields}writable={(str(former_cache),)!r})")
        return digest(worker_key, self.data)

    def from_the_start(self) -> Script:
        """Return a copy with a key that no worker has, since a worker runs its script only once."""
        return replace(self, stamp=uuid.uuid4().hex)

    def on_synthetic_data(self) -> None:
        return None

    def same_code(self, other: Script) -> bool:
        return isinstance(other, UserScript) and self.all_texts == other.all_texts

    def diff_from(self, before: Script) -> str:
        assert isinstance(before, UserScript)
        diff = ""
        for path in before.all_texts | self.all_texts:
            name = os.path.relpath(path, os.path.dirname(self.path))
            old, new = (each.all_texts.get(path, "") for each in (before, self))
            diff += unified_diff(old, new, name, name, context=2)
        return diff.removesuffix("\n")


@functools.lru_cache(64)
def _helper_lines(text: str, written: str) -> frozenset[int]:
    old, new = (
        {
            x.name: x
            for x in syntax.parse(each).body
            if isinstance(x, ast.FunctionDef | ast.ClassDef)
        }
        for each in (written, text)
    )
    helpers = (node for name, node in new.items() if name not in old or name in FIT_WRAPPERS)
    return frozenset(n for node in helpers for n in range(node.lineno, (node.end_lineno or 0) + 1))
