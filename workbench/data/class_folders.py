"""Finds the images in a folder of class folders, without opening them."""

import os
import re
from pathlib import Path

from workbench.data.catalog import OTHER_JOBS, PICTURE_NAME, Catalog, Hints, Pictures, is_clutter
from workbench.data.image_set import ReportProgress, Skipped
from workbench.data.masks import masks_among, refuse_mask_folders
from workbench.data.snapshot import FolderSnapshot, Stamp, stamp
from workbench.data.splits import Listing, find_splits
from workbench.errors import WorkbenchError

SIDECAR_NAME = re.compile(r"\.(txt|json|xml|[ct]sv|md|ya?ml|ini|xmp|np[yz]|mat)$")
PICTURE_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|BM.{4}\0{4}|II\*\0|MM\0\*|RIFF.{4}WEBP|.{4}ftypavif", re.S
)
LAYOUT = "Put each class in a folder of its own (cats/1.jpg, dogs/2.jpg)"
ANNOTATION_NAME = re.compile(r"\.(txt|xml|json)$")
ANNOTATION_FILE = re.compile(r"annotation|instances_|coco")
MOST_WRAPPERS = 8


def scan_class_folders(root: str, hints: Hints, progress: ReportProgress) -> Catalog:
    walker = _Walker(progress)
    top = walker.unwrap(root)
    stated = set(hints.class_names or ())
    inner = {name: walker.unwrap(os.path.join(top.folder, name)) for name in top.groups}
    splits = find_splits(top, inner, are_classes=len(stated & top.groups.keys()) > 1)
    train, validation = dict(splits.train.groups), dict(splits.validation)
    for listing in [top] if splits.train is top else [top, splits.train]:
        if not stated & listing.groups.keys():
            refuse_mask_folders(listing.folder, listing.groups)
    if len(train) < 2:
        raise WorkbenchError(_why_no_classes(splits.train, walker))

    notes = list(splits.notes)
    if masks := _remove_masks(train) + _remove_masks(validation):
        what = f"{top.folder} looks like segmentation data, with masks such as {masks[0]}."
        if all(len(paths) == 1 for paths in train.values()):
            raise WorkbenchError(f"{what} {OTHER_JOBS}")
        notes.append(f"{what} The masks are left out. {OTHER_JOBS}")
    walker.skipped += [Skipped(path, "not in a class folder") for path in splits.train.loose]
    snapshot = FolderSnapshot(tuple(walker.stamps.items()))
    names = sorted(train.keys() | validation.keys())  # as Keras does, so its models agree
    return Catalog(names, train, validation, snapshot, list(dict.fromkeys(walker.skipped)), notes)


def _remove_masks(classes: Pictures) -> list[str]:
    removed = []
    for name, paths in classes.items():
        if masks := set(masks_among(paths, name)):
            classes[name] = [path for path in paths if path not in masks]
            removed += sorted(masks)
    return removed


class _Walker:
    def __init__(self, progress: ReportProgress) -> None:
        self.progress = progress
        self.stamps: dict[str, Stamp | None] = {}
        self.skipped: list[Skipped] = []
        self.listed: dict[str, tuple[list[str], list[str]]] = {}
        self.lists: list[str] = []  # the CSV files that were passed on the way
        self.annotations, self.has_annotation_file = 0, False

    def unwrap(self, folder: str) -> Listing:
        """Step into the lone folders that unpacking an archive leaves around the classes."""
        listing = self.listing(folder)
        for _ in range(MOST_WRAPPERS):
            if len(listing.groups) != 1 or not listing.is_nested:
                break
            inner = self.listing(os.path.join(listing.folder, *listing.groups))
            if not inner.is_nested:
                break
            listing = inner
        return listing

    def listing(self, parent: str) -> Listing:
        folders, loose = self.contents(parent)
        if not folders:
            return Listing(parent, {}, loose)
        real = Path(parent).resolve()
        taken = {str(path) for path in (real, *real.parents)}  # a link to one of these is a loop
        # Classes claim their folders first, so that a link between two cannot mix them.
        folders = [path for path in sorted(folders, key=os.path.islink) if _is_new(path, taken)]
        groups = {}
        for done, folder in enumerate(sorted(folders)):
            self.progress("Listing images", done / len(folders))
            seen: set[str] = set()
            pictures, pending = [], [folder]
            while pending:
                inner_folders, inner_pictures = self.contents(pending.pop())
                pictures += inner_pictures
                for path in sorted(inner_folders, key=os.path.islink):
                    if os.path.realpath(path) not in taken and _is_new(path, seen):
                        pending.append(path)
            if pictures:
                groups[os.path.basename(folder)] = pictures
        return Listing(parent, groups, loose)

    def contents(self, folder: str) -> tuple[list[str], list[str]]:
        """The folders and the pictures directly in `folder`."""
        if folder not in self.listed:
            self.stamps[folder] = stamp(folder)
            folders, pictures = [], []
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        if is_clutter(entry.name):
                            continue
                        if _is_folder(entry):
                            folders.append(entry.path)
                        elif _may_be_picture(entry):
                            pictures.append(entry.path)
                        else:
                            self._note_other(entry)
            except OSError as error:
                self.skipped.append(Skipped(folder, f"unreadable ({error.strerror})"))
            self.listed[folder] = sorted(folders), sorted(pictures)
        return self.listed[folder]

    def _note_other(self, entry: os.DirEntry[str]) -> None:
        name = entry.name.lower()
        if name.endswith((".csv", ".tsv")):
            self.lists.append(entry.path)
        elif ANNOTATION_NAME.search(name):
            self.annotations += 1
            self.has_annotation_file |= bool(ANNOTATION_FILE.search(name))


def _is_new(folder: str, seen: set[str]) -> bool:
    real = os.path.realpath(folder)
    if real in seen:
        return False
    seen.add(real)
    return True


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def _may_be_picture(entry: os.DirEntry[str]) -> bool:
    """Whether the file may be an image: by its name if possible, as opening files is slow."""
    name = entry.name.lower()
    if PICTURE_NAME.search(name):
        return True
    try:
        if SIDECAR_NAME.search(name) or not entry.is_file():
            return False
        with open(entry.path, "rb", buffering=0) as file:
            return bool(PICTURE_START.match(file.read(16)))
    except OSError:
        return False


def _why_no_classes(train: Listing, walker: _Walker) -> str:
    folder, count = train.folder, train.size + len(train.loose)
    if unreadable := walker.skipped:
        return f"{unreadable[0].path} is {unreadable[0].reason}. Check its permissions."
    if not count:
        return f"{folder} holds no images and no TFRecords. {LAYOUT}."
    if walker.has_annotation_file or 2 * walker.annotations >= max(count, 4):
        return (
            f"{folder} has annotation files and no class folders, like data with boxes or "
            f"outlines. {OTHER_JOBS}"
        )
    if masks := masks_among(train.loose):
        return f"{folder} looks like segmentation data, with masks such as {masks[0]}. {OTHER_JOBS}"
    lists = sorted(walker.lists, key=lambda path: "train" not in os.path.basename(path))
    or_list = f"pass a CSV file of paths and labels{f', such as {lists[0]}' if lists else ''}"
    if train.loose:
        return f"{folder} holds {count:,} images with no labels. {LAYOUT}, or {or_list}."
    return f"{folder} has only one class, {next(iter(train.groups))!r}. {LAYOUT}, or {or_list}."
