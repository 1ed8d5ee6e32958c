"""The order in which CUDA numbers the GPUs: fastest first, by a rule that only it knows."""

import functools
import os
import subprocess
import sys

from workbench.common.interpreter import run_captured

TIME_LIMIT = 30
# A process that has started CUDA cannot fork workers that use it, so another one asks.
_PROBE = """
import ctypes, uuid
cuda, device, raw = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.create_string_buffer(16)
cuda.cuInit(0)
for index in range(1024):
    if cuda.cuDeviceGet(ctypes.byref(device), index) or cuda.cuDeviceGetUuid(raw, device):
        break
    print(f"GPU-{uuid.UUID(bytes=raw.raw)}")
"""


@functools.cache
def cuda_order() -> tuple[str, ...]:
    """Return all GPUs' UUIDs in CUDA's order, hidden too, or (). Takes no GPU memory."""
    environment = {k: v for k, v in os.environ.items() if k != "CUDA_VISIBLE_DEVICES"}
    try:
        probe = run_captured([sys.executable, "-I", "-S", "-c", _PROBE], environment, TIME_LIMIT)
    except subprocess.TimeoutExpired:
        return ()
    return tuple(probe.stdout.split())
