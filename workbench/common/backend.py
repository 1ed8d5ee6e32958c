"""Which backend Keras 3 would load here, read as Keras reads it. Imports no Keras."""

import contextlib
import json
import os
from pathlib import Path

VARIABLE = "KERAS_BACKEND"
_NAMES = {"jax": "JAX", "torch": "PyTorch"}


def other_backend() -> str | None:
    """Say what sets Keras to another backend than TensorFlow and what to do, if anything does."""
    backend, where = os.environ.get(VARIABLE), VARIABLE
    fix = f"Set {VARIABLE}=tensorflow"
    if not backend:
        file = Path(os.environ.get("KERAS_HOME", "~/.keras"), "keras.json").expanduser()
        where, fix = str(file), f'Set "backend" to "tensorflow" there, or {VARIABLE}=tensorflow'
        with contextlib.suppress(OSError, ValueError, AttributeError):  # as Keras ignores it
            backend = json.loads(file.read_text()).get("backend")
    if backend in (None, "", "tensorflow"):
        return None
    name = _NAMES.get(str(backend), repr(backend))
    return (
        f"{where} sets Keras to run on {name}, and the workbench measures only TensorFlow. "
        f"{fix}, if the job can run on that."
    )
