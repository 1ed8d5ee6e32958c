"""A process that starts warm behaves as one that starts cold."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.faults.leftovers import eventually, is_gone
from tests.warm_start.plugin import WARM_PYTHON

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="all start cold elsewhere")


def test_it_has_tensorflow_and_its_callers_surroundings(tmp_path):
    (tmp_path / "show.py").write_text(
        "import os, sys\n"
        "print('tensorflow' in sys.modules, input(), os.environ['WORD'], *sys.argv, os.getcwd())\n"
        "sys.exit(3)"
    )
    options = {"cwd": tmp_path, "env": os.environ | {"WORD": "set"}, "capture_output": True}
    done = subprocess.run([*WARM_PYTHON, "show.py", "a"], input="typed", text=True, **options)
    assert (done.returncode, done.stdout) == (3, f"True typed set show.py a {tmp_path}\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_it(number):
    code = "import os, time; print(os.getpid(), flush=True); time.sleep(600)"
    with subprocess.Popen([*WARM_PYTHON, "-c", code], stdout=subprocess.PIPE) as stand_in:
        fork = psutil.Process(int(stand_in.stdout.readline()))
        stand_in.send_signal(number)
    assert stand_in.returncode == -number and eventually(lambda: is_gone(fork))
