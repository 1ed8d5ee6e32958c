"""What the rest of the workbench knows about a set of labelled images."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from workbench.data.snapshot import FolderSnapshot

IMAGE_KEY, LABEL_KEY = "image_raw", "label"  # in the shards that the workbench writes
ReportProgress = Callable[[str, float | None], None]  # a message, and the share done if it is known


def quiet(message: str, share: float | None) -> None:
    """Report no progress."""


@dataclass(frozen=True)
class Skipped:
    """A file, row or record that is left out."""

    path: str
    reason: str


@dataclass(frozen=True)
class Records:
    """TFRecord shards of tf.train.Example, each with an encoded image and an int64 label."""

    shards: tuple[str, ...]
    compression: str  # "", "GZIP" or "ZLIB"
    image_key: str
    label_key: str
    first_label: int  # subtracted from the stored label to count from 0


@dataclass(frozen=True)
class Split:
    """Images to train or validate on. Exactly one of `listing` and `records` is set."""

    count: int
    listing: Path | None = None  # ASCII JSON, [[absolute path, label], ...], already shuffled
    records: Records | None = None


@dataclass(frozen=True)
class ImageSet:
    """Checked images, every one of which `tf.io.decode_image` shows as a viewer does."""

    source: str
    class_names: tuple[str, ...]
    class_names_guessed: bool  # nobody stated their order, so a trained model's may differ
    train: Split
    validation: Split | None
    total_train: int  # of the whole set; an estimate where `train` is a subset
    total_bytes: int  # of the whole set on disk; likewise
    skipped: tuple[Skipped, ...]
    notes: tuple[str, ...]
    fingerprint: str
    held_out: bool = False  # the source has no validation split, so `validation` is a fifth of it
    _entries: tuple[Path, ...] = field(default=(), repr=False, compare=False)  # in the cache
    _snapshot: FolderSnapshot = field(default=FolderSnapshot(), repr=False, compare=False)
