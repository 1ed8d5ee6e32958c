"""Follows the files that a script writes, and describes the models among them."""

import collections
import io
import json
import os
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from workbench.outline.recording import Figure, SavedFile
from workbench.runtime import guard
from workbench.runtime.lockstep.figures import figure, is_numeric

MOST_MODELS = 4  # that are opened, the latest first
_PLUMBING = ("Identity", "NoOp", "Const")
# An address in memory, and the size of whichever batch a model without an Input was built on.
_BY_CHANCE = re.compile(r"(shared_object_id|(batch_shape|input_shape|shapes_dict\.\w+)\.0)$")


class WrittenFiles:
    """Leaves out what was written before training, since one run may download what the next has."""

    def __init__(self) -> None:
        self._before: dict[str, int] | None = None
        self._last: dict[str, int] = {}

    def begin(self) -> None:
        if self._before is None:
            self._before = self._last = guard.files_written()

    def since_last_asked(self) -> tuple[str, ...]:
        earlier, self._last = self._last, guard.files_written()
        return tuple(_shown(path) for path, at in self._last.items() if earlier.get(path) != at)

    def described(self) -> tuple[SavedFile, ...]:
        if self._before is None:
            return ()
        new = {
            path: at for path, at in guard.files_written().items() if self._before.get(path) != at
        }
        models = sorted(filter(_reader_of, new), key=lambda path: -new[path])[:MOST_MODELS]
        return tuple(_opened(x) if x in models else SavedFile(_shown(x)) for x in sorted(new))


def _shown(path: str) -> str:
    relative = os.path.relpath(path)
    return path if relative.startswith("..") else relative


def _reader_of(path: str) -> Any:
    return next((read for ending, read in _READERS.items() if path.endswith(ending)), None)


def _opened(path: str) -> SavedFile:
    try:
        return SavedFile(_shown(path), *_reader_of(path)(path))
    except Exception as error:  # each format has errors of its own
        return SavedFile(_shown(path), {"opening it": f"fails with {type(error).__name__}"})


Contents = tuple[dict[str, str], dict[str, Figure]]


def _keras(path: str) -> Contents:
    if not zipfile.is_zipfile(path):  # before Keras 2.13, that name is given to HDF5
        return _h5(path)
    with zipfile.ZipFile(path) as archive:
        settings = dict(_settings(json.loads(archive.read("config.json"))))
        return settings, _h5(io.BytesIO(archive.read("model.weights.h5")))[1]


def _h5(file: Any) -> Contents:
    import h5py  # only a script that saves needs it

    settings: dict[str, str] = {}
    weights: dict[str, Figure] = {}

    def visit(name: str, item: Any) -> None:
        is_models = not name.startswith(("optimizer", "metrics")) and "_metrics" not in name
        if is_models and isinstance(item, h5py.Dataset) and is_numeric(np.asarray(item[()])):
            weights[f"{_unnumbered(name)} {len(weights)}"] = figure("output", name, item[()])

    with h5py.File(file, "r") as opened:
        for name in {"model_config", "training_config"} & set(opened.attrs):
            settings |= dict(_settings(json.loads(opened.attrs[name]), name))
        opened.visititems(visit)
    return settings, weights


def _saved_model(path: str) -> Contents:
    with open(path, "rb") as file:
        graph = SavedModel.FromString(file.read()).meta_graphs[0].graph_def
    counts = collections.Counter(node.op for f in graph.library.function for node in f.node_def)
    return {
        f"the number of {op} operations": str(n) for op, n in counts.items() if op not in _PLUMBING
    }, {}


def _checkpoint(path: str) -> Contents:
    reader = tf.train.load_checkpoint(path.removesuffix(".index"))
    names = (name for name, kind in reader.get_variable_to_dtype_map().items() if kind.is_floating)
    own = sorted(name for name in names if not re.search("(?i)optimizer|metrics", name))
    return {}, {name: figure("output", name, reader.get_tensor(name)) for name in own}


def _tflite(path: str) -> Contents:
    with open(path, "rb") as file:
        operations = tf.lite.Interpreter(model_content=file.read())._get_ops_details()
    counts = collections.Counter(each["op_name"] for each in operations)
    return {f"the number of {op} operations": str(n) for op, n in counts.items()}, {}


def _settings(config: Any, place: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(config, dict | list):
        for key, value in config.items() if isinstance(config, dict) else enumerate(config):
            if not _BY_CHANCE.search(inner := f"{place}.{_unnumbered(key)}".lstrip(".")):
                yield from _settings(value, inner)
    else:
        yield place, repr(_unnumbered(config))


def _unnumbered(value: Any) -> Any:
    """Drop the numbers that Keras gives names, which any other layer that is made would move."""
    return re.sub(r"_\d+(?![a-z0-9])", "", value) if isinstance(value, str) else value


_READERS = {
    ".keras": _keras,
    ".h5": _h5,
    ".hdf5": _h5,
    "saved_model.pb": _saved_model,
    ".index": _checkpoint,
    ".tflite": _tflite,
}
