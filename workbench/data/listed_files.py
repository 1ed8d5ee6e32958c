"""Makes a catalog of the images that a CSV or TSV list names, without opening them."""

import os
from collections import Counter

from workbench.data.catalog import (
    OTHER_JOBS,
    PICTURE_NAME,
    Catalog,
    Hints,
    Pictures,
    in_natural_order,
)
from workbench.data.image_set import Skipped
from workbench.data.labels import check_labels
from workbench.data.locating import TRIAL_ROWS, locate
from workbench.data.snapshot import FolderSnapshot
from workbench.data.splits import best_validation, split_role
from workbench.data.table import Table, TableRow, read_table
from workbench.errors import WorkbenchError


def scan_list(file: str, hints: Hints) -> Catalog:
    snapshot = FolderSnapshot.of([file])
    table = read_table(file, hints.image_key, hints.label_key)
    rows, skipped = [], []
    for row in table.rows:
        if row.path and row.label:
            rows.append(row)
        else:
            skipped.append(_left_out(file, row, "no label" if row.path else "no path"))
    if not rows:
        raise WorkbenchError(f"{file} lists no labelled images. Give each row a path and a label.")
    notes = _check_one_label_each(file, table, rows, hints)

    roles = {split: split_role(split) for split in {row.split for row in rows}}
    if "train" not in roles.values():
        roles = dict.fromkeys(roles, "train")
    by_role: dict[str, list[TableRow]] = {}
    for row in rows:
        if role := roles[row.split]:
            by_role.setdefault(role, []).append(row)
        else:
            skipped.append(_left_out(file, row, f"{row.split!r} is not train, val or test"))

    train: Pictures = {}
    validation: Pictures = {}
    missing = []
    for classes, role in ((train, "train"), (validation, best_validation(by_role) or "")):
        part = by_role.get(role, [])
        for row, path in zip(part, locate(file, part, role, hints.image_folder), strict=True):
            classes.setdefault(row.label, []).append(path)
        for label, paths in list(classes.items()):
            if not any(map(os.path.isfile, paths)):  # a row of totals must not become a class
                missing += classes.pop(label)
    if not train:
        raise WorkbenchError(
            f"None of the images in {file} exists, for example {missing[0]}. "
            "Name the folder that holds them with image_folder=."
        )
    names = in_natural_order(train.keys() | validation.keys())
    if len(names) < 2:
        raise WorkbenchError(
            f"{file} has only one class, {names[0]!r}. List two or more, "
            "or name another column with label_key=."
        )
    if not hints.class_names:
        counts = Counter({n: len(train.get(n, ())) + len(validation.get(n, ())) for n in names})
        notes += check_labels(file, table.label_column, counts)
    notes += _repeated_pictures(train)
    skipped += [Skipped(path, "no such file") for path in missing]
    snapshot += FolderSnapshot.of(missing[:TRIAL_ROWS])
    return Catalog(names, train, validation, snapshot, skipped, notes)


def _check_one_label_each(file: str, table: Table, rows: list[TableRow], hints: Hints) -> list[str]:
    """Refuses lists of masks or boxes. Returns notes on lists that come close."""
    if all(PICTURE_NAME.search(row.label.lower()) for row in rows[:TRIAL_ROWS]) or (
        table.has_masks and max(len(row.label) for row in rows[:TRIAL_ROWS]) > 40
    ):
        raise WorkbenchError(
            f"{file} looks like segmentation data: its labels are masks. {OTHER_JOBS}"
        )
    pictures = len({(row.split, row.path) for row in rows})
    repeats = pictures < len(rows)
    if table.has_boxes or table.has_masks:
        kind = "boxes" if table.has_boxes else "segmentation masks"
        if repeats and not hints.label_key:
            raise WorkbenchError(
                f"{file} lists {kind}: {len(rows):,} for {pictures:,} pictures. {OTHER_JOBS}"
            )
        return [f"The list has {kind} too, and only its labels are used. {OTHER_JOBS}"]
    return []


def _repeated_pictures(classes: Pictures) -> list[str]:
    labels = Counter(path for paths in classes.values() for path in set(paths))
    if not (repeated := [path for path, count in labels.items() if count > 1]):
        return []
    return [
        f"Pictures with rows under several labels: {len(repeated):,}, such as {min(repeated)}. "
        f"That looks like several tags per picture. {OTHER_JOBS}"
    ]


def _left_out(file: str, row: TableRow, reason: str) -> Skipped:
    return Skipped(f"{file} (line {row.line})", reason)
