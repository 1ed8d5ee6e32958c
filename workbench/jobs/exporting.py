"""The measured script, made to stand alone, with any files that must lie beside it."""

import filecmp
import itertools
import os
import re
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.common.writing import copy_permissions, replace_file, tell, writing
from workbench.data.image_set import ImageSet
from workbench.errors import WorkbenchError
from workbench.generate.job import JobParts
from workbench.generate.own_source import NoSource, OwnSource
from workbench.generate.saved_model import SavedModel
from workbench.generate.standalone import Standalone
from workbench.generate.user_code import UserCode, pickle_with_sources
from workbench.jobs import whole_data
from workbench.jobs.context import JobContext
from workbench.jobs.generated.outlines import script_for
from workbench.jobs.whole_data import Files
from workbench.knobs.checklist import held_for
from workbench.knobs.knob import Config, Purpose

if TYPE_CHECKING:
    from workbench.jobs.generated.job import GeneratedJob

MARKER = ".exported"
FOLDER_LINE = re.compile(r"^FILES = Path\(__file__\)\.with_name\(\s*.*_files(?=[\"'])", re.M)


@dataclass(frozen=True)
class Export:
    text: str
    files: Files
    stem: str
    data_folder: Path | None
    reads: tuple[Path, ...]  # the user's files that the script loads
    prepares: bool  # whether the script builds a folder beside it
    folder_suffix: str = ""
    kept: Path | None = None  # once written: where an earlier script went

    @property
    def folder_name(self) -> str:
        return f"{self.stem}_files{self.folder_suffix}"

    def with_folder_number(self, number: int) -> "Export":
        text, found = FOLDER_LINE.subn(rf"\g<0>_{number}", self.text, count=1)
        assert found
        return replace(self, text=text, folder_suffix=f"_{number}")


def prepare_export(
    generated: "GeneratedJob", knobs: Config, stem: str, context: JobContext
) -> Export:
    """Call `generated.refresh` first."""
    knobs = {**knobs, **held_for(Purpose.EXPORT, generated.config(knobs))}
    # Refuses what cannot work on the whole set. Its cluster need not fit on this machine.
    generated.plan({**knobs, "distribute": False}, context)
    spec, config, images = (
        generated.spec(knobs, context),
        generated.config(knobs),
        generated.state.images,
    )
    files: Files = {}
    job, own = _with_own_code(spec.job, files)
    spec, data = replace(spec, job=job), None
    if images and generated.data:
        whole = generated.data.whole(images.class_names, context.preparing)
        if isinstance(whole, ImageSet):
            spec, data = whole_data.for_records(whole, images.class_names, spec, config, files)
        else:
            spec, data = whole_data.for_files(whole, images.class_names, spec, config, files)
    standalone = Standalone(stem, bool(files), data, **own)
    text = script_for(replace(spec, standalone=standalone), config).text
    reads = tuple(code.path for code in job.own_code().values() if code.in_file)
    folder, prepares = (
        getattr(generated.data, "folder", None),
        config["tfrecords"] or config["presize"],
    )
    return Export(text, files, stem, folder, reads, prepares)


def write_export(export: Export, path: Path) -> Export:
    """Returns the export as it was written."""
    folder, data_folder = path.with_name(export.folder_name), export.data_folder
    if any(path.resolve() == file.resolve() for file in export.reads):
        raise WorkbenchError(
            f"{path} holds your own code, which the script imports. Use another name."
        )
    needs_folders = export.files or export.prepares
    if needs_folders and data_folder and path.resolve().is_relative_to(data_folder.resolve()):
        raise WorkbenchError(
            f"This script keeps files beside it, and {path.parent} is in your data folder. "
            "Export it elsewhere."
        )
    if export.files:
        if folder.exists() and not (folder / MARKER).exists():
            raise WorkbenchError(
                f"{folder} is in the way. Move it, or give the script another name."
            )
        with writing(folder):
            export = _with_files_beside(export, path)
    return replace(export, kept=replace_file(path, export.text.encode()))


def _with_files_beside(export: Export, script: Path) -> Export:
    """An earlier folder is never changed: the earlier script needs it, and a user may add to it."""
    first = script.with_name(export.folder_name)
    for choice in itertools.chain([export], map(export.with_folder_number, itertools.count(2))):
        folder = script.with_name(choice.folder_name)
        if not os.path.lexists(folder):
            with tempfile.TemporaryDirectory(dir=script.parent) as scratch:
                write_files({**export.files, MARKER: b""}, draft := Path(scratch, "draft"))
                if first.exists():
                    copy_permissions(first, draft)
                draft.rename(folder)
            break
        if all(_is_same(folder / name, content) for name, content in export.files.items()):
            break
    if folder != first:
        tell(f"{first.name} is left for the earlier script. This one needs {folder}")
    return choice


def _is_same(path: Path, content: bytes | Path) -> bool:
    if isinstance(content, bytes):
        return path.is_file() and path.read_bytes() == content
    if content.is_dir():
        names = set(os.listdir(content))
        found = set(os.listdir(path)) if path.is_dir() else None
        return names == found and all(_is_same(path / name, content / name) for name in names)
    return path.is_file() and filecmp.cmp(path, content)


def write_files(files: Files, folder: Path) -> None:
    folder.mkdir()
    for name, content in files.items():
        if isinstance(content, bytes):
            (folder / name).write_bytes(content)
        elif content.is_dir():
            # No hard links: one moves its file's change time, and the data would seem new.
            shutil.copytree(content, folder / name, copy_function=shutil.copyfile)
        else:
            shutil.copyfile(content, folder / name)


def _with_own_code(job: JobParts, files: Files) -> tuple[JobParts, dict[str, Any]]:
    """Code from a notebook goes in as source, or failing that as a pickle beside the script."""

    def beside(code: Any) -> Any:
        if isinstance(code, SavedModel) and code.custom_objects:  # the copy of a live model
            files["model.keras"] = code.path
            return replace(
                code, path=Path("model.keras"), custom_objects=beside(code.custom_objects)
            )
        if not isinstance(code, UserCode) or code.in_file or source:
            return code
        files[name := f"{code.path.name.partition('-')[0]}.pickle"] = code.path
        return replace(code, path=Path(name))

    roots = {name: code.value for name, code in job.own_code().items() if not code.in_file}
    own: dict[str, Any] = {}
    try:
        source = OwnSource(roots) if roots else None
    except NoSource:
        source = None
    if source:
        own = {"own_names": tuple(roots), "own_source": source.text}
        if source.captured:
            files["captured.pickle"], _ = pickle_with_sources(source.captured)
            own["captured"] = Path("captured.pickle")
    parts = {
        name: beside(getattr(job, name)) for name in ("model", "dataset", "validation", "loss")
    }
    return replace(job, **parts), own
