"""Opens the data that the user named as an ImageSet."""

import dataclasses
import os
from collections.abc import Sequence

from workbench.common import machine
from workbench.data import store
from workbench.data.catalog import Catalog
from workbench.data.from_files import open_files
from workbench.data.image_set import ImageSet, ReportProgress, quiet
from workbench.data.sources import DataPath, checked_hints, list_source
from workbench.errors import WorkbenchError, format_bytes


def open_data(
    source: DataPath,
    *,
    class_names: Sequence[str] | None = None,
    image_key: str | None = None,
    label_key: str | None = None,
    image_folder: DataPath | None = None,
    limit: int | None = 2048,
    progress: ReportProgress | None = None,
) -> ImageSet:
    """Check and prepare at most `limit` training images, and a quarter as many to validate on."""
    if limit is not None and (not isinstance(limit, int) or limit < 1):
        raise WorkbenchError(f"limit must be a number of images, or None for all; got {limit!r}.")
    hints = checked_hints(class_names, image_key, label_key, image_folder)
    progress = progress or quiet
    catalog, entries = list_source(source, hints, progress)
    name = os.fspath(source)
    if isinstance(catalog, Catalog):
        images = open_files(name, catalog, hints.class_names, limit, progress)
    else:
        from workbench.data.from_records import open_records

        images = open_records(name, catalog, hints, limit, progress)
    return dataclasses.replace(
        images, notes=_notes(images) + images.notes, _entries=images._entries + entries
    )


def is_current(images: ImageSet) -> bool:
    """Whether the data is unchanged since it was opened. Also delays its cache eviction."""
    return all(map(store.keep_alive, images._entries)) and images._snapshot.still_holds()


def _notes(images: ImageSet) -> tuple[str, ...]:
    """What a reader of any result must know about the data behind it."""
    notes = []
    count, total = images.train.count, images.total_train
    if count < total:
        notes.append(f"Measured on a seeded subset of {count:,} of {total:,} training images.")
        memory = machine.memory_limit()
        if images.total_bytes * count / total < memory < images.total_bytes:
            notes.append(
                "The subset fits in the OS file cache and the whole set "
                f"({format_bytes(images.total_bytes)}, with {format_bytes(memory)} of memory) "
                "does not, so real training will wait longer for reads than this shows."
            )
    if images.skipped:
        first, others = images.skipped[0], len(images.skipped) - 1
        rest = f", and {others:,} more that `workbench check` lists" if others else ""
        notes.append(f"Left out {first.path}: {first.reason}{rest}.")
    return tuple(notes)
