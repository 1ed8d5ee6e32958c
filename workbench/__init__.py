"""Toggle the TensorFlow performance checklist, and measure each change.

Names load on first use, since `LRFinder` and `ProfileCallback` bring in TensorFlow.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from workbench.common.system import check_system
from workbench.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.bench import Workbench
    from workbench.common.logs import debug_log
    from workbench.diagnostics.callback import ProfileCallback as ProfileCallback
    from workbench.diagnostics.report import Profile
    from workbench.measure.results import Comparison, Run
    from workbench.studies.keras_finder import LRFinder as LRFinder
    from workbench.studies.storage.journal import load
    from workbench.studies.storage.study import Study

__all__ = [
    "Comparison",
    "Run",
    "Study",
    "Workbench",
    "WorkbenchError",
    "debug_log",
    "load",
    "profile",
]

_MODULE_OF = {
    "Comparison": "workbench.measure.results",
    "LRFinder": "workbench.studies.keras_finder",
    "ProfileCallback": "workbench.diagnostics.callback",
    "Run": "workbench.measure.results",
    "Study": "workbench.studies.storage.study",
    "Workbench": "workbench.bench",
    "debug_log": "workbench.common.logs",
    "load": "workbench.studies.storage.journal",
}


def profile(path: str | os.PathLike[str]) -> "Profile":
    """Diagnose a recording that was made elsewhere.

    Args:
        path: An .xplane.pb file, a log directory (its newest trace is read), or an nvidia-smi log.
    """
    check_system()
    from workbench.diagnostics.report import open_recording

    return open_recording(path)


def load_ipython_extension(shell: Any) -> None:
    """Define `%%workbench`. IPython calls this for `%load_ext workbench`.

    If the kernel's TensorFlow has not used the GPU yet, it will now take memory only as needed.
    """
    check_system()
    from workbench.views.magic import WorkbenchMagics

    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    shell.register_magics(WorkbenchMagics(shell))


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        check_system()
        return getattr(importlib.import_module(_MODULE_OF[name]), name)
    raise AttributeError(f"module 'workbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULE_OF})
