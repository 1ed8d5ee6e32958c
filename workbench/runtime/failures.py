"""Turns an exception in a worker into the text that the user needs."""

import re
import sys
import tempfile
import traceback

import tensorflow as tf

from workbench.errors import WorkbenchError
from workbench.runtime.guard_records import is_own_file
from workbench.runtime.protocol import Failure, blames_memory

LONGEST_MESSAGE = 3000
GPU_TAKEN = (
    "The GPU allows only one process, and another has it: perhaps this Python session, if it has "
    "used TensorFlow. Look for it with nvidia-smi, or choose another GPU with "
    "CUDA_VISIBLE_DEVICES."
)


def describe(error: BaseException) -> Failure | WorkbenchError:
    if isinstance(error, Failure):
        return Failure(str(error), error.kind)
    if isinstance(error, WorkbenchError):
        return WorkbenchError(str(error))
    message = message_of(error)
    if "No space left on device" in message or "Disk quota exceeded" in message:
        return Failure(
            f"The disk of the workbench's cache is full, at {tempfile.gettempdir()}. What a job "
            "writes is kept there. Free some space, or set WORKBENCH_CACHE to a larger disk.",
            "disk",
        )
    if blames_memory(message) or isinstance(error, MemoryError | tf.errors.ResourceExhaustedError):
        advice = "Out of memory. Try a smaller batch_size or image_size."
        return Failure(f"{advice}\n{message[:400]}", "memory")
    if re.search("busy or unavailable|DEVICES?_UNAVAILABLE", message):
        return Failure(f"{GPU_TAKEN}\n{message[:400]}", "gpu")
    if isinstance(error, tf.errors.NotFoundError) and (
        missing := re.search(r"(/[^\n;]*); No such file or directory", message)
    ):
        return Failure(
            f"{missing[1]} is no longer there. Put the data back, and try again.", "disk"
        )
    text = f"{type(error).__name__}: {message}{_own_frames(error)}"
    return Failure(
        text + advice_on_import(error),
        "gpu" if re.search(r"(?i)cuda|cublas|dnn", message) else "error",
    )


def advice_on_import(error: BaseException) -> str:
    """Return lines to follow a traceback about a package that is not installed here."""
    if not (isinstance(error, ModuleNotFoundError) and error.name):
        return ""
    return (
        f"\n\nThe job ran under {sys.executable}, which has no {error.name}. Install it there, or "
        "name the Python that you run this code with: python=PATH, or --python PATH."
    )


def message_of(error: BaseException) -> str:
    text = re.sub(r"\x1b\[\d+m|\{\{function_node \S+\}\} ?", "", str(error)).strip()
    # A graph error opens with the whole Python stack at the time of tracing.
    text = re.sub(
        r'(?m)^( +)File "([^"]+)", line \d+, in .*\n(?:\1 +(?!File )\S.*\n)?\n*',
        lambda frame: frame[0] if is_own_file(frame[2]) else "",
        text,
    )
    return text if len(text) <= LONGEST_MESSAGE else f"{text[:1000]}\n...\n{text[-2000:]}"


def _own_frames(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_own_file(frame.filename)] or frames[-3:]
    return "\n\nTraceback (most recent call last):\n" + "".join(traceback.format_list(own)).rstrip()
