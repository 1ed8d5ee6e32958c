"""Finds the studies that version 0.1 saved, and gives the keys that it gave their jobs."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from workbench.common.folders import cache_folder, former_cache
from workbench.outline.script import Script
from workbench.studies.storage.format import FORMAT

_FILE_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}\.json")
_OPENING = f'{{"format": "{FORMAT}"'.encode()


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
    keys = [script.key, script.former_key(cache, cache)]
    if former:
        renamed = (script.with_replaced(*names) for names in _renamed_listings(script, former))
        keys += [each.former_key(cache, former) for each in (script, *renamed)]
    return tuple(dict.fromkeys(keys))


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
