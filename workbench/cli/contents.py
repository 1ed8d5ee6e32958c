"""Serves the user's folder to JupyterLab, with the panel's notebook, which is stored elsewhere."""

import os
import re
from typing import Any

from jupyter_server.services.contents.largefilemanager import AsyncLargeFileManager
from tornado.web import HTTPError
from traitlets import Unicode

SHOWN_AS = "workbench-panel.ipynb"  # which the autorun extension opens


class FolderWithPanel(AsyncLargeFileManager):
    """Jupyter opens only what is under its root, and the user's folder is to stay as it is."""

    panel = Unicode(config=True, help="The file that holds the panel's notebook.")

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        folder, self._name = os.path.split(self.panel)
        self._stored = AsyncLargeFileManager(parent=self, root_dir=folder, preferred_dir="")

    async def get(self, path: str, *more: Any, **options: Any) -> Any:  # type: ignore[override]
        if _is_panel(path):
            return _renamed(await self._stored.get(self._name, *more, **options))
        model = await super().get(path, *more, **options)
        if not path.strip("/") and model["content"] is not None:
            others = [each for each in model["content"] if each["name"] != SHOWN_AS]
            model["content"] = [*others, await self.get(SHOWN_AS, content=False)]
        return model

    async def save(self, model: Any, path: str = "") -> Any:
        if _is_panel(path):
            return _renamed(await self._stored.save(model, self._name))
        return await super().save(model, path)

    async def file_exists(self, path: str) -> bool:
        return _is_panel(path) or await super().file_exists(path)

    def should_list(self, name: str) -> bool:
        """List the backups of edited files too, which Jupyter hides for their last character."""
        return bool(re.search(r"\.~\d+~$", name) or super().should_list(name))

    async def list_checkpoints(self, path: str) -> Any:
        if _is_panel(path):
            return await self._stored.list_checkpoints(self._name)
        return await super().list_checkpoints(path)

    async def create_checkpoint(self, path: str) -> Any:
        if _is_panel(path):
            return await self._stored.create_checkpoint(self._name)
        return await super().create_checkpoint(path)

    async def restore_checkpoint(self, checkpoint_id: str, path: str) -> None:
        if _is_panel(path):
            return await self._stored.restore_checkpoint(checkpoint_id, self._name)
        return await super().restore_checkpoint(checkpoint_id, path)

    async def rename_file(self, old_path: str, new_path: str) -> None:
        _refuse_for_panel(old_path, new_path)
        await super().rename_file(old_path, new_path)

    async def delete_file(self, path: str) -> None:
        _refuse_for_panel(path)
        await super().delete_file(path)


def _is_panel(path: str) -> bool:
    return path.strip("/") == SHOWN_AS


def _renamed(model: dict[str, Any]) -> dict[str, Any]:
    return model | {"name": SHOWN_AS, "path": SHOWN_AS}


def _refuse_for_panel(*paths: str) -> None:
    if any(map(_is_panel, paths)):
        raise HTTPError(400, f"{SHOWN_AS} is not stored in this folder. Save As keeps a copy here.")
