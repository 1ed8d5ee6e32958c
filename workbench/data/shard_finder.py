"""Finds a user's TFRecord shards and tells training from validation by their names."""

import glob
import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from workbench.data.catalog import PICTURE_NAME, is_clutter
from workbench.data.class_folders import SIDECAR_NAME
from workbench.data.image_set import Skipped
from workbench.data.snapshot import FolderSnapshot
from workbench.data.splits import best_validation, split_role
from workbench.data.tfrecord import Shard, identify
from workbench.errors import WorkbenchError

SHARD_NAME = re.compile(r"(\.tfrec(ords?)?|\.records?|\d+-of-\d+)(\.(gz|gzip|z|zz|zlib))?$", re.I)
GLANCE = 32  # entries of a folder that are looked at to tell shards from pictures
DEEPEST = 3  # levels of folders, enough for name/config/version


@dataclass(frozen=True)
class ShardCatalog:
    train: list[Shard]
    validation: list[Shard]
    snapshot: FolderSnapshot  # of the folders that hold them
    skipped: list[Skipped] = field(default_factory=list)
    # What a description beside the shards states:
    image_key: str | None = None
    label_key: str | None = None
    class_names: Sequence[str] | None = None


def holds_shards(folder: str, depth: int = DEEPEST) -> bool:
    """Whether a folder holds TFRecords, by its first entries: listing a large one is slow."""
    try:
        with os.scandir(folder) as entries:
            visible = (entry.path for entry in entries if not is_clutter(entry.name))
            paths = sorted(itertools.islice(visible, GLANCE))
    except OSError:
        return False
    files = [path for path in paths if not os.path.isdir(path)]
    if any(SHARD_NAME.search(path) or (_may_be_shard(path) and identify(path)) for path in files):
        return True
    if not depth or any(PICTURE_NAME.search(path.lower()) for path in files):
        return False
    return any(holds_shards(path, depth - 1) for path in paths if path not in files)


def find_shards(source: str) -> ShardCatalog:
    """The shards of a file, a folder or a glob pattern."""
    if os.path.isdir(source):
        folders, paths = [], []
        for folder, inner, names in os.walk(source):
            inner[:] = [name for name in inner if not is_clutter(name)]
            folders.append(folder)
            paths += [os.path.join(folder, name) for name in names]
    else:
        paths = [source] if os.path.exists(source) else glob.glob(source, recursive=True)
        folders = [] if paths == [source] else sorted({os.path.dirname(path) for path in paths})
    snapshot = FolderSnapshot.of(folders)

    shards, skipped = [], []
    for path in sorted(paths):
        if path != source and (is_clutter(os.path.basename(path)) or not _may_be_shard(path)):
            continue
        if shard := identify(path):
            shards.append(shard)
        elif SHARD_NAME.search(path) and not os.path.isdir(path):
            skipped.append(Skipped(path, _why_no_shard(path)))
    if skipped and not shards:
        raise WorkbenchError(f"{skipped[0].path}: {skipped[0].reason}. Write or copy it again.")
    if not shards:
        raise WorkbenchError(
            f"{source} is not TFRecords, a folder of class folders or a CSV or TSV list. "
            "Unpack an archive first; save a spreadsheet as CSV; for images, name their folder."
        )

    shared = os.path.commonpath([os.path.dirname(shard.path) for shard in shards])
    parts: dict[str, list[Shard]] = {}
    for shard in shards:
        parts.setdefault(split_role(shard.path.removeprefix(shared)), []).append(shard)
    train = parts.get("train") or parts.get("") or shards
    validation = parts[best] if (best := best_validation(parts)) else []
    if "train" in parts:
        skipped += [Skipped(shard.path, "not named for a split") for shard in parts.get("", [])]
    snapshot += FolderSnapshot.of(item.path for item in skipped)
    return ShardCatalog(train, [] if train is shards else validation, snapshot, skipped)


def _may_be_shard(path: str) -> bool:
    return not (PICTURE_NAME.search(path.lower()) or SIDECAR_NAME.search(path.lower()))


def _why_no_shard(path: str) -> str:
    if not os.access(path, os.R_OK):
        return "unreadable"
    return "damaged shard (bad first record)" if os.path.getsize(path) else "empty file"
