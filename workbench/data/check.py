"""Checks every image of a source and reports on it."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from workbench.common.drawing import Result
from workbench.data.catalog import Catalog, Hints
from workbench.data.image_set import ReportProgress, Skipped, quiet
from workbench.data.shard_finder import ShardCatalog
from workbench.data.snapshot import FolderSnapshot
from workbench.data.sources import DataPath, checked_hints, list_source
from workbench.errors import WorkbenchError, format_bytes

CLASSES_SHOWN = 20


@dataclass(frozen=True)
class DataCheck(Result):
    source: str
    images: int  # usable ones, for training and validation together
    classes: tuple[str, ...]
    per_class: tuple[int, ...]
    validation_images: int  # 0 where the source has no split of its own
    converted: int  # usable only through a converted copy
    total_bytes: int
    skipped: tuple[Skipped, ...]
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        size = format_bytes(self.total_bytes)
        lines = [f"{self.source}: {self.images:,} images in {len(self.classes):,} classes, {size}."]
        shown = list(zip(self.classes, self.per_class, strict=True))[:CLASSES_SHOWN]
        lines += [f"{count:>9,}  {name}" for name, count in shown]
        if len(self.classes) > len(shown):
            lines.append(f"{'':>9}  and {len(self.classes) - len(shown):,} more classes")
        if self.validation_images:
            lines.append(f"Its own validation split has {self.validation_images:,} of them.")
        else:
            lines.append("It has no validation split, so a fifth is held out.")
        if self.converted:
            lines.append(f"To be converted once, into the workbench's cache: {self.converted:,}.")
        lines += self.notes
        lines.append(f"Left out: {len(self.skipped):,}" if self.skipped else "Nothing is left out.")
        lines += [f"  {item.path}: {item.reason}" for item in self.skipped]
        return "\n".join(lines).encode(errors="backslashreplace").decode()  # names not in UTF-8


def check_data(
    source: DataPath,
    *,
    image_key: str | None = None,
    label_key: str | None = None,
    image_folder: DataPath | None = None,
    class_names: Sequence[str] | None = None,
    progress: ReportProgress | None = None,
) -> DataCheck:
    """Decode every image. Nothing is converted or copied."""
    progress = progress or quiet
    hints = checked_hints(class_names, image_key, label_key, image_folder)
    catalog, _ = list_source(source, hints, progress)
    if isinstance(catalog, Catalog):
        return _check_files(os.fspath(source), catalog, progress)
    return _check_records(os.fspath(source), catalog, hints, progress)


def _check_files(source: str, catalog: Catalog, progress: ReportProgress) -> DataCheck:
    from workbench.data.screening import screen_all, screen_file

    files = [
        (path, name, split is catalog.validation)
        for split in (catalog.train, catalog.validation)
        for name, paths in split.items()
        for path in paths
    ]
    counts: Counter[str] = Counter()
    skipped, validation, converted, size = list(catalog.skipped), 0, 0, 0
    outcomes = screen_all(lambda file: screen_file(file[0]), files, len(files), progress)
    for (path, name, validates), outcome in outcomes:
        if outcome.problem:
            skipped.append(Skipped(path, outcome.problem))
            continue
        counts[name] += 1
        validation += validates
        converted += outcome.replacement is not None
        size += os.path.getsize(path)
    if not counts:
        raise WorkbenchError(
            f"None of the {len(files):,} images in {source} can be used. "
            f"The last is {skipped[-1].path}: {skipped[-1].reason}."
        )
    return DataCheck(
        source=source,
        images=counts.total(),
        classes=tuple(catalog.class_names),
        per_class=tuple(counts[name] for name in catalog.class_names),
        validation_images=validation,
        converted=converted,
        total_bytes=size,
        skipped=tuple(sorted(skipped, key=lambda item: item.path)),
        notes=tuple(catalog.notes),
    )


def _check_records(
    source: str, catalog: ShardCatalog, hints: Hints, progress: ReportProgress
) -> DataCheck:
    from workbench.data.survey import FolderSurvey, classes_of

    survey = FolderSurvey(catalog, hints, progress)
    shards, validation_shards = catalog.train + catalog.validation, set(catalog.validation)
    labels: Counter[int | float | str] = Counter()
    validation = converted = 0
    for ref, _, replacement in survey.screened(survey.refs(shards, None)):
        labels[ref.label] += 1
        validation += ref.shard in validation_shards
        converted += replacement is not None
    if not labels:
        raise survey.refusal()
    classes = classes_of(survey.labels, survey.keys.label, catalog.class_names)
    per_class = [0] * len(classes.names)
    for label, count in labels.items():
        per_class[classes.stored[label] - classes.first_label] += count
    keys = survey.keys
    return DataCheck(
        source=source,
        images=labels.total(),
        classes=classes.names,
        per_class=tuple(per_class),
        validation_images=validation,
        converted=converted,
        total_bytes=FolderSnapshot.of(shard.path for shard in shards).total_bytes(),
        skipped=(*catalog.skipped, *survey.skipped()),
        notes=(f"Images are under the key {keys.image!r} and labels under {keys.label!r}.",),
    )
