"""Image files with their labels, as found and before any is opened."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from workbench.data.image_set import Skipped
from workbench.data.snapshot import FolderSnapshot
from workbench.errors import WorkbenchError

CLUTTER = frozenset({"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db"})
PICTURE_NAME = re.compile(r"\.(jpe?g|jpe|jfif|png|gif|bmp|tiff?|webp|avif|hei[cf]|p[bgp]m|jp2)$")
OTHER_JOBS = (
    "data= takes images with one class each; for any other job, pass your training script as "
    "script=."
)

Pictures = dict[str, list[str]]  # absolute paths by class name


@dataclass(frozen=True)
class Hints:
    """What the user has said about a source."""

    class_names: Sequence[str] | None = None
    image_key: str | None = None
    label_key: str | None = None
    image_folder: str | None = None


@dataclass(frozen=True)
class Catalog:
    class_names: list[str]  # in label order, unless the user states another
    train: Pictures
    validation: Pictures  # empty where the source has none
    snapshot: FolderSnapshot  # of whatever changes when images are added
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def number_classes(
    found: Sequence[str], class_names: Sequence[str] | None
) -> tuple[tuple[str, ...], dict[str, int]]:
    """The class names in label order, and the label of each name that was found."""
    if class_names is None:
        class_names = found
    labels = {name: label for label, name in enumerate(class_names)}
    unknown = sorted(name for name in found if name not in labels)
    if not unknown:
        return tuple(class_names), labels
    if all(map(_is_index, found)):
        first = first_label([int(name) for name in found], len(class_names))
        return tuple(class_names), {name: int(name) - first for name in found}
    raise WorkbenchError(
        f"class_names lacks {first_few(unknown)}, which the data has. "
        "List every class, in the order of the model's outputs."
    )


def first_label(numbers: Collection[int], class_count: int) -> int:
    """Return the first label, 0 or 1, that these labels of `class_count` classes count from."""
    for first in (0, 1):
        if min(numbers) >= first and max(numbers) - first < class_count:
            return first
    raise WorkbenchError(
        f"class_names has {class_count} names, but the labels run from {min(numbers)} to "
        f"{max(numbers)}. List every class, in the order of the labels."
    )


def first_few(names: Collection[str], most: int = 8) -> str:
    """The first few names, for a message."""
    shown = ", ".join(repr(name) for name in list(names)[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def in_natural_order(labels: Collection[str]) -> list[str]:
    """Sort the labels, numbers by value, so that the label 10 is class 10 and not class 2."""
    numeric = all(map(_is_index, labels))
    return sorted(sorted(labels), key=int) if numeric else sorted(labels)


def _is_index(label: str) -> bool:
    return label.isdecimal() and len(label) < 100


def is_clutter(name: str) -> bool:
    """Whether the name is of a hidden file, or one that systems and editors leave behind."""
    return name.startswith(".") or name.lower() in CLUTTER


def words_of(name: str) -> list[str]:
    """Split a name such as train_images, TrainImages or TRAIN-IMAGES into lower-case words."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
