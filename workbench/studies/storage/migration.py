"""Finds the studies that version 0.1 saved, and gives the keys that it gave their jobs."""

import contextlib
import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from workbench.common.folders import cache_folder, former_cache
from workbench.outline.script import Script
from workbench.outline.user_script import UserScript
from workbench.studies.storage.format import FORMAT

_FILE_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}\.json")
_OPENING = f'{{"format": "{FORMAT}"'.encode()
_USER_SCRIPT_FIELDS = (
    *("head", "setup", "data", "model", "training", "stamp", "environment", "tasks", "cores"),
    *("may_use_every_gpu", "path", "texts", "arguments", "folder", "loop", "seed", "notebook"),
    "has_cache",
)


def former_studies() -> list[Path]:
    """Return the studies in the former cache, among which the user may keep other files."""
    found = []
    if former := former_cache():
        for file in former.glob("studies/*.json"):
            if _FILE_NAME.fullmatch(file.name):
                with contextlib.suppress(OSError), file.open("rb") as content:
                    if content.read(len(_OPENING)) == _OPENING:
                        found.append(file)
    return found


def keys_of(script: Script) -> tuple[str, ...]:
    """Return the script's key, and those that version 0.1, which hashed the cache's path, gave."""
    cache, former = cache_folder(), former_cache()
    if isinstance(script, UserScript):
        return (script.key, *(_user_script_key(script, x) for x in (cache, former) if x))
    if not former:
        return (script.key,)
    moved = _with_replaced(script, str(cache), str(former))
    renamed = (_with_replaced(moved, *names) for names in _renamed_listings(script, former))
    return (script.key, moved.key, *(each.key for each in renamed))


def _user_script_key(script: UserScript, cache: Path) -> str:
    fields = "".join(f"{name}={getattr(script, name)!r}, " for name in _USER_SCRIPT_FIELDS)
    worker_key = _digest(f"UserScript({fields}writable={(str(cache),)!r})")
    return _digest(repr((worker_key, script.data)))


def _renamed_listings(script: Script, former: Path) -> Iterator[tuple[str, str]]:
    """Yield the present and former name of a listing of images in the cache, such as the sample.

    A listing is named after its files' paths and times, and both changed with the cache.
    """
    if name := re.search(r"files-[0-9a-f]{20}$", script.stamp):
        with contextlib.suppress(OSError):
            listing = (cache_folder("data") / name[0] / "train.json").read_text()
            here, there = (json.dumps(str(x)).strip('"') for x in (cache_folder(), former))
            expected = listing.replace(here, there)
            if expected != listing:
                for file in former.glob("data/files-*/train.json"):
                    if file.read_bytes() == expected.encode():
                        yield name[0], file.parent.name


def _with_replaced(script: Script, old: str, new: str) -> Script:
    parts = ("stamp", "setup", "data", "model")
    return replace(script, **{part: getattr(script, part).replace(old, new) for part in parts})


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
