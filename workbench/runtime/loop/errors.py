"""Why a user's script ended, as Python would have printed it."""

import importlib.util
import os
import re
import sys
import traceback

from workbench.errors import WorkbenchError
from workbench.runtime import failures
from workbench.runtime.adapter import adapter
from workbench.runtime.guard_records import is_own_file, users_lines
from workbench.runtime.processes import ThreadStack
from workbench.runtime.protocol import Failure
from workbench.runtime.tf_compat import LEGACY, asks_for_tf_keras

KERAS_2 = (
    "The script seems to be written for Keras 2, and {python} has Keras {version}. Name the Python "
    "that you run it with: python=PATH, or --python PATH. Or install tf_keras here, and set "
    "TF_USE_LEGACY_KERAS=1."
)
NO_TF_KERAS = (
    f"{LEGACY} asks for Keras 2, and {sys.executable} has no tf_keras. Install it there, or name "
    "the Python that you run this code with: python=PATH, or --python PATH."
)
TENSORFLOW_1 = (
    "This is TensorFlow 1 code, and the workbench cannot follow sessions, Estimators or disabled "
    "eager execution. Train with Keras's fit or a GradientTape loop: "
    "https://www.tensorflow.org/guide/migrate"
)
_SIGNS_OF_TENSORFLOW_1 = re.compile(
    r"No module named 'tensorflow(_estimator|\.(contrib|estimator|examples))"
    r"|module 'tensorflow[\w.]*' has no attribute '(\w*Session|placeholder|contrib|estimator"
    r"|get_variable|variable_scope|\w+_default_graph|set_random_seed|ConfigProto|app|flags"
    r"|\w+Optimizer)'|is not compatible with eager execution"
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
    if advice := _advice_on_age(what):
        place = "".join(f"{frame.filename}:{frame.lineno}: " for frame in own[-1:])
        return f"{place}{what.splitlines()[0]}\n{advice}"
    text = f"Traceback (most recent call last):\n{''.join(traceback.format_list(own))}{what}"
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


def _advice_on_age(error: str) -> str | None:
    """Say what to do, if the error is one that code for an earlier TensorFlow or Keras gets."""
    if _SIGNS_OF_TENSORFLOW_1.search(error):
        return TENSORFLOW_1
    lacks_keras = re.search(r"(Import|ModuleNotFound)Error.*(?i:keras)", error)
    if lacks_keras and asks_for_tf_keras() and not importlib.util.find_spec("tf_keras"):
        return NO_TF_KERAS
    if adapter.signs_of_older_code and re.search(adapter.signs_of_older_code, error):
        return KERAS_2.format(python=sys.executable, version=adapter.versions()["keras"])
    return None


def _last_output() -> str:
    """Return the end of the worker's standard error, which is a file."""
    sys.stderr.flush()
    with open(f"/dev/fd/{sys.__stderr__.fileno()}", "rb") as log:  # type: ignore[union-attr]
        log.seek(max(0, log.seek(0, os.SEEK_END) - 2000))
        return "\n".join(log.read().decode(errors="replace").splitlines()[-LAST_LINES:])
