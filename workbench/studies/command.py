"""The command line that repeats a measurement."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from workbench.common.masking import mask_arguments

Words = tuple[Sequence[str], Sequence[str]]  # ahead of the command's own options, and after them


def job_words(arguments: Mapping[str, Any]) -> Words | None:
    """Return the words for these arguments of `Workbench`, or None if one is a live object."""
    given = {name: value for name, value in arguments.items() if value is not None}
    own, words = given.pop("args", ()), []
    for name, value in given.items():
        values = list(value) if isinstance(value, list | tuple | set) else [value]
        if not all(isinstance(each, str | os.PathLike | int | float) for each in values):
            return None
        flag = {"script": [], "module": ["-m"]}.get(name, [f"--{name.replace('_', '-')}"])
        if name == "class_names":
            words += [*flag, *map(str, values)]
        else:
            words += [word for each in values for word in (*flag, _relative(each))]
    own = shlex.split(own) if isinstance(own, str) else list(map(_relative, own))
    return words, ["--", *mask_arguments(own)] if own else []


def command_line(name: str, words: Words, options: Sequence[str]) -> str:
    return shlex.join(["workbench", name, *words[0], *options, *words[1]])


def knob_options(flag: str, knobs: Mapping[str, Any]) -> list[str]:
    return [word for name, value in knobs.items() for word in (flag, f"{name}={value}")]


def _relative(value: Any) -> str:
    """Shorten a path within the working folder, which is elsewhere on a colleague's machine."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    return os.path.relpath(text) if Path(text).is_relative_to(Path.cwd()) else text
