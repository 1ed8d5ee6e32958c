"""Code cells joined into one text, and an edited text split back into cells."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from workbench.common.diffs import unified_diff
from workbench.edit.sources.lines import bare_lines, normalised, with_line_ends_of
from workbench.edit.sources.magics import CellCode
from workbench.edit.sources.source import Source
from workbench.edit.sources.syntax import syntax_error

_POSTPONE = "from __future__ import annotations  # as a cell below asks"
_OWN_MAGIC = re.compile(r"\A\s*%%workbench\b.*\n?")


@dataclass(frozen=True)
class ChangedCell:
    index: int  # among the cells that were given, from 0
    name: str  # as `place` gives it
    before: str
    after: str


class Cells(Source):
    """Code cells as one text, in which a comment marks the start of each."""

    is_notebook = True

    def __init__(self, cells: Mapping[int, str], names: Mapping[int, str]) -> None:
        self._names = dict(names)
        self._cells: dict[int, CellCode] = {}
        for index, source in cells.items():
            cell = CellCode(source)
            cell.drop_future_imports()
            if any(line.strip() for line in cell.lines):
                self._cells[index] = cell
        marker = "# %% cell"
        while any(marker in source for source in cells.values()):
            marker += ":"
        self._markers = {f"{marker} {index + 1}": index for index in self._cells}
        postponed = any(cell.postpones_annotations for cell in self._cells.values())
        lines = [_POSTPONE] if postponed else []
        self._marker_lines: dict[int, int] = {}
        for line, index in self._markers.items():
            self._marker_lines[index] = len(lines) + 1
            lines += [line, *self._cells[index].lines]
        self.text = "".join(f"{line}\n" for line in lines)
        for index, cell in self._cells.items():
            self._check_syntax("\n".join(cell.lines) + "\n", self._marker_lines[index] + 1)

    def place(self, line: int) -> str:
        cell, number = self.locate(line)
        return cell if cell == self.path.name else f"{cell}, line {number}"

    def locate(self, line: int) -> tuple[str, int]:
        for index, marker in reversed(self._marker_lines.items()):
            if marker <= line:
                return self._names[index], max(1, line - marker)
        return super().locate(line)

    def diff(self, text: str) -> str:
        return "".join(
            unified_diff(normalised(cell.before), normalised(cell.after), cell.name, cell.name)
            for cell in self.changed_cells(text)
        )

    def changed_cells(self, text: str) -> list[ChangedCell]:
        """Return the cells that this edited text changes, with their magics back in place."""
        stand_ins = {k: v for cell in self._cells.values() for k, v in cell.stand_ins.items()}
        changed = []
        for index, lines in self._split(text).items():
            cell = self._cells[index]
            if _trimmed(lines) != _trimmed(cell.lines):
                if cell.lines[0].strip() and cell.lines[-1].strip():
                    lines = _trimmed(lines)
                after = with_line_ends_of(cell.source, cell.restored(lines, stand_ins))
                changed.append(ChangedCell(index, self._names[index], cell.source, after))
        return changed

    def _split(self, text: str) -> dict[int, list[str]]:
        """Return the edited lines of each Python cell."""
        lines = [line for line in bare_lines(text) if line.strip() != _POSTPONE]
        pieces: dict[int, list[str]] = {i: [] for i, cell in self._cells.items() if cell.is_python}
        if not pieces:
            return {}
        fixed = {cell.lines[0] for cell in self._cells.values() if not cell.is_python}
        current = next(iter(pieces))
        for number, line in enumerate(lines):
            index = self._markers.get(line.strip())
            if index is None:
                if line.strip() not in fixed:
                    pieces[current].append(line)
            elif index in pieces and index > current and _divides(pieces[current], lines, number):
                current = index
        return pieces


class LiveCells(Cells):
    """Cells that a running notebook has executed, which have no file to be saved in.

    Args:
        cells: The source of each cell, in the order in which they are to run.
        folder: The kernel's working folder.
        names: What to call each cell in messages. By default "cell 1", "cell 2" and so on.
    """

    def __init__(
        self,
        cells: Sequence[str],
        folder: str | os.PathLike[str],
        names: Sequence[str] | None = None,
    ) -> None:
        self.path = Path(folder).absolute() / "live cells"
        names = names or [f"cell {index + 1}" for index in range(len(cells))]
        super().__init__(dict(enumerate(cells)), dict(enumerate(names)))
        self.saved = self.text.encode()
        self.rerun: LiveCells | None = None  # the same cell, as it was run later

    def cells_to_run(self, text: str) -> list[ChangedCell]:
        """Return the cells that have to change, for the kernel itself to run this edited text.

        So a cell that only the workbench runs is among them, without its `%%workbench` line.
        """
        edited = {cell.index: cell.after for cell in self.changed_cells(text)}
        cells = (
            ChangedCell(n, self._names[n], x.source, _OWN_MAGIC.sub("", edited.get(n, x.source)))
            for n, x in self._cells.items()
        )
        return [cell for cell in cells if edited and cell.after != cell.before]

    def without_own_magic(self, text: str) -> str:
        return re.sub(r"(?m)^# %%workbench\b.*\n", "", text)

    def content(self, text: str) -> bytes:
        """Return the cells as one Python script."""
        return text.encode()

    @property
    def changed_on_disk(self) -> bool:
        return self.latest.text != self.text

    @property
    def latest(self) -> "LiveCells":
        return self.rerun.latest if self.rerun else self


def _divides(before: list[str], lines: list[str], number: int) -> bool:
    """Return whether a cell can start at this line. An edit may have joined two cells."""
    code = (line for line in lines[number:] if line.strip()[:1] not in ("", "#"))
    unfinished = syntax_error("\n".join(before) + "\n", allow_await=True)
    return not next(code, "")[:1].isspace() and not unfinished


def _trimmed(lines: list[str]) -> list[str]:
    written = [number for number, line in enumerate(lines) if line.strip()]
    return lines[written[0] : written[-1] + 1] if written else []
