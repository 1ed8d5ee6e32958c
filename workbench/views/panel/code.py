"""The panel's Code tab: what the knobs have changed, and the ways to take it away."""

import functools
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import ipywidgets as widgets

from workbench.common.writing import atomic_write
from workbench.errors import WorkbenchError
from workbench.jobs.script.handing_back import patch_bytes
from workbench.knobs.knob import Config
from workbench.measure.history import alike
from workbench.views.panel import markup
from workbench.views.panel.parts import button, free_path, set_visible, toolbar
from workbench.views.panel.snapshot import PanelState

if TYPE_CHECKING:
    from workbench.bench import Workbench


class CodePage:
    def __init__(self, bench: "Workbench", start: Callable[[str, Callable[[], str]], None]) -> None:
        self._bench = bench
        self._page, self._exported = widgets.HTML(), widgets.HTML()
        self._exported_config: Config = {}

        def action(label: str, work: Callable[[], str], tooltip: str) -> widgets.Button:
            return button(label, functools.partial(start, label, work), tooltip)

        self._patch = action("Save patch", self._save_patch, "Write a file that git apply takes")
        self._export = action("Export", self._write_copy, "Write a script that needs no workbench")
        self._apply = action("Apply", self._edit, "Edit your files in place, and keep backups")
        self._check = action("Check the edits", self._run_through, "Run them, with short loops")
        buttons = toolbar(self._patch, self._export, self._apply, self._check)
        self.root = widgets.VBox([buttons, self._exported, self._page])

    def show(self, now: PanelState) -> None:
        overview, code = now.overview, now.overview.code
        has_files = "patch" not in overview.refusals
        set_visible(self._patch, has_files)
        set_visible(self._apply, "apply" not in overview.refusals)
        set_visible(self._check, code and code.cells)
        self._patch.disabled = self._apply.disabled = bool(code and not code.diff)
        self._export.description = "Export a copy" if has_files else "Export"
        if not alike(self._exported_config, overview.config):
            self._exported.value = ""
        self._page.value = markup.code_page(code, now.last, has_files)

    def _write_copy(self) -> str:
        file = free_path(self._bench.overview.export_name)
        try:
            content = self._bench.export(file).read_bytes()
            outcome = f"Exported as {file}"
        except WorkbenchError as error:
            if os.access(file.parent, os.W_OK):
                raise
            with tempfile.TemporaryDirectory() as folder:  # it can still be copied or downloaded
                content = self._bench.export(Path(folder, file.name)).read_bytes()
            outcome = f"Not saved, but it can be copied or downloaded. {error}"
        self._offer(file, content)
        return outcome

    def _save_patch(self) -> str:
        if not (content := patch_bytes(self._bench.patch())):
            return "There are no edits to save."
        file = free_path(f"{Path(self._bench.overview.export_name).stem}.patch")
        self._offer(file, content)
        atomic_write(file, content)
        return f"Saved the patch as {file}"

    def _edit(self) -> str:
        self._bench.apply()
        return "The edited script is now the job. The history goes on, but cannot be undone."

    def _run_through(self) -> str:
        self._bench.patch()
        return "The edited cells run to their end, and train on the same examples."

    def _offer(self, file: Path, content: bytes) -> None:
        self._exported_config = self._bench.overview.config
        self._exported.value = markup.download(file.name, content)
