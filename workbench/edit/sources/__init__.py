"""Reads users' scripts and notebooks as Python, and turns edited text back into their files."""

import os
from pathlib import Path

from workbench.edit.sources.cells import LiveCells
from workbench.edit.sources.config import ConfigFile
from workbench.edit.sources.notebook import NotebookFile
from workbench.edit.sources.source import PythonFile, Source
from workbench.errors import WorkbenchError

__all__ = ["LiveCells", "Source", "open_source", "reopened"]


def open_source(path: str | os.PathLike[str], copy: str | None = None) -> Source:
    """Read a .py or .ipynb file, or a `copy` in its place. One without a suffix is Python."""
    if not isinstance(path, str | os.PathLike):
        raise WorkbenchError(f"Expected the path of a .py or .ipynb file. Received: {path!r}.")
    file = Path(path).expanduser().absolute()
    read = Path(copy or file)
    if read.is_dir():
        raise WorkbenchError(f"{file} is a folder. Give the .py or .ipynb file that trains.")
    try:
        saved = read.read_bytes()
    except FileNotFoundError:
        raise WorkbenchError(f"There is no file {file}. Check the path.") from None
    except OSError as error:
        raise WorkbenchError(f"Cannot read {file}: {error.strerror}.") from None
    # A backup's own suffix, such as .orig, says nothing of what it holds.
    suffix = (read if read.suffix.lower() in (".py", ".ipynb") else file).suffix.lower()
    if suffix == ".ipynb":
        return NotebookFile(file, saved)
    if suffix in (".py", ".pyw", ""):
        return PythonFile(file, saved)
    raise WorkbenchError(f"Expected a .py or .ipynb file. Received: {read}.")


def reopened(source: Source) -> Source:
    """Return a source as the user has it by now."""
    if isinstance(source, LiveCells):
        return source.latest
    if not source.changed_on_disk:
        return source
    if isinstance(source, ConfigFile) and source.path.is_file():
        return ConfigFile(source.path)
    return open_source(source.path)
