"""Saves a script's variables, and loads them with their arrays mapped, which workers share."""

import hashlib
import io
import mmap
import os
import pickle
import shutil
import time
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from workbench.outline.dialect import FRAMEWORKS

MAPPED_BYTES = 2**20  # smaller arrays stay in the pickle
SMALL_BYTES = 2**16
CODE = (types.ModuleType, types.FunctionType, types.BuiltinFunctionType, type)
_WITH_STATE = (*FRAMEWORKS, "matplotlib")  # their objects are more than their pickles
_PLAIN = ".preprocessing.text"


class NotKept(Exception):
    """The variables cannot be saved, or not in a time that would pay."""


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        modules = [each.__module__ for each in type(value).__mro__]
        if any(each.startswith(_WITH_STATE) and not each.endswith(_PLAIN) for each in modules):
            raise pickle.PicklingError
        if isinstance(value, np.memmap):
            raise pickle.PicklingError
        if isinstance(value, np.ndarray) and not (value.flags.forc or value.flags.writeable):
            raise pickle.PicklingError  # a sliding window, whose copy could be vast
        return NotImplemented


class _Timed(io.BytesIO):
    def __init__(self, deadline: float) -> None:
        super().__init__()
        self._deadline = deadline

    def write(self, data: Any) -> int:
        if time.monotonic() > self._deadline:
            raise NotKept
        return super().write(data)


def fingerprint(value: Any, deadline: float) -> bytes | None:
    """Return a small value's pickle, b"" for a large one, and None if it cannot be saved."""
    buffers: list[pickle.PickleBuffer] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        buffers.extend([buffer] * (buffer.raw().nbytes >= SMALL_BYTES))
        return not buffers

    try:
        _Pickler(output := _Timed(deadline), 5, buffer_callback=is_small).dump(value)
    except NotKept:
        raise
    except Exception:  # whatever an object's own __reduce__ raises
        return None
    return b"" if buffers or output.tell() > SMALL_BYTES else output.getvalue()


def save(state: Any, folder: Path, deadline: float) -> tuple[bytes, list[str]]:
    """Return the pickle, and the names of the files in `folder` that hold its large arrays."""
    names = []

    def set_aside(buffer: pickle.PickleBuffer) -> bool:
        if (content := buffer.raw()).nbytes < MAPPED_BYTES:
            return True
        names.append(f"{hashlib.sha1(content, usedforsecurity=False).hexdigest()}.array")
        if not (file := folder / names[-1]).exists():
            if time.monotonic() > deadline or 4 * content.nbytes > shutil.disk_usage(folder).free:
                raise NotKept
            file.with_suffix(".part").write_bytes(content)
            os.rename(file.with_suffix(".part"), file)
        return False

    _Pickler(output := _Timed(deadline), 5, buffer_callback=set_aside).dump(state)
    return output.getvalue(), names


def load(pickled: bytes, names: list[str], folder: Path) -> Any:
    """Writes to an array stay in this process."""
    buffers = []
    for name in names:
        with open(folder / name, "rb") as file:
            buffers.append(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    return pickle.loads(pickled, buffers=buffers)


def data_in(scope: Mapping[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in scope.items() if not (k.startswith("__") or isinstance(v, CODE))}
