"""Ask TensorFlow about its build and its devices, in a process of its own."""

import json
import re
import subprocess
from dataclasses import dataclass

from workbench.common.interpreter import OWN, Interpreter, run_captured

TIME_LIMIT = 120
_MARK = "facts: "
# Listing devices starts no CUDA context, so this takes no GPU memory.
_PROBE = f"""
import json, tensorflow as tf
try:
    from tensorflow.python.util._pywrap_util_port import IsMklEnabled
    onednn = IsMklEnabled()
except ImportError:
    onednn = None
gpus = len(tf.config.list_physical_devices("GPU"))
print({_MARK!r} + json.dumps(dict(onednn=onednn, gpus=gpus, cuda=tf.test.is_built_with_cuda())))
"""


@dataclass(frozen=True)
class TensorFlowFacts:
    error: str | None = None  # why TensorFlow did not start; the rest is then unknown
    onednn: bool | None = None
    gpus: int = 0
    cuda: bool = False  # whether this build can use a GPU at all
    unused_instructions: tuple[str, ...] = ()  # on this CPU, but not compiled in
    unbuilt_capability: str | None = None  # of a GPU for which it has no compiled kernels


def ask_tensorflow(python: Interpreter = OWN) -> TensorFlowFacts:
    # TensorFlow names the instructions that it leaves unused only in its log.
    environment = {**python.environment(), "TF_CPP_MIN_LOG_LEVEL": "0"}
    try:
        probe = run_captured(python.command(_PROBE), environment, TIME_LIMIT)
    except subprocess.TimeoutExpired:
        return TensorFlowFacts(error=f"no answer within {TIME_LIMIT} s")
    answer = re.search(f"^{_MARK}(.*)", probe.stdout, re.M)
    if not answer:
        last_line = probe.stderr.strip().rpartition("\n")[2]
        return TensorFlowFacts(error=f"exit status {probe.returncode}. {last_line}".strip())
    unused = re.search(r"To enable the following instructions: ([\w. ]+),", probe.stderr)
    unbuilt = re.search(r"binaries compatible with compute capability (\d+\.\d+)", probe.stderr)
    return TensorFlowFacts(
        **json.loads(answer[1]),
        unused_instructions=tuple(unused[1].split()) if unused else (),
        unbuilt_capability=unbuilt[1] if unbuilt else None,
    )
