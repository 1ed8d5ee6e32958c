"""`%%workbench`: the panel for a cell's training loop, replayed in workers with what it needs."""

import os
import re
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class, no_var_expand

from workbench.bench import Workbench
from workbench.common.writing import tell
from workbench.edit.sources import LiveCells
from workbench.edit.sources.slicing import CellNames, Slice, needed_cells
from workbench.errors import WorkbenchError

_LOADS_US = re.compile(r"\s*%(re)?load_ext +workbench\s*")
_CHANGES_FOLDER = re.compile(r"\bchdir\(|^\s*%?(cd|pushd) ", re.MULTILINE)


@dataclass
class _Run:
    """One execution of a cell."""

    source: str
    count: int
    cell_id: str | None = None  # which JupyterLab sends, and some clients do not
    failed: bool = False

    @property
    def name(self) -> str:
        return f"In [{self.count}]"

    @property
    def key(self) -> str:
        return self.cell_id or self.source


@dataclass
class _Opened:
    """A cell's workbench."""

    bench: Workbench
    cells: LiveCells
    allowed: list[str]

    def goes_on_with(self, cells: LiveCells, allowed: list[str]) -> bool:
        """Hand it the cells as they are now, and tell whether it takes them for an edit."""
        if (cells.path, allowed) != (self.cells.path, self.allowed):
            return False
        self.cells.rerun = cells
        return bool(self.bench.edited_files or self.bench.history) and not self.bench.closed


@magics_class
class WorkbenchMagics(Magics):
    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        history = shell.history_manager
        failures = getattr(history, "exceptions", {})  # IPython keeps them from version 9.1
        self._runs = [
            _Run(source, count, failed=count in failures)
            for count, source in enumerate(history.input_hist_raw)
            if source
        ]
        self._benches: dict[str, _Opened] = {}
        shell.events.register("pre_run_cell", self._starting)
        shell.events.register("post_run_cell", self._finished)

    @no_var_expand
    @cell_magic
    def workbench(self, line: str, cell: str) -> Workbench:
        """Show the workbench for the last training loop of this cell.

            %%workbench [-o NAME] [--allow-outside HOST_OR_COMMAND]...

        The cell is not run in the kernel. Workers replay it, after the earlier cells that it
        depends on. The workbench is the cell's result, `_`, and with `-o` also the variable NAME.
        When the cell is changed and run again, its workbench goes on, and offers to measure that.
        """
        name, allowed = _options_in(line)
        key = self._runs[-1].cell_id or name or self._runs[-1].key
        earlier = self._benches.get(key)
        try:
            cells = self.cells_for(line, cell)
            if earlier and earlier.goes_on_with(cells, allowed):
                bench, earlier = earlier.bench, None
            else:
                bench = Workbench(script=cells, loop=-1, allow_outside=allowed)
        except WorkbenchError as error:
            raise UsageError(str(error)) from None  # which IPython shows without a traceback
        if earlier:
            earlier.bench.close()  # its panel is gone, and its workers hold memory
        self._benches[key] = _Opened(bench, cells, allowed)
        if name:
            self.shell.user_ns[name] = bench
        return bench

    def cells_for(self, line: str, cell: str) -> LiveCells:
        """Return the cell that is being run, after the cells that it depends on."""
        *earlier, this = self._runs
        if not _is_replayed(this.source):  # called through run_cell_magic
            this = _Run(f"%%workbench {line}".rstrip() + f"\n{cell}", this.count, this.cell_id)
        # A %%workbench cell leaves nothing in the kernel, so only its latest form counts.
        latest = {run.key: run for run in self._runs}
        runs = [
            run
            for run in earlier
            if not (run.failed or _LOADS_US.fullmatch(run.source))
            and (not _is_replayed(run.source) or latest[run.key] is run)
        ]
        runs.append(this)
        live = self.shell.user_ns
        ours = frozenset(name for name, value in live.items() if _is_ours(value)) | {"_"}
        found = needed_cells([run.source for run in runs], [run.cell_id for run in runs], ours)
        runs = [runs[index] for index in found.cells]
        self._check_failures(runs, found, latest)
        # A replayed change of folder has to start where the kernel did.
        moves = any(_CHANGES_FOLDER.search(run.source) for run in runs)
        folder = live["_dh"][0] if moves else os.getcwd()
        return LiveCells([run.source for run in runs], folder, [run.name for run in runs])

    def _check_failures(self, replayed: list[_Run], found: Slice, latest: dict[str, _Run]) -> None:
        """Report cells that failed halfway, since the replay lacks what they made or changed."""
        undefined = found.undefined & self.shell.user_ns.keys() - {"get_ipython"}
        made = {name for run in replayed[:-1] for name in CellNames(run.source).binds}
        for run in reversed([run for run in self._runs if run.failed]):
            names = CellNames(run.source)
            if missing := sorted(undefined & names.binds.keys()):
                raise WorkbenchError(
                    f"{missing[0]} comes from {run.name}, which failed or was interrupted. "
                    "Run that cell to its end, or move its training into this cell."
                )
            if latest[run.key] is run and (used := sorted(made & {*names.reads, *names.binds})):
                tell(
                    f"{run.name} did not finish, so it is not replayed, "
                    f"nor is anything that it did to {', '.join(used)}."
                )
        if undefined and not found.hides_names:
            raise WorkbenchError(
                f"{min(undefined)} was not made by a cell that can be replayed. "
                "Assign it in Python."
            )

    def _starting(self, info: Any) -> None:
        count = len(self.shell.history_manager.input_hist_raw)
        self._runs.append(_Run(info.raw_cell, count, getattr(info, "cell_id", None)))

    def _finished(self, result: Any) -> None:
        if result and self._runs and self._runs[-1].source == result.info.raw_cell:
            self._runs[-1].failed = not result.success
            self._runs[-1].count = result.execution_count or self._runs[-1].count


def _options_in(line: str) -> tuple[str | None, list[str]]:
    """Return the variable's name, and what is allowed outside."""
    allowing = r"--allow-outside[ =]+([^\s#]+)"
    rest = re.sub(allowing, "", line.partition("#")[0]).strip()
    if not (options := re.fullmatch(r"(?:-o\s*([^\W\d]\w*))?", rest)):
        raise UsageError(
            f"Expected %%workbench or %%workbench -o NAME, with any --allow-outside NAME. "
            f"Received: {line!r}."
        )
    return options[1], re.findall(allowing, line.partition("#")[0])


def _is_ours(value: object) -> bool:
    """Return whether this is the package, a workbench or a result: none is part of the job."""
    kind = value if isinstance(value, type) else type(value)
    module = value.__name__ if isinstance(value, ModuleType) else kind.__module__
    return str(module).partition(".")[0] == "workbench"


def _is_replayed(source: str) -> bool:
    return source.lstrip().startswith("%%workbench")
