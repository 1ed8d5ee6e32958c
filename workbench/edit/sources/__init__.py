"""Reads users' scripts and notebooks as Python, and turns edited text back into their files."""

import os
from pathlib import Path

from workbench.edit.sources.cells import LiveCells
from workbench.edit.sources.notebook import NotebookFile
from workbench.edit.sources.source import PythonFile, Source
from workbench.errors import WorkbenchError

__all__ = ["LiveCells", "Source", "open_source"]


def open_source(path: str | os.PathLike[str]) -> Source:
    """Read a .py or .ipynb file. A file without a suffix is taken to be Python."""
    if not isinstance(path, str | os.PathLike):
        raise WorkbenchError(f"Expected the path of a .py or .ipynb file. Received: {path!r}.")
    file = Path(path).expanduser().absolute()
    if file.is_dir():
        raise WorkbenchError(f"{file} is a folder. Give the .py or .ipynb file that trains.")
    try:
        saved = file.read_bytes()
    except FileNotFoundError:
        raise WorkbenchError(f"There is no file {file}. Check the path.") from None
    except OSError as error:
        raise WorkbenchError(f"Cannot read {file}: {error.strerror}.") from None
    if file.suffix.lower() == ".ipynb":
        return NotebookFile(file, saved)
    if file.suffix.lower() in (".py", ".pyw", ""):
        return PythonFile(file, saved)
    raise WorkbenchError(f"Expected a .py or .ipynb file. Received: {file}.")
