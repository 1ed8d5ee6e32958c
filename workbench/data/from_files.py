"""Prepares a catalog of image files: a subset to measure on, or all of it to export."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.data import sampling, store
from workbench.data.catalog import Catalog, first_few, number_classes
from workbench.data.hold_out import hold_out, mix_classes
from workbench.data.image_set import ImageSet, ReportProgress, Skipped, Split
from workbench.data.snapshot import FolderSnapshot
from workbench.errors import WorkbenchError

Labelled = list[tuple[str, int]]


@dataclass(frozen=True)
class WholeFiles:
    train: Labelled
    validation: Labelled
    held_out: bool  # the source has no validation split of its own
    odd: list[str]  # paths that need converting


def split_files(catalog: Catalog, labels: dict[str, int]) -> tuple[Labelled, Labelled]:
    """All training and validation files, in an order of which any first part is a fair subset.

    Decided before any file is opened, so that a subset and the whole set agree on each file's side.
    """
    train, validation = (
        [(path, labels[name]) for name, paths in split.items() for path in paths]
        for split in (catalog.train, catalog.validation)
    )
    if not validation:
        train, validation = hold_out(train)
        trained = {path for path, _ in train}  # a list may name a picture more than once
        train += [pair for pair in validation if pair[0] in trained]
        return train, mix_classes([pair for pair in validation if pair[0] not in trained])
    return mix_classes(train), mix_classes(validation)


def open_files(
    source: str,
    catalog: Catalog,
    class_names: Sequence[str] | None,
    limit: int | None,
    progress: ReportProgress,
) -> ImageSet:
    names, labels = number_classes(catalog.class_names, class_names)
    all_train, all_validation = split_files(catalog, labels)
    train, validation = all_train[:limit], all_validation[: sampling.validation_limit(limit)]
    listed_train, listed = len(all_train), len(all_train) + len(all_validation)
    chosen = FolderSnapshot.of(path for path, _ in train + validation)
    entry = store.entry_path("files", names, train, validation, chosen.stamps, listed)

    def build(draft: Path) -> dict[str, Any]:
        usable, skipped = _screen([path for path, _ in train + validation], draft, entry, progress)
        kept = [[(usable[p], n) for p, n in part if p in usable] for part in (train, validation)]
        if not kept[0]:
            raise WorkbenchError(
                f"None of the {len(train):,} training images tried from {source} can be used. "
                f"The first is {skipped[0][0]}: {skipped[0][1]}."
            )
        total_train = round(listed_train * len(kept[0]) / len(train))
        for name, part in zip(("train", "validation"), kept, strict=True):
            (draft / f"{name}.json").write_text(json.dumps(sampling.shuffled(part)))
        return {"counts": list(map(len, kept)), "total_train": total_train, "skipped": skipped}

    built = store.build_once(entry, build, progress)
    train_count, validation_count = built["counts"]
    return ImageSet(
        source=source,
        class_names=names,
        class_names_guessed=class_names is None,
        train=Split(train_count, entry / "train.json"),
        validation=Split(validation_count, entry / "validation.json") if validation_count else None,
        total_train=built["total_train"],
        total_bytes=chosen.total_bytes() * listed // len(chosen.stamps),
        skipped=(*(Skipped(*item) for item in built["skipped"]), *catalog.skipped),
        notes=(*catalog.notes, *_untrained_classes(catalog)),
        fingerprint=entry.name,
        held_out=not catalog.validation,
        _entries=(entry,),
        _snapshot=catalog.snapshot + chosen + FolderSnapshot.of([str(entry)]),
    )


def check_every_file(
    catalog: Catalog, class_names: Sequence[str], progress: ReportProgress
) -> WholeFiles:
    from workbench.data.screening import screen_all, screen_file

    splits = split_files(catalog, number_classes(catalog.class_names, class_names)[1])
    paths = dict.fromkeys(path for split in splits for path, _ in split)
    unusable, odd = set(), []
    for path, outcome in screen_all(
        screen_file, paths, len(paths), progress, "Checking every image"
    ):
        if outcome.problem:
            unusable.add(path)
        elif outcome.replacement:
            odd.append(path)
    train, validation = ([pair for pair in split if pair[0] not in unusable] for split in splits)
    return WholeFiles(train, validation, not catalog.validation, sorted(odd))


def _untrained_classes(catalog: Catalog) -> list[str]:
    names = sorted(catalog.validation.keys() - catalog.train.keys())
    return [f"The validation split has {first_few(names)}, which training lacks."] if names else []


def _screen(
    paths: list[str], draft: Path, entry: Path, progress: ReportProgress
) -> tuple[dict[str, str], list[tuple[str, str]]]:
    """The file to read for each usable path, and the other paths with their reasons."""
    from workbench.data.screening import screen_all, screen_file

    usable, skipped = {}, []
    written = granted = 0
    outcomes = screen_all(screen_file, dict.fromkeys(paths), len(paths), progress)
    for done, (path, outcome) in enumerate(outcomes):
        if outcome.problem:
            skipped.append((path, outcome.problem))
        elif outcome.replacement:
            written += len(outcome.replacement)
            if written > granted:  # how much needs converting shows only on the way
                granted = written * 5 // 4
                store.make_room(granted, already_written=written - len(outcome.replacement))
            name = f"{done}.png" if outcome.replacement.startswith(b"\x89PNG") else f"{done}.jpg"
            (draft / name).write_bytes(outcome.replacement)
            usable[path] = str(entry / name)
        else:
            usable[path] = path
    progress("Checking images", 1.0)
    return usable, sorted(skipped)
