"""Starts the tests' fork servers and scripts from a Python that has imported TensorFlow already.

That import takes 7 s, and the tests would make it about a hundred times. A process that is started
warm stays as a stand-in: it passes on its files, variables and signals, and exits as the fork does.

These start warm:
- every fork server but the main one of pytest's own process, whose children tests look at;
- a script that is run with `WARM_PYTHON`, which suits one that sets no variable for TensorFlow.

A test about the process tree, or about importing under another HOME, uses the `cold_start` fixture.
"""

import os
import sys
from pathlib import Path

import pytest

SITE = str(Path(__file__).with_name("site"))
WARM_PYTHON = (sys.executable, "-X", "warm_start")


def python_path(*folders):
    """Return a PYTHONPATH with these folders, under which processes still start warm."""
    return os.pathsep.join([*map(str, folders), SITE])


def pytest_configure():
    try:
        os.close(os.pidfd_open(os.getpid()))
    except (AttributeError, OSError):
        return  # not Linux 5.3 or later
    os.environ["WARM_START_PYTEST"] = str(os.getpid())
    if "PYTEST_XDIST_WORKER" not in os.environ:
        os.environ["WARM_START_OWNER"] = str(os.getpid())
        inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        os.environ["PYTHONPATH"] = python_path(*inherited)


@pytest.fixture(scope="module")
def cold_start():
    """Have every process of this file's tests import TensorFlow for itself."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("WARM_START_OWNER", raising=False)
        yield
