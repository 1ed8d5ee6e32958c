"""Runs first in each Python that a guarded script starts, and guards that one too."""

import importlib.machinery
import importlib.util
import os
import sys


def _join_trial() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    package = os.path.abspath(os.path.join(here, "../../../__init__.py"))
    spec = importlib.util.spec_from_file_location("workbench", package)
    assert spec and spec.loader
    sys.modules["workbench"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["workbench"])
    importlib.import_module("workbench.runtime.guard").join()


def _run_the_hidden_one() -> None:
    if (spec := importlib.machinery.PathFinder.find_spec("sitecustomize")) and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    try:
        _join_trial()
    except BaseException as error:  # which Python would print, and then run the program unguarded
        sys.stderr.write(
            "The workbench cannot protect your files from this Python: " + repr(error) + "\n"
        )
        os._exit(1)
    _run_the_hidden_one()
