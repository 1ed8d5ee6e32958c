"""The user's data argument, and the images that it holds at each moment."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench.data.catalog import Catalog
from workbench.data.from_files import WholeFiles, check_every_file
from workbench.data.image_set import ImageSet, ReportProgress
from workbench.data.opening import is_current, open_data
from workbench.data.sources import DataPath, anchored, check_source, checked_hints, list_source


class ImageSource:
    def __init__(
        self,
        data: DataPath,
        class_names: Sequence[str] | None,
        image_key: str | None,
        label_key: str | None,
        image_folder: DataPath | None = None,
    ) -> None:
        check_source(data)
        self._data = anchored(data)
        self._hints = checked_hints(class_names, image_key, label_key, image_folder)
        self._images: ImageSet | None = None
        self.name = os.path.basename(self._data)

    def images(self, progress: ReportProgress) -> ImageSet:
        if not (self._images and is_current(self._images)):
            self._images = self._open(progress)
        return self._images

    @property
    def folder(self) -> Path | None:
        """The user's own, in which nothing may be written."""
        return Path(self._data) if os.path.isabs(self._data) and os.path.isdir(self._data) else None

    def whole(self, class_names: Sequence[str], progress: ReportProgress) -> WholeFiles | ImageSet:
        """All of it, checked: loose files, or else records."""
        catalog, _ = list_source(self._data, self._hints, progress)
        if isinstance(catalog, Catalog):
            return check_every_file(catalog, class_names, progress)
        return self._open(progress, limit=None)

    def _open(self, progress: ReportProgress, **limit: Any) -> ImageSet:
        return open_data(self._data, **vars(self._hints), progress=progress, **limit)
