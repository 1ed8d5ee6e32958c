"""Gives a notebook `get_ipython()`: a real IPython shell that runs no shell command."""

import builtins
import functools
import importlib.util
import sys
from typing import Any

from workbench.errors import WorkbenchError
from workbench.outline.magics import REPLAYED_MAGICS
from workbench.runtime.guard.patching import set_when_imported
from workbench.runtime.guard_records import is_own_file


def install() -> None:
    """Define IPython's built-in names. IPython itself is imported when first asked for."""
    vars(builtins).update(display=_nothing, get_ipython=_shell)
    set_when_imported("IPython.core.getipython", get_ipython=_shell)


def _nothing(*args: Any, **kwargs: Any) -> None:
    return None


class _NoCommands:
    system = system_raw = system_piped = staticmethod(_nothing)

    def getoutput(self, *args: Any, **kwargs: Any) -> list[str]:
        return []


class _WithoutIPython(_NoCommands):
    """Skips what would be skipped anyway, so that most notebooks run in any Python."""

    def run_line_magic(self, name: str, *args: str) -> None:
        if name in REPLAYED_MAGICS:
            raise WorkbenchError(
                f"%{name} needs IPython, which the job's Python lacks. Install it: "
                f"{sys.executable} -m pip install ipython"
            )

    run_cell_magic = run_line_magic

    def magic(self, line: str) -> None:
        self.run_line_magic(line.lstrip("%").partition(" ")[0])


@functools.cache
def _shell() -> Any:
    if not importlib.util.find_spec("IPython"):
        return _WithoutIPython()
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    class Shell(_NoCommands, InteractiveShell):
        init_virtualenv = enable_gui = staticmethod(_nothing)

        def run_line_magic(self, magic_name: str, line: str, _stack_depth: int = 1) -> Any:
            own_extension = magic_name.endswith("load_ext") and _is_own_module(line.strip())
            if own_extension or self._runs(magic_name, "line"):
                return super().run_line_magic(magic_name, line, _stack_depth + 1)
            return None

        def run_cell_magic(self, magic_name: str, line: str, cell: str) -> Any:
            if self._runs(magic_name, "cell"):
                return super().run_cell_magic(magic_name, line, cell)
            return None

        def _runs(self, name: str, kind: str) -> bool:
            if name in REPLAYED_MAGICS:
                return True
            return _is_own_module(getattr(self.find_magic(name, kind), "__module__", ""))

    config = Config({"HistoryManager": {"enabled": False}})
    main = sys.modules["__main__"]
    names = {"exit": sys.exit, "quit": sys.exit} | vars(main)
    shell = Shell.instance(config=config, user_module=main)
    vars(main).update(names)  # the shell starts late, and must not replace a variable named `Out`
    shell.extension_manager.load_extension("storemagic")
    return shell


def _is_own_module(name: str) -> bool:
    package = name.partition(".")[0]
    if package in sys.modules:
        return is_own_file(getattr(sys.modules[package], "__file__", None) or "")
    spec = importlib.util.find_spec(package) if package else None
    return bool(spec and is_own_file(spec.origin or ""))
