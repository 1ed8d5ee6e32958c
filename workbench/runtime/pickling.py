"""Pickles that load under another version of Python or NumPy. Needs only the standard library."""

import io
import pathlib
import pickle
import sys
from typing import Any

PROTOCOL = 5  # the highest of the oldest supported Python


class _Pickler(pickle.Pickler):
    """Pickles paths and arrays by public names, since their private modules have moved."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, pathlib.Path):
            return _path, (str(obj),)
        if type(obj).__module__ != "numpy":
            return NotImplemented
        numpy: Any = sys.modules["numpy"]
        if isinstance(obj, numpy.generic):
            return _same, (obj.item(),)
        if isinstance(obj, numpy.ndarray):
            saved = io.BytesIO()
            numpy.save(saved, obj.astype("float32") if obj.dtype.name == "bfloat16" else obj)
            return _array, (saved.getvalue(),)
        return NotImplemented


def dumps(value: Any) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer, PROTOCOL).dump(value)
    return buffer.getvalue()


def _path(text: str) -> pathlib.Path:
    return pathlib.Path(text)


def _same(value: Any) -> Any:
    return value


def _array(saved: bytes) -> Any:
    import numpy as np

    return np.load(io.BytesIO(saved), allow_pickle=True)  # as the rest of the message is
