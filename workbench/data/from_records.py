"""Turns a user's TFRecords into an ImageSet: their own shards where those will do, else a copy."""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from workbench.data import sampling, store
from workbench.data.catalog import Hints
from workbench.data.image_set import ImageSet, Records, ReportProgress, Skipped, Split
from workbench.data.shard_finder import ShardCatalog
from workbench.data.snapshot import FolderSnapshot
from workbench.data.survey import Classes, FolderSurvey, RecordRef, classes_of, is_sorted_by_class
from workbench.data.tfrecord import Shard, write_shards

COPY_SHARD_BYTES = 100e6


class _Selection(NamedTuple):
    """The records of one split, and the user's shards if these hold exactly those."""

    refs: list[RecordRef]
    own_shards: list[Shard] | None = None


def open_records(
    source: str, catalog: ShardCatalog, hints: Hints, limit: int | None, progress: ReportProgress
) -> ImageSet:
    class_names = hints.class_names or catalog.class_names
    files = FolderSnapshot.of(shard.path for shard in catalog.train + catalog.validation)
    options = (class_names, hints.image_key, hints.label_key, limit, len(catalog.train))
    entry = store.entry_path("records", files.stamps, options)

    def build(draft: Path) -> dict[str, Any]:
        survey = FolderSurvey(catalog, hints, progress)
        train, validation, held_out = _choose(survey, catalog, limit)
        classes = classes_of(survey.labels, survey.keys.label, class_names)
        splits = [
            _stored_split(part, name, survey, classes, draft, entry)
            for name, part in (("train", train), ("validation", validation))
        ]
        if splits[0] is None:
            raise survey.refusal()
        total = survey.count(catalog.train)
        if held_out:
            spare_shards = _spare_shards(survey, catalog.train)
            total -= survey.count(spare_shards) if spare_shards else sampling.held_out_count(total)
        if limit is None:
            total = splits[0][0]
        read_through = set(catalog.train) <= survey.counts.keys() | survey.damaged.keys()
        return {
            "class_names": classes.names,
            "splits": splits,
            "held_out": held_out,
            "schema": (survey.keys.image, survey.keys.label, classes.first_label),
            "total_train": max(total, splits[0][0]),
            "skipped": [(item.path, item.reason) for item in survey.skipped()],
            "notes": _notes(train, classes, sure_of_classes=read_through or bool(class_names)),
        }

    built = store.build_once(entry, build, progress)

    def split(count: int, shards: list[str], compression: str) -> Split:
        return Split(count, records=Records(tuple(shards), compression, *built["schema"]))

    train, validation = built["splits"]
    return ImageSet(
        source=source,
        class_names=tuple(built["class_names"]),
        class_names_guessed=class_names is None,
        train=split(*train),
        validation=split(*validation) if validation else None,
        total_train=built["total_train"],
        total_bytes=files.total_bytes(),
        skipped=(*catalog.skipped, *(Skipped(*item) for item in built["skipped"])),
        notes=tuple(built["notes"]),
        fingerprint=entry.name,
        held_out=built["held_out"],
        _entries=(entry,),
        _snapshot=catalog.snapshot + files + FolderSnapshot.of([str(entry)]),
    )


def _choose(
    survey: FolderSurvey, catalog: ShardCatalog, limit: int | None
) -> tuple[_Selection, _Selection, bool]:
    """The training and the validation records, and whether the latter are held out.

    No record's side depends on `limit`, so a subset and the whole set agree on it.
    """
    shards, validation_shards = _in_fixed_order(catalog.train), catalog.validation
    validation_limit = sampling.validation_limit(limit)
    refs = survey.refs(shards, sampling.limit_before_hold_out(limit))
    if not refs:
        raise survey.refusal()
    validation_refs = survey.refs(validation_shards, validation_limit)

    if held_out := not validation_refs:
        validation_shards = _spare_shards(survey, shards)
        spare = set(validation_shards)
        sides: dict[bool, list[RecordRef]] = {False: [], True: []}
        for ref in refs:
            if spare:
                sides[ref.shard in spare].append(ref)
            else:
                sides[sampling.is_held_out(ref.shard.path, ref.position)].append(ref)
        refs, validation_refs = sides[False], sides[True]
        if not spare:
            train = _Selection(_subset(refs, limit))
            return train, _Selection(_subset(validation_refs, validation_limit)), held_out
        shards = [shard for shard in shards if shard not in spare]
    return (
        _select(survey, shards, refs, limit),
        _select(survey, validation_shards, validation_refs, validation_limit),
        held_out,
    )


def _in_fixed_order(shards: list[Shard]) -> list[Shard]:
    return sorted(shards, key=lambda shard: (sampling.name_hash(shard.path), shard.path))


def _spare_shards(survey: FolderSurvey, shards: list[Shard]) -> list[Shard]:
    """Return every fifth shard, to hold out whole. Empty if too few, or sorted by class."""
    spare = _in_fixed_order(shards)[4::5]
    starts = [ref for shard in spare[:8] for ref in survey.first_labels(shard, 64)]
    return spare if starts and not is_sorted_by_class(starts) else []


def _select(
    survey: FolderSurvey, shards: list[Shard], refs: list[RecordRef], limit: int | None
) -> _Selection:
    return _own_shards(survey, shards, refs, limit) or _Selection(_subset(refs, limit))


def _own_shards(
    survey: FolderSurvey, shards: list[Shard], surveyed: list[RecordRef], limit: int | None
) -> _Selection | None:
    """Some of the user's shards, if they are a fair subset that TensorFlow can read as it is."""
    taken: list[Shard] = []
    refs: list[RecordRef] = []
    for shard in shards:
        room = None if limit is None else limit - len(refs)
        found = survey.read_labels(shard, room)
        if shard in survey.damaged:
            continue
        if shard not in survey.counts or len(found) < survey.counts[shard]:
            if room is None or len(refs) < room or len(found) < room:
                return None  # whole shards fill under half the limit, or a record is unusable
            break
        taken.append(shard)
        refs += found

    classes = {ref.label for ref in surveyed}
    has_room_for_all_classes = len(refs) >= 10 * len(classes)
    if (
        not refs
        or len({shard.compression for shard in taken}) > 1
        or not all(isinstance(label, int) for label in survey.labels)
        or is_sorted_by_class(refs)
        or (has_room_for_all_classes and not classes <= {ref.label for ref in refs})
    ):
        return None
    as_they_are = 0
    for _, _, replacement in survey.screened(refs):
        if replacement:
            return None
        as_they_are += 1
    return _Selection(refs, taken) if as_they_are == len(refs) else None


def _subset(refs: list[RecordRef], limit: int | None) -> list[RecordRef]:
    """Return up to `limit` records: one of every class first, then all classes in proportion."""
    classes: dict[object, list[RecordRef]] = {}
    for ref in sampling.shuffled(refs):
        classes.setdefault(ref.label, []).append(ref)
    tie_breaks = sampling.shuffled(range(len(classes)))
    ranked = sorted(
        ((index + 0.5) / len(members) if index else 0, tie_break, ref)
        for tie_break, members in zip(tie_breaks, classes.values(), strict=True)
        for index, ref in enumerate(members)
    )
    return [ref for _, _, ref in ranked[:limit]]


def _stored_split(
    part: _Selection, name: str, survey: FolderSurvey, classes: Classes, draft: Path, entry: Path
) -> tuple[int, list[str], str] | None:
    """The split's count, shards and compression, after copying its records if it needs that."""
    if not part.refs:
        return None
    compression = part.refs[0].shard.compression
    if part.own_shards:
        return len(part.refs), sorted(shard.path for shard in part.own_shards), compression

    store.make_room(math.ceil(2 * len(part.refs) * survey.mean_record_bytes()))
    # Records are read in file order and written shuffled, so they wait on disk in between.
    with tempfile.TemporaryFile(dir=draft) as spool:
        spans = []
        for ref, record, replacement in survey.screened(part.refs):
            copy = survey.keys.rewrite(record, replacement, classes.stored[ref.label])
            spans.append((spool.tell(), spool.write(copy)))

        def shuffled_records() -> Iterator[bytes]:
            for start, length in sampling.shuffled(spans):
                spool.seek(start)
                yield spool.read(length)

        names = write_shards(shuffled_records(), draft, name, COPY_SHARD_BYTES, compression)
    return (len(spans), [str(entry / name) for name in names], compression) if spans else None


def _notes(train: _Selection, classes: Classes, sure_of_classes: bool) -> list[str]:
    notes = []
    if not train.own_shards:
        notes.append("The records are read from a shuffled copy in the workbench's cache.")
    if not sure_of_classes:
        notes.append(
            f"The {len(classes.names):,} classes are those seen in a part of the records; "
            "class_names= states them all."
        )
    return notes
