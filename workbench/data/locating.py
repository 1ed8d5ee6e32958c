"""Finds the files that the rows of a list mean."""

import itertools
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from workbench.data.catalog import PICTURE_NAME, is_clutter
from workbench.data.splits import split_role
from workbench.data.table import TableRow
from workbench.errors import WorkbenchError

ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
SUFFIXES = ("", ".jpg", ".jpeg", ".png", ".tif", ".JPG", ".JPEG", ".tiff", ".bmp", ".webp")
TRIAL_ROWS = 24
MOST_FOLDERS, GLANCE = 64, 256  # how many are searched, and how many entries of each are seen
DEEPEST_PATH = 16


class PathRule(NamedTuple):
    """One way to get from a row to a file."""

    folders: tuple[str, ...]  # several where a set was unpacked in parts
    dropped: int = 0  # leading parts of a path from another computer
    suffix: str = ""
    by_label: bool = False  # in a subfolder named after the row's label

    def path_of(self, row: TableRow) -> str:
        written = _written(row).split("/", self.dropped)[-1] + self.suffix
        label = row.label if self.by_label else ""
        paths = [os.path.normpath(os.path.join(folder, label, written)) for folder in self.folders]
        if len(paths) == 1 and paths[0].isascii():
            return paths[0]
        # macOS stores an accent apart from its letter, and spreadsheets join the two.
        others = (unicodedata.normalize(form, path) for path in paths for form in ("NFC", "NFD"))
        return next(filter(os.path.exists, itertools.chain(paths, others)), paths[0])

    def finds(self, rows: list[TableRow]) -> list[str]:
        return [path for path in map(self.path_of, rows) if os.path.isfile(path)]


def locate(file: str, rows: list[TableRow], role: str, image_folder: str | None) -> list[str]:
    """Return each row's path. All rows share one rule, or 1.jpg could be any 1.jpg."""
    absolute = [bool(ABSOLUTE.match(_written(row))) for row in rows]
    rules = {}
    for kind in set(absolute):
        alike = list(itertools.compress(rows, (each == kind for each in absolute)))
        trial = alike[:: max(1, len(alike) // TRIAL_ROWS)]
        rules[kind] = _best_rule(Path(file), trial, role, image_folder)
    return [rules[kind].path_of(row) for row, kind in zip(rows, absolute, strict=True)]


def _written(row: TableRow) -> str:
    return row.path.replace("\\", "/").removeprefix("file://")


def _best_rule(file: Path, trial: list[TableRow], role: str, image_folder: str | None) -> PathRule:
    """The rule that finds the most files: in the usual places, or else in a folder nearby."""
    here = file.parent
    if role == "train" and "train" not in file.stem.lower():  # val.csv lists the images of val/
        role = split_role(file.stem) or role
    if image_folder:
        root = _given_folder(here, image_folder)
        usual = [root]
    else:
        root = here
        names = [name for name in (file.stem, "images", role) if split_role(name) in ("", role)]
        usual = [here, *(here / name for name in names), here.parent, Path.cwd()]
    best = _most_finding(_rules(list(map(str, usual)), trial, bool(image_folder)), trial)
    if len(best.finds(trial)) >= 0.9 * len(trial):
        return best

    nearby = _folders_under(str(root))
    roles = {folder: split_role(os.path.relpath(folder, root)) for folder in nearby}
    # The same names in test_images/ are other pictures.
    fitting = [folder for folder in nearby if roles[folder] == role]
    unnamed = [folder for folder in nearby if not roles[folder]]
    others = [folder for folder in nearby if roles[folder] == "train" != role]
    for folders in (fitting, unnamed, others):
        if folders:
            rule = _among(folders, trial, file)
            if len(rule.finds(trial)) > 1.1 * len(best.finds(trial)):
                best = rule
    return best


def _among(folders: list[str], trial: list[TableRow], file: Path) -> PathRule:
    rule = _most_finding(_rules(folders, trial, False), trial)
    found = {folder: rule._replace(folders=(folder,)).finds(trial) for folder in folders}
    holders = [folder for folder in folders if found[folder]]
    if len(holders) < 2:
        return rule
    joined = rule._replace(folders=tuple(holders))
    paths = {os.path.realpath(path) for paths in found.values() for path in paths}
    if len(paths) == len(set(joined.finds(trial))):
        return joined
    if sum(2 * len(found[folder]) > len(rule.finds(trial)) for folder in holders) == 1:
        return rule
    raise WorkbenchError(
        f"The images of {file} could be those in {holders[0]} or in {holders[1]}. "
        "Name the folder with image_folder=."
    )


def _most_finding(rules: Iterator[PathRule], trial: list[TableRow]) -> PathRule:
    best = next(rules)
    most = len(best.finds(trial))
    for rule in rules:
        if most == len(trial):
            break
        if (found := len(rule.finds(trial))) > most:
            best, most = rule, found
    return best


def _rules(folders: list[str], trial: list[TableRow], given: bool) -> Iterator[PathRule]:
    written = list(map(_written, trial))
    depth = 0
    if given or ABSOLUTE.match(written[0]):
        depth = min(DEEPEST_PATH, max(path.count("/") for path in written))
    named = all(PICTURE_NAME.search(path.lower()) for path in written)
    bare = not any("/" in path for path in written)
    yield PathRule((folders[0],))
    for by_label, suffix, dropped, folder in itertools.product(
        (True, False) if bare else (False,), ("",) if named else SUFFIXES, range(depth + 1), folders
    ):
        yield PathRule((folder,), dropped, suffix, by_label)


def _given_folder(here: Path, image_folder: str) -> Path:
    for folder in (here / image_folder, Path(image_folder).absolute()):
        if os.path.isdir(folder):
            return folder
    raise WorkbenchError(
        f"image_folder={image_folder!r}: there is no such folder beside the list, nor in the "
        "working folder. Give its full path."
    )


def _folders_under(root: str) -> list[str]:
    """List a limited number of subfolders, 3 levels deep: `root` may be a large home folder."""
    found: list[str] = []
    level = [root]
    for _ in range(3):
        level = [inner for folder in level for inner in _folders_in(folder)]
        level = level[: MOST_FOLDERS - len(found)]
        found += level
    return found


def _folders_in(folder: str) -> list[str]:
    try:
        with os.scandir(folder) as entries:
            seen = itertools.islice(entries, GLANCE)
            return sorted(e.path for e in seen if not is_clutter(e.name) and os.path.isdir(e.path))
    except OSError:
        return []
