"""Runs a module of this package: `python bootstrap.py MODULE ARGUMENTS...`.

The package is loaded from where this file is, however it was installed. Nothing is added to the
import path, so what lies beside the package cannot hide that Python's own libraries.
"""

import os
import sys

if __name__ == "__main__":
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != here]  # before it can hide a module

    import importlib.util
    import runpy

    package = os.path.join(os.path.dirname(here), "__init__.py")
    spec = importlib.util.spec_from_file_location("workbench", package)
    assert spec and spec.loader
    sys.modules["workbench"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["workbench"])
    runpy.run_module(sys.argv.pop(1), run_name="__main__")
