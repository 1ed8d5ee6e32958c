"""A worker's life: answer requests until one fails, or the kernel goes.

Everything in this package needs only the standard library, NumPy, TensorFlow and Keras.
"""

import importlib.util
import os
import sys
import tempfile
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from os import _exit  # a script's own call of this is replaced
from pathlib import Path
from typing import NoReturn

from workbench.outline.user_script import UserScript
from workbench.runtime import clock, devices, failures
from workbench.runtime.adapter import adapter
from workbench.runtime.kernel import Kernel
from workbench.runtime.loop import serving
from workbench.runtime.processes import report_stack_on_signal
from workbench.runtime.requests import Configure

if adapter.runs_generated_jobs:
    from workbench.runtime import generated


def main(descriptor: int) -> NoReturn:
    kernel = Kernel(descriptor)
    try:
        request = kernel.request
        assert isinstance(request, Configure)
        _configure(request)
        kernel.reply(None)
        if isinstance(script := getattr(kernel.request, "script", None), UserScript):
            serving.serve(kernel, script, Path(request.folder), request.guard)
        else:
            generated.serve(kernel, Path(request.folder), request.guard)
    except EOFError:
        pass
    except BaseException as error:
        # After a failure nothing here can be trusted, so the worker ends.
        kernel.fail(failures.describe(error))
    _exit(0)


def _configure(request: Configure) -> None:
    for name, value in request.environment.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    devices.share_gpu_memory()
    tempfile.tempdir = os.environ["TMPDIR"] = request.folder  # it is removed with the worker
    sys.dont_write_bytecode = True
    report_stack_on_signal(request.folder)
    clock.leave_out_pauses(Path(request.folder))
    sys.path[:] = [*request.path, *(entry for entry in sys.path if entry not in request.path)]
    if request.lent:
        sys.meta_path.insert(0, _LentPackages(request.lent))
    if request.cwd:
        os.chdir(request.cwd)
    if request.cores:
        os.sched_setaffinity(0, request.cores)


class _LentPackages:
    """Finds these of the kernel's packages, and nothing that lies beside them."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self._files = files

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name not in self._files:
            return None
        return importlib.util.spec_from_file_location(name, self._files[name])


if __name__ == "__main__":
    main(int(sys.argv[1]))
