"""A user's own script, perhaps edited, as a worker runs it. Needs only the standard library."""

import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from workbench.common.diffs import unified_diff
from workbench.outline.script import Script, digest, digest_of_text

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
    written: Mapping[str, str] = field(default_factory=dict, repr=False)  # `texts`, unedited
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
        return isinstance(other, UserScript) and self.texts == other.texts

    def diff_from(self, before: Script) -> str:
        assert isinstance(before, UserScript)
        diff = ""
        written = {**before.written, **self.written}  # a config file is a text only once edited
        for path in {**before.texts, **self.texts}:
            name = os.path.relpath(path, os.path.dirname(self.path))
            old, new = (each.texts.get(path, written.get(path, "")) for each in (before, self))
            diff += unified_diff(old, new, name, name, context=2)
        return diff.removesuffix("\n")
