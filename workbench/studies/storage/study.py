"""A job's results on one machine."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from workbench.common.drawing import Result
from workbench.common.masking import mask, masked
from workbench.common.writing import OwnFiles, file_path, replace_file
from workbench.errors import WorkbenchError
from workbench.measure import sentences
from workbench.measure.history import Gain, gains_since_start, measured_total
from workbench.measure.results import Comparison

RUN_COLUMNS = ("examples_per_second", "input_wait", "cpu_utilization", "gpu_utilization")
COLUMNS = (
    *("change", "verdict", "speedup", "low", "high", "seconds", "since_start"),
    *(f"{side}_{name}" for side in ("before", "after") for name in RUN_COLUMNS),
    "error",
)


class History(list[Comparison]):
    """A list of toggles that also turns into a table."""

    def __init__(
        self, toggles: Iterable[Comparison] = (), totals: Iterable[Comparison] = ()
    ) -> None:
        super().__init__(toggles)
        self._totals = tuple(totals)

    def since_start(self) -> list[Gain]:
        """Return the speed-up after each toggle, with an interval if it was measured whole."""
        return gains_since_start(self, self._totals)

    def total(self) -> Comparison | None:
        """Return the latest comparison of the start with where the history ends, if any."""
        return measured_total(self, self._totals)

    def to_dataframe(self) -> Any:
        """Return a table with a row for each toggle. It needs pandas."""
        try:
            import pandas
        except ImportError:
            raise WorkbenchError("to_dataframe needs pandas: pip install pandas") from None
        return pandas.DataFrame(list(self._rows()), columns=COLUMNS)

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return the table as CSV text, with secrets masked.

        Args:
            path: A file to write it to as well.
        """
        text, rows = io.StringIO(), masked(list(self._rows()))
        csv.writer(text).writerows([COLUMNS, *(map(_as_text, row) for row in rows)])
        if path is not None:
            replace_file(file_path(path), text.getvalue().encode(errors="replace"))
        return text.getvalue()

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        for result, gain in zip(self, self.since_start(), strict=True):
            yield (
                sentences.subject(result.changes),
                *(getattr(result, name) for name in COLUMNS[1:6]),
                gain.speedup if gain.known else None,
                *(getattr(run, n) for run in (result.before, result.after) for n in RUN_COLUMNS),
                result.error,
            )


@dataclass(frozen=True, repr=False)
class Study:
    """A job's results on one machine.

    `history` holds the toggles that stand. `results` holds everything measured, in order.
    """

    job: Mapping[str, Any]
    machine: Mapping[str, Any]
    config: Mapping[str, Any]
    diff: str  # of the script, since the start
    results: tuple[Result, ...]
    _history: tuple[Comparison, ...]
    _document: Mapping[str, Any] = field(compare=False)
    _reports: OwnFiles = field(default_factory=OwnFiles, compare=False)
    date: str | None = None  # of the latest result, in ISO 8601
    _totals: tuple[Comparison, ...] = ()
    _configs: tuple[Mapping[str, Any] | None, ...] = ()  # as they stood at each result

    @property
    def history(self) -> History:
        return History(self._history, self._totals)

    def config_of(self, result: Result) -> Mapping[str, Any] | None:
        """Return the knobs that were set when a result arrived, if that was recorded.

        Args:
            result: One of `results`.
        """
        pairs = zip(self.results, self._configs, strict=False)
        return next((config for each, config in pairs if each is result), None)

    def to_dict(self) -> dict[str, Any]:
        """Return the study in the form in which it is saved."""
        return dict(self._document)

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write one self-contained page, with secrets masked.

        Args:
            path: The file to write: HTML, or a summary in Markdown if its name ends in .md.
        """
        from workbench.views.reports import report_text

        file = file_path(path)
        self._reports.replace(file, report_text(self._masked(), file).encode(errors="replace"))
        return file

    def _masked(self) -> "Study":
        study, history, totals = masked((self, self._history, self._totals))
        return replace(study, _history=history, _totals=totals)

    def beside(self, *others: "Study") -> "SideBySide":
        """Set studies side by side. Ratios from different machines are never combined.

        Args:
            *others: The studies to set beside this one.
        """
        if not all(isinstance(other, Study) for other in others):
            raise WorkbenchError("beside takes studies, as in a.beside(wb.load('b.json')).")
        return SideBySide((self, *others))

    @property
    def machine_name(self) -> str:
        machine = self.machine
        return (
            f"{machine.get('cpu')}, {machine.get('cores')} cores, {machine.get('gpu') or 'no GPU'}"
        )

    def __repr__(self) -> str:
        head = f"Study of {self.job.get('title')} ({self.machine_name})"
        return mask("\n".join([head, *(result.sentence for result in self._history)]))

    def _repr_html_(self) -> str:
        from workbench.views.html.report import study_html

        return str(study_html(self))


@dataclass(frozen=True, repr=False)
class SideBySide:
    studies: tuple[Study, ...]

    def table(self) -> list[list[str]]:
        """Return a header row, and a row for each change with its latest outcome in each study."""
        outcomes = [
            {
                sentences.subject(result.changes): sentences.outcome(result)
                for result in study.results
                if isinstance(result, Comparison)
            }
            for study in self.studies
        ]
        changes = dict.fromkeys(change for each in outcomes for change in each)
        head = ["Change", *(f"{s.job.get('title')} ({s.machine_name})" for s in self.studies)]
        return [head, *([c, *(each.get(c, "not tried") for each in outcomes)] for c in changes)]

    def __repr__(self) -> str:
        return mask("\n".join(" | ".join(row) for row in self.table()))

    def _repr_html_(self) -> str:
        from workbench.views.html.report import side_by_side_html

        return str(side_by_side_html(self))


def _as_text(cell: Any) -> Any:
    """Escape a cell that starts like a formula, which a spreadsheet would run."""
    risky = isinstance(cell, str) and cell.lstrip()[:1] in tuple("=+-@")
    return f"'{cell}" if risky else cell
