"""A user's own script, perhaps edited, as a worker runs it. Needs only the standard library."""

import difflib
import hashlib
import os
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from workbench.outline.script import Script


@dataclass(frozen=True)
class UserScript(Script):
    """It has no sections. It is run whole, as `__main__`, and steered from inside its loop."""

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
    loop: int = 1  # counted from 1, or -1 for the last
    seed: int = 0
    notebook: bool = False
    has_cache: bool = False  # which the first epoch fills
    may_use_every_gpu: bool = True  # it chooses for itself

    timed_by_epoch = True

    @property
    def text(self) -> str:
        return self.texts[self.path]

    @property
    def worker_key(self) -> str:
        return hashlib.sha256(repr(self).encode()).hexdigest()[:16]

    def from_the_start(self) -> Script:
        """A key that no worker has."""
        return replace(self, stamp=uuid.uuid4().hex)

    def same_code(self, other: Script) -> bool:
        return isinstance(other, UserScript) and self.texts == other.texts

    def diff_from(self, before: Script) -> str:
        assert isinstance(before, UserScript)
        lines: list[str] = []
        for path, text in self.texts.items():
            name = os.path.relpath(path, os.path.dirname(self.path))
            old = before.texts.get(path, text)
            lines += difflib.unified_diff(
                old.split("\n"), text.split("\n"), name, name, n=2, lineterm=""
            )
        return "\n".join(lines)
