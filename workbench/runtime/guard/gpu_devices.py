"""Makes the GPU's device files before the guard turns off the program that makes them."""

import contextlib
import os
import shutil
import subprocess

UVM_DEVICE = "/dev/nvidia-uvm"


def create_missing() -> None:
    """Load nvidia-uvm if it is missing, as the first CUDA program after a reboot would."""
    if not os.path.exists(UVM_DEVICE) and (helper := shutil.which("nvidia-modprobe")):
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            subprocess.run([helper, "-u", "-c=0"], capture_output=True, timeout=30)
