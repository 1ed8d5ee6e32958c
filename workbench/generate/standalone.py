"""What a script needs in order to run without the workbench, on the whole data set.

A relative path here is one in the folder of files beside the script.
"""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class WholeData:
    """Where an export finds all the data: class folders, a listing beside it, or shards."""

    class_names: tuple[str, ...]
    train_folder: Path | None = None
    validation_folder: Path | None = None
    listing: Path | None = None
    converter: Path | None = None  # set where some pictures need converting
    shards: tuple[tuple[Path, ...], ...] = ()  # to train on, and to validate on
    compression: str = ""  # of those shards


@dataclass(frozen=True)
class Standalone:
    stem: str  # of the script's file name
    has_files: bool
    data: WholeData | None = None
    own_names: tuple[str, ...] = ()  # what `your_code` returns
    own_source: str = ""
    captured: Path | None = None
