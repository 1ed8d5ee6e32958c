"""Tells how the texts of two versions of a script differ."""

import ast
import os

from workbench.common import syntax
from workbench.common.diffs import unified_diff
from workbench.edit.sources import Source
from workbench.edit.sources.config import ConfigFile
from workbench.jobs.job import Differences
from workbench.jobs.script.versions import Version, are_alike
from workbench.outline.user_script import UserScript

# No training reads these, so they are no reason to run two versions that are otherwise alike.
_DOCUMENTS = ("README", "CHANGELOG", "LICENSE", ".gitignore")


def differences_between(
    old: UserScript, new: UserScript, version: Version, sources: dict[str, Source]
) -> Differences:
    """`version` has the files of `old`, and `sources` are those that either of the two reads."""
    before, after = old.all_texts, new.all_texts
    diffs, same_code = {}, True
    for path, source in sources.items():
        texts = before.get(path, ""), after.get(path, "")
        if texts[0] != texts[1]:
            name = _name(path, new)
            diffs[name] = unified_diff(*texts, name, name, context=2)
            same_code &= not isinstance(source, ConfigFile) and _is_same_code(*texts)
    known = {os.path.realpath(path) for path in sources}
    others = tuple(
        _name(path, new)
        for path, copy in version.files.items()
        if path not in known
        and not os.path.basename(path).startswith(_DOCUMENTS)
        and not are_alike(path, copy)
    )
    is_alike = same_code and not others and old.environment == new.environment
    return Differences("".join(diffs.values()).removesuffix("\n"), tuple(diffs), others, is_alike)


def _name(path: str, script: UserScript) -> str:
    path = os.path.normpath(path)
    inside = path.startswith(os.path.join(script.folder, ""))
    return os.path.relpath(path, script.folder if inside else os.path.dirname(script.path))


def _is_same_code(old: str, new: str) -> bool:
    return ast.dump(syntax.parse(old)) == ast.dump(syntax.parse(new))
