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
from workbench.views.panel.parts import button, free_path, set_visible, styled, toolbar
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
        self._apply_cells = styled(
            action("Apply", self._edit_cells, "Check the edits, and make them in your cells"),
            "wb-apply-cells",
        )
        for each in (self._patch, self._apply, self._apply_cells):
            set_visible(each, False)  # a browser shows the tab before `show` has chosen among them
        buttons = toolbar(self._patch, self._apply_cells, self._export, self._apply)
        self.root = widgets.VBox([buttons, self._exported, self._page])

    def show(self, now: PanelState) -> None:
        overview, code = now.overview, now.overview.code
        has_files = "patch" not in overview.refusals
        set_visible(self._patch, has_files)
        set_visible(self._apply, "apply" not in overview.refusals)
        set_visible(self._apply_cells, "cells" not in overview.refusals)
        for each in (self._patch, self._apply, self._apply_cells):
            each.disabled = bool(code and not code.diff)
        self._export.description = "Export a copy" if has_files else "Export"
        if not alike(self._exported_config, overview.config):
            self._exported.value = ""
        self._page.value = markup.code_page(code, now.last, overview.is_program)

    def _write_copy(self) -> str:
        file = free_path(self._bench.overview.folder / self._bench.overview.export_name)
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
        overview = self._bench.overview
        file = free_path((overview.folder / overview.export_name).with_suffix(".patch"))
        self._offer(file, content)
        atomic_write(file, content)
        return f"Saved the patch as {file}"

    def _edit(self) -> str:
        self._bench.apply()
        return "The edited script is now the job. Undo no longer takes these toggles back."

    def _edit_cells(self) -> str:
        self._exported.value = ""  # or the browser would not hear of the same cells again
        edited = self._bench.edited_cells()
        if not edited.cells:
            return "There are no edits to apply."
        self._exported_config = self._bench.overview.config
        self._exported.value = markup.edited_cells(edited)
        return "The edits are checked. The Code tab says how to run them."

    def _offer(self, file: Path, content: bytes) -> None:
        self._exported_config = self._bench.overview.config
        self._exported.value = markup.download(file.name, content)
