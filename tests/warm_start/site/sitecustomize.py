"""Runs first in each Python that a test starts, and starts it warm if ../plugin.py says so."""

import os
import sys


def starts_warm():
    if "WARM_START_OWNER" not in os.environ:
        return False
    if sys.argv[1:2] == ["workbench.workers.server"] and sys.argv[-1] == "fork":
        from_pytest = os.environ["WARM_START_PYTEST"] == str(os.getppid())
        return not from_pytest or "TF_ENABLE_ONEDNN_OPTS" in os.environ
    return "warm_start" in sys._xoptions


if starts_warm():
    import warm_python

    warm_python.stand_in()
