"""Tells what kind of data the user named, and lists it."""

import glob
import importlib.util
import os
from collections.abc import Sequence
from pathlib import Path

from workbench.data.catalog import Catalog, Hints
from workbench.data.class_folders import scan_class_folders
from workbench.data.image_set import ReportProgress
from workbench.data.listed_files import scan_list
from workbench.data.shard_finder import ShardCatalog, find_shards, holds_shards
from workbench.errors import WorkbenchError

DataPath = str | os.PathLike[str]
FORMS = (
    "a folder of class folders, a CSV or TSV list, TFRecords (a file, folder or glob), "
    '"tfds:NAME", "sample" or "flowers"'
)
LIST_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")


def check_source(source: DataPath) -> None:
    """Refuse a source of the wrong type, a URL or a missing path, without reading any data."""
    if not isinstance(source, str | os.PathLike):
        raise WorkbenchError(
            f"data must be {FORMS}; got {type(source).__name__}. "
            "Pass a function that returns a tf.data pipeline as dataset=."
        )
    if source in ("sample", "flowers"):
        return
    text = os.fspath(source)
    if _is_tfds(source):
        if not text.removeprefix("tfds:"):
            raise WorkbenchError('Name a data set after "tfds:", as in "tfds:cifar10".')
        if importlib.util.find_spec("tensorflow_datasets") is None:
            raise WorkbenchError(
                f"{text} needs a package: pip install tensorflow-datasets importlib-resources"
            )
    elif "://" in text:
        raise WorkbenchError(f"data={text!r} is not on this computer. Copy or mount it first.")
    elif not text or "\0" in text:
        raise WorkbenchError(f"data={text!r} names nothing. Give {FORMS}.")
    elif not os.path.exists(path := _absolute(source)) and not any(
        glob.iglob(path, recursive=True)
    ):
        raise WorkbenchError(f"data={text!r}: nothing is at {path}. Give {FORMS}.")


def list_source(
    source: DataPath, hints: Hints, progress: ReportProgress
) -> tuple[Catalog | ShardCatalog, tuple[Path, ...]]:
    """The source's files, and the cache entries that hold them."""
    check_source(source)
    is_list = os.fspath(source).lower().endswith(LIST_SUFFIXES)
    if hints.image_folder and not is_list:
        raise WorkbenchError("image_folder= goes with a CSV or TSV list. Pass that list as data=.")
    if source == "sample":
        from workbench.data.sample import sample_folder

        entry = sample_folder(progress)
        return scan_class_folders(str(entry), hints, progress), (entry,)
    if source == "flowers":
        from workbench.data.flowers import flowers_folder

        entry = flowers_folder(progress)
        return scan_class_folders(str(entry), hints, progress), (entry,)
    if _is_tfds(source):
        from workbench.data.tfds import tfds_catalog

        return tfds_catalog(os.fspath(source).removeprefix("tfds:"), progress), ()

    path = _absolute(source)
    if os.path.isfile(path) and is_list:
        return scan_list(path, hints), ()
    if not os.path.isdir(path):
        return find_shards(path), ()
    try:
        catalog = scan_class_folders(path, hints, progress)
    except WorkbenchError:
        if holds_shards(path):
            return find_shards(path), ()
        raise
    if holds_shards(path):
        catalog.notes.append(f"{path} also holds TFRecords; name those to use them instead.")
    return catalog, ()


def checked_hints(
    class_names: Sequence[str] | None,
    image_key: str | None,
    label_key: str | None,
    image_folder: DataPath | None,
) -> Hints:
    names = None
    if class_names is not None:
        names = [] if isinstance(class_names, str) else [str(name) for name in class_names]
        if len(names) < 2 or len(set(names)) < len(names):
            raise WorkbenchError(
                f"class_names must be a list of two or more different names; got {class_names!r}."
            )
    if not isinstance(image_folder, str | os.PathLike | None):
        raise WorkbenchError(f"image_folder takes a folder's path. Received: {image_folder!r}.")
    folder = os.path.expanduser(image_folder) if image_folder else None
    return Hints(names, image_key, label_key, folder)


def anchored(source: DataPath) -> str:
    """The source in a form that stays right if the working folder changes."""
    named = source in ("sample", "flowers") or _is_tfds(source)
    return os.fspath(source) if named else _absolute(source)


def _is_tfds(source: DataPath) -> bool:
    return isinstance(source, str) and source.startswith("tfds:")


def _absolute(source: DataPath) -> str:
    return os.path.abspath(os.path.expanduser(source))
