"""Points the libraries that open files in native code at the shadow tree, if there is one."""

import functools
import os
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from workbench.runtime.guard import tensorflow_files
from workbench.runtime.guard.patching import when_imported
from workbench.runtime.guard.redirect import redirected, use_of_mode
from workbench.runtime.guard.remote_files import RemoteFiles
from workbench.runtime.guard.shadow import ShadowTree, Use


def install(tree: ShadowTree | None, remote: RemoteFiles) -> None:
    when_imported("tensorflow", functools.partial(tensorflow_files.install, tree, remote))
    if tree:
        for name, patch in {"h5py": _h5py, "sqlite3": _sqlite, "cv2": _opencv}.items():
            when_imported(name, functools.partial(patch, tree))


def _h5py(tree: ShadowTree, h5py: Any) -> None:
    def use(self: Any, name: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Use:
        return Use.UPDATE if mode in ("w-", "x") else use_of_mode(mode or "r")

    h5py.File.__init__ = redirected(tree, h5py.File.__init__, 1, "name", use)


def _sqlite(tree: ShadowTree, sqlite3: Any) -> None:
    def translate(tree: ShadowTree, name: Any, use: Use) -> Any:
        name = os.fsdecode(name)
        if ":memory:" in name or "mode=memory" in name:
            return name
        if name.startswith("file:"):
            uri = urlsplit(name)
            path = tree.locate(unquote(uri.path), Use.READ if "mode=ro" in uri.query else use)
            return f"file:{quote(path)}?{uri.query}"
        return tree.locate(name, use)

    connect = redirected(tree, sqlite3.connect, 0, "database", Use.UPDATE_ALL, translate)
    sqlite3.connect = sqlite3.dbapi2.connect = connect


def _opencv(tree: ShadowTree, cv2: Any) -> None:
    uses = {"imread": Use.READ, "imwrite": Use.OVERWRITE, "VideoWriter": Use.OVERWRITE}
    for name, use in uses.items():
        # OpenCV imports itself again while it loads, so this is reached twice.
        if hasattr(cv2, name) and not hasattr(getattr(cv2, name), "__wrapped__"):
            setattr(cv2, name, redirected(tree, getattr(cv2, name), 0, "filename", use))
