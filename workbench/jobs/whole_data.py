"""How an exported script finds the whole data set, and what must lie beside it for that."""

import json
import os
from dataclasses import replace
from pathlib import Path

from workbench.common.folders import cache_folder
from workbench.data import convert, sampling
from workbench.data.from_files import WholeFiles
from workbench.data.hold_out import hold_out
from workbench.data.image_set import IMAGE_KEY, LABEL_KEY, ImageSet, Records, Split
from workbench.errors import WorkbenchError
from workbench.generate.render import JobSpec
from workbench.generate.snippets.list_folder import list_folder
from workbench.generate.standalone import WholeData
from workbench.knobs.knob import Config

Files = dict[str, bytes | Path]  # by their names beside the script: content, or what to copy


def for_files(
    whole: WholeFiles, names: tuple[str, ...], spec: JobSpec, config: Config, files: Files
) -> tuple[JobSpec, WholeData]:
    train, validation = whole.train, whole.validation
    if not whole.odd and (folders := _folders_of(whole, names)):
        found = [_portable(folder, files, "data") for folder in folders]
        data = WholeData(names, found[0], found[1] if found[1:] else None)
    else:
        listed = [sampling.shuffled(train), validation, *([whole.odd] if whole.odd else [])]
        files["images.json"] = json.dumps(listed).encode()
        if whole.odd:
            files["convert.py"] = Path(convert.__file__)
        converter = Path("convert.py") if whole.odd else None
        data = WholeData(names, listing=Path("images.json"), converter=converter)
    records = Records((), "", IMAGE_KEY, LABEL_KEY, 0) if config["tfrecords"] else None
    held_out = Split(len(validation)) if validation else None
    return replace(spec, train=Split(len(train), records=records), validation=held_out), data


def for_records(
    whole: ImageSet, names: tuple[str, ...], spec: JobSpec, config: Config, files: Files
) -> tuple[JobSpec, WholeData]:
    if whole.class_names != names:
        raise WorkbenchError(
            f"The whole set has {len(whole.class_names)} classes, and the measured part had "
            f"{len(names)}. State them with class_names=, and export again."
        )
    train, shards = whole.train, []
    for split in (train, whole.validation):
        paths = map(Path, split.records.shards) if split and split.records else ()
        shards.append(tuple(_portable(path, files, path.name) for path in paths))
    assert train.records
    data = WholeData(names, shards=tuple(shards), compression=train.records.compression)
    if config["presize"]:
        train = replace(train, records=replace(train.records, compression=""))
    return replace(spec, train=train, validation=whole.validation), data


def _folders_of(whole: WholeFiles, names: tuple[str, ...]) -> list[Path]:
    """The folders from which the script's own few lines would make these very splits, if any."""
    if not whole.held_out:
        folders = [_folder_of(split, names) for split in (whole.train, whole.validation) if split]
        return [folder for folder in folders if folder] if all(folders) and folders[1:] else []
    files = whole.train + whole.validation
    folder = _folder_of(files, names)
    return [folder] if folder and set(hold_out(files)[1]) == set(whole.validation) else []


def _folder_of(split: list[tuple[str, int]], names: tuple[str, ...]) -> Path | None:
    """The folder from which the script's own few lines would list exactly these files."""
    path, label = split[0]
    for parent in Path(path).parents:
        if parent.name == names[label] and set(list_folder(str(parent.parent), list(names))) == set(
            split
        ):
            return parent.parent
    return None


def _portable(path: Path, files: Files, name: str) -> Path:
    """What is in the workbench's cache may be evicted, so the script gets a copy."""
    if os.path.commonpath([path, cache_folder("data")]) != str(cache_folder("data")):
        return path
    files[name] = path
    return Path(name)
