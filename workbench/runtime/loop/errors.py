"""Why a user's script ended, as Python would have printed it."""

import os
import re
import sys
import traceback

from workbench.errors import WorkbenchError
from workbench.runtime import failures
from workbench.runtime.guard_records import is_own_file, users_lines
from workbench.runtime.processes import ThreadStack
from workbench.runtime.protocol import Failure

KERAS_2 = (
    "This script is written for Keras 2 or TensorFlow 1, and the workbench runs Keras 3. "
    "Port it first: https://keras.io/guides/migrating_to_keras_3"
)
_SIGNS_OF_KERAS_2 = re.compile(
    r"No module named '(tf_keras|keras_preprocessing|tensorflow_addons|tensorflow\.contrib"
    r"|(tensorflow\.)?keras\.(engine|wrappers|preprocessing\.text|(layers|utils|backend)\.\w+))'"
    r"|cannot import name '\w+' from '(tensorflow\.)?keras"
    r"|has no attribute '((fit|evaluate|predict)_generator|Session|placeholder|contrib|lr)'"
    r"|module '(tensorflow\.)?keras[\w.]*(backend|layers|preprocessing\.image)' has no attribute"
    r"|fit\(\) got an unexpected keyword argument '(workers|use_multiprocessing|max_queue_size)'"
    r"|Argument\(s\) not recognized: \{'lr'|optimizers\.legacy|A KerasTensor cannot be used"
)
LAST_LINES = 6


def error_of(error: BaseException) -> str:
    if isinstance(error, WorkbenchError):
        return str(error)
    if isinstance(error, SystemExit):
        if isinstance(error.code, int):
            return f"The script exited with status {error.code}.\n{_last_output()}".strip()
        return f"The script exited with an error: {error.code}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_own_file(frame.filename)]
    what = f"{type(error).__name__}: {failures.message_of(error)}"
    text = f"Traceback (most recent call last):\n{''.join(traceback.format_list(own))}{what}"
    if _SIGNS_OF_KERAS_2.search(what):
        return f"{KERAS_2}\n\n{text}"
    return text + failures.advice_on_import(error)


def lines_of_error(error: BaseException | None) -> ThreadStack:
    """Return the user's lines that an error came through, the innermost first."""
    frames = traceback.extract_tb(error.__traceback__) if error else []
    return users_lines((each.filename, each.lineno or 0) for each in reversed(frames))


def failure_of(error: BaseException) -> Failure | WorkbenchError:
    """Return the failure for an error that ended the script, with its own traceback."""
    described = failures.describe(error)
    if isinstance(described, Failure) and described.kind in ("error", "gpu"):
        return Failure(error_of(error), described.kind)
    return described


def shortage_of(error: BaseException | None) -> Failure | None:
    """Return the failure, if the script ended for want of memory or of disk space."""
    failure = failure_of(error) if error else None
    return failure if isinstance(failure, Failure) and failure.kind in ("memory", "disk") else None


def _last_output() -> str:
    """Return the end of the worker's standard error, which is a file."""
    sys.stderr.flush()
    with open(f"/dev/fd/{sys.__stderr__.fileno()}", "rb") as log:  # type: ignore[union-attr]
        log.seek(max(0, log.seek(0, os.SEEK_END) - 2000))
        return "\n".join(log.read().decode(errors="replace").splitlines()[-LAST_LINES:])
