"""Learns the labels and the size of a set of shards, reading only a part of a large one."""

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from workbench.data.catalog import Hints, first_label, in_natural_order, number_classes
from workbench.data.examples import Keys, Label, UnusableRecord, find_keys
from workbench.data.image_set import ReportProgress, Skipped
from workbench.data.screening import Outcome, screen_all, screen_bytes
from workbench.data.shard_finder import ShardCatalog
from workbench.data.snapshot import FolderSnapshot
from workbench.data.tfrecord import (
    FOOTER_BYTES,
    HEADER_BYTES,
    DamagedShard,
    Shard,
    inflation,
    read_records,
)
from workbench.errors import WorkbenchError

READ_WHOLE_BYTES = 200_000_000  # up to here, exact counts and classes cost about a second
MOST_CLASSES = 100_000
MOST_SHARDS = 1024
FEW_SHARDS = 32  # with more, their first records already reach across a sorted set


class RecordRef(NamedTuple):
    """Where a record is, and its label."""

    shard: Shard
    position: int
    label: Label


class Classes(NamedTuple):
    names: tuple[str, ...]
    stored: dict[Label, int]  # the int64 that stands for each label
    first_label: int


class FolderSurvey:
    def __init__(self, catalog: ShardCatalog, hints: Hints, progress: ReportProgress) -> None:
        self.progress = progress
        self.damaged: dict[Shard, str] = {}
        self.unusable: dict[tuple[Shard, int], str] = {}
        self.counts: dict[Shard, int] = {}  # of the shards that were read to the end
        self.labels: set[Label] = set()
        self._records_seen = self._bytes_seen = 0
        self._catalog = catalog
        self._inflation = inflation(catalog.train[0])
        self.keys = self._find_keys(
            hints.image_key or catalog.image_key, hints.label_key or catalog.label_key
        )

    def refs(self, shards: Sequence[Shard], wanted: int | None) -> list[RecordRef]:
        """All labelled records of a small set. Of a large one, about twice as many as wanted."""
        size = _size(shards)
        if size <= READ_WHOLE_BYTES:
            wanted = None
        if wanted is not None:
            shards = shards[:MOST_SHARDS]
            size = _size(shards)
        refs: list[RecordRef] = []
        stride = 0  # the same in every shard, to keep the classes in proportion
        for done, shard in enumerate(shards):
            self.progress("Reading TFRecords", done / len(shards))
            most = None if wanted is None else max(2, math.ceil(2 * wanted * _size([shard]) / size))
            found = self.read_labels(shard, most)
            if wanted is not None and len(shards) <= FEW_SHARDS and is_sorted_by_class(found):
                stride = stride or max(1, self.count(shards) // max(1, 2 * wanted))
                found = self.read_labels(shard, stride=stride)
            refs += found
        return refs

    def read_labels(
        self, shard: Shard, most: int | None = None, stride: int = 1
    ) -> list[RecordRef]:
        """Label every `stride`-th of the first `most` records. Empty for a damaged shard."""
        refs, count = [], 0
        with self._noting_damage(shard):
            for position, record in read_records(shard, lambda index: index % stride == 0):
                if position == most:
                    break
                count += 1
                if record is None:
                    continue
                self._records_seen += 1
                self._bytes_seen += HEADER_BYTES + len(record) + FOOTER_BYTES
                try:
                    refs.append(RecordRef(shard, position, self.keys.read(record)[1]))
                except UnusableRecord as error:
                    self.unusable[shard, position] = str(error)
            else:
                self.counts[shard] = count
        if shard in self.damaged:
            return []
        self.labels.update(ref.label for ref in refs)
        return refs

    def first_labels(self, shard: Shard, most: int) -> list[RecordRef]:
        """Label the first `most` records, whatever else was read or found damaged later."""
        refs = []
        with contextlib.suppress(DamagedShard):
            for position, record in itertools.islice(read_records(shard), most):
                with contextlib.suppress(UnusableRecord):
                    refs.append(RecordRef(shard, position, self.keys.read(record or b"")[1]))
        return refs

    def screened(
        self, refs: Sequence[RecordRef]
    ) -> Iterator[tuple[RecordRef, bytes, bytes | None]]:
        """The usable records in file order, each with its converted image if it needs one."""

        def screen(item: tuple[RecordRef, bytes]) -> Outcome:
            return screen_bytes(self.keys.read(item[1])[0])

        for (ref, record), outcome in screen_all(
            screen, self._fetch(refs), len(refs), self.progress
        ):
            if outcome.problem:
                self.unusable[ref.shard, ref.position] = outcome.problem
            else:
                yield ref, record, outcome.replacement

    def count(self, shards: Sequence[Shard]) -> int:
        """How many usable records these shards hold: an estimate unless all were read through."""
        sound = set(shards) - self.damaged.keys()
        unread = _size(sound - self.counts.keys()) * self._inflation
        estimate = round(unread / self.mean_record_bytes())
        unusable = sum(shard in sound for shard, _ in self.unusable)
        return sum(self.counts.get(shard, 0) for shard in sound) + estimate - unusable

    def mean_record_bytes(self) -> float:
        return self._bytes_seen / self._records_seen if self._records_seen else 1.0

    def skipped(self) -> list[Skipped]:
        shards = [Skipped(shard.path, reason) for shard, reason in sorted(self.damaged.items())]
        return shards + [
            Skipped(f"{shard.path} (record {position})", reason)
            for (shard, position), reason in sorted(self.unusable.items())
            if shard not in self.damaged
        ]

    def refusal(self) -> WorkbenchError:
        """Return the error for a data set that leaves no record to train on."""
        if not (skipped := self.skipped()):
            return WorkbenchError(
                "There are too few records to train on some and hold others out for validation. "
                "Add more records."
            )
        first = skipped[0]
        fix = (
            "Write or copy the shards again."
            if self.damaged
            else "Name other keys with image_key= and label_key=, or pass a pipeline as dataset=."
        )
        return WorkbenchError(
            f"No training record can be used. {first.path}: {first.reason}. {fix}"
        )

    def _fetch(self, refs: Sequence[RecordRef]) -> Iterator[tuple[RecordRef, bytes]]:
        in_file_order = sorted(refs, key=lambda ref: ref[:2])
        for shard, group in itertools.groupby(in_file_order, key=lambda ref: ref.shard):
            wanted = {ref.position: ref for ref in group}
            with self._noting_damage(shard):
                records = read_records(shard, wanted.__contains__)
                for position, record in itertools.islice(records, max(wanted) + 1):
                    if record is not None:
                        yield wanted[position], record

    def _find_keys(self, image_key: str | None, label_key: str | None) -> Keys:
        """Find the keys in the first record that shows them. The very first may be broken."""
        refusals = []
        for shard in self._catalog.train:
            with self._noting_damage(shard):
                for _, record in itertools.islice(read_records(shard), 8):
                    try:
                        return find_keys(record or b"", shard.path, image_key, label_key)
                    except WorkbenchError as refusal:
                        refusals.append(refusal)
            if refusals:
                raise refusals[0]
        raise self.refusal()

    @contextlib.contextmanager
    def _noting_damage(self, shard: Shard) -> Iterator[None]:
        try:
            yield
        except DamagedShard as error:
            self.damaged[shard] = str(error)


def classes_of(labels: Collection[Label], key: str, class_names: Sequence[str] | None) -> Classes:
    if len(labels) < 2 and class_names is None:
        raise WorkbenchError(
            f"Every record read has the label {next(iter(labels))!r} under {key!r}. "
            "Name another key with label_key=, or add a second class."
        )
    if any(isinstance(label, str) for label in labels):
        names, numbers = number_classes(in_natural_order(set(map(str, labels))), class_names)
        return Classes(names, {label: numbers[str(label)] for label in labels}, 0)

    stored = {label: int(label) for label in labels}
    lowest, highest = min(stored.values()), max(stored.values())
    if class_names is not None:
        return Classes(tuple(class_names), stored, first_label((lowest, highest), len(class_names)))
    if highest > MOST_CLASSES:
        raise WorkbenchError(
            f"The labels under {key!r} reach {highest:,}, too many for class numbers. "
            "Name another key with label_key=."
        )
    # ImageNet's converter, whose key this is, keeps 0 for a background class.
    first = int(lowest == 1 or (lowest > 1 and key == "image/class/label"))
    return Classes(tuple(map(str, range(first, highest + 1))), stored, first)


def is_sorted_by_class(refs: Sequence[RecordRef]) -> bool:
    """Whether neighbours share a label far more often than they would by chance."""
    labels = [ref.label for ref in refs]
    changes = sum(one != other for one, other in itertools.pairwise(labels))
    by_chance = len(labels) - sum(n * n for n in Counter(labels).values()) / max(1, len(labels))
    return changes <= by_chance / 2


def _size(shards: Iterable[Shard]) -> int:
    return FolderSnapshot.of(shard.path for shard in shards).total_bytes()
