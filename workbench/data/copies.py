"""Copies of the training split that knobs ask for: as TFRecords, or resized once."""

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from workbench.data import store
from workbench.data.image_set import (
    IMAGE_KEY,
    LABEL_KEY,
    ImageSet,
    Records,
    ReportProgress,
    Split,
    quiet,
)
from workbench.data.tfrecord import DamagedShard, Shard, read_records, write_shards
from workbench.errors import WorkbenchError


def as_shards(
    images: ImageSet, shard_mb: float = 100, progress: ReportProgress | None = None
) -> Split:
    """Return the images as TFRecord shards, in listing order. Existing TFRecords are reused."""
    if not shard_mb > 0:
        raise WorkbenchError(f"shard_mb must be above 0; got {shard_mb!r}.")
    listing, report = images.train.listing, progress or quiet
    if listing is None:
        return images.train

    def build(draft: Path) -> list[str]:
        with _reading_opened_data():
            labelled = json.loads(listing.read_text())
            store.make_room(sum(os.path.getsize(path) for path, _ in labelled))
            return write_shards(_examples(labelled, report), draft, "train", shard_mb * 1e6)

    entry = store.entry_path("shards", images.fingerprint, float(shard_mb))
    shards = tuple(str(entry / name) for name in store.build_once(entry, build, report))
    return Split(images.train.count, records=Records(shards, "", IMAGE_KEY, LABEL_KEY, 0))


def _examples(labelled: list[tuple[str, int]], progress: ReportProgress) -> Iterator[bytes]:
    from workbench.data.examples import image_example

    for done, (path, label) in enumerate(labelled):
        if done % 128 == 0:
            progress("Writing TFRecords", done / len(labelled))
        yield image_example(Path(path).read_bytes(), label)
    progress("Writing TFRecords", 1.0)


def as_presized(images: ImageSet, height: int, width: int, progress: ReportProgress) -> ImageSet:
    """Return a copy with the training images resized once, still as files or as TFRecords."""
    from workbench.data.presized import presized

    train, done = images.train, 0
    entry = store.entry_path("presized", images.fingerprint, height, width)

    def resize(encoded: bytes) -> bytes:
        nonlocal done
        if done % 64 == 0:
            progress("Resizing images", done / train.count)
        done += 1
        return presized(encoded, height, width)

    def build_files(draft: Path) -> None:
        assert train.listing
        listing = []
        with _reading_opened_data():
            for number, (path, label) in enumerate(json.loads(train.listing.read_text())):
                (draft / f"{number}.jpg").write_bytes(resize(Path(path).read_bytes()))
                listing.append((str(entry / f"{number}.jpg"), label))
        (draft / "train.json").write_text(json.dumps(listing))

    def build_records(draft: Path) -> list[str]:
        from workbench.data.examples import Keys

        assert train.records
        keys, names = Keys(train.records.image_key, train.records.label_key), []
        for number, shard in enumerate(train.records.shards):
            examples = (
                (record, *keys.read(record)) for record in _records_in(shard, train.records)
            )
            resized = (keys.rewrite(r, resize(image), int(label)) for r, image, label in examples)
            names += write_shards(resized, draft, f"train-{number}", float("inf"))
        return names

    build = build_records if train.records else build_files
    names = store.build_once(entry, build, progress, needs_bytes=train.count * height * width)
    split = Split(train.count, entry / "train.json")
    if train.records:
        shards = tuple(str(entry / name) for name in names)
        split = Split(train.count, records=replace(train.records, shards=shards, compression=""))
    return replace(images, train=split, fingerprint=entry.name)


def _records_in(shard: str, records: Records) -> Iterator[bytes]:
    try:
        yield from (
            record for _, record in read_records(Shard(shard, records.compression)) if record
        )
    except DamagedShard as error:
        raise _unreadable(shard, str(error)) from None


@contextlib.contextmanager
def _reading_opened_data() -> Iterator[None]:
    """Raise a WorkbenchError for a file that has gone since the data was opened."""
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        raise _unreadable(error.filename, error.strerror) from None


def _unreadable(path: str, reason: str | None) -> WorkbenchError:
    return WorkbenchError(f"Cannot read {path} any more ({reason}). Open the data again.")
