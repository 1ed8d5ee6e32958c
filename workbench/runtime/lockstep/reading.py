"""Reads an epoch's batches without a model, and describes each example."""

import math
import time
import zlib
from array import array
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from workbench.outline.recording import Moment, Pipeline, Reading
from workbench.runtime.adapter import adapter
from workbench.runtime.capture import randomness
from workbench.runtime.lockstep.batches import Parts, size_of
from workbench.runtime.lockstep.figures import is_numeric, signs

LONGEST_SECONDS = 10
EARLY_SECONDS = 2  # by when a pipeline that can be thinned is given up, if it will take too long
MOST_EXAMPLES = 500_000
_CHUNK_BYTES = 2**20  # small batches are described together
_ONLY_SOONER = ("Prefetch", "Options")
_VARYING = ("Repeat", "Take", "Skip", "PyFunc")
_SAMPLED_VALUES = 4096


class Reader:
    """Collects one epoch's examples, until its time is up."""

    def __init__(self, epoch: Moment, pipeline: Pipeline, length: int | None) -> None:
        self._epoch, self.pipeline, self.length = epoch, pipeline, length
        self.whole = True
        self.seconds = 0.0  # without the first batch, which may fill a buffer
        self.most_batches: float = math.inf  # for a follower, as many as the leader has read
        self.forms = ("", "")
        self.sizes: list[int] = []
        self._examples = 0
        self._waiting: list[tuple[Parts, Parts]] = []
        self._waiting_bytes = 0
        self._columns: tuple[array, ...] = tuple(map(array, "qqddddd"))  # as in a Reading
        self._last = time.monotonic()

    def add(self, inputs: Parts, labels: Parts) -> None:
        now = time.monotonic()
        self.seconds += now - self._last if self.sizes else 0.0
        self._last = now
        inputs, labels = _rows(inputs), _rows(labels)
        if self._waiting and _shapes(inputs, labels) != _shapes(*self._waiting[0]):
            self._describe()
        self.sizes.append(size_of(inputs))
        self._examples += self.sizes[-1]
        self._waiting.append((inputs, labels))
        self._waiting_bytes += sum(part.nbytes for part in inputs.values())
        if self._waiting_bytes > _CHUNK_BYTES:
            self._describe()

    def leave_out_pause(self) -> None:
        """Leave the time since the last batch out, as for a step that was taken meanwhile."""
        self._last = time.monotonic()

    def wants_more(self) -> bool:
        """Tell whether to read on. If not, the reading is no longer whole."""
        count = len(self.sizes)
        if count == self.length:
            return True  # only its end is left
        projected = self.seconds * (self.length or count) / max(count - 1, 1)
        early = self.pipeline.is_tf_data and self.most_batches == math.inf
        hopeless = early and self.seconds > EARLY_SECONDS and projected > LONGEST_SECONDS
        enough = count >= self.most_batches or self._examples > MOST_EXAMPLES
        self.whole = self.whole and not (hopeless or enough or self.seconds > LONGEST_SECONDS)
        return self.whole

    def reading(self) -> Reading:
        self._describe()
        head = self._epoch, self.pipeline, self.forms, tuple(self.sizes), self.whole, self.length
        return Reading(*head, *self._columns)

    def _describe(self) -> None:
        if not self._waiting:
            return
        inputs, labels = (
            [np.concatenate([each[place] for each in side]) for place in side[0]]
            for side in zip(*self._waiting, strict=True)
        )
        self._waiting, self._waiting_bytes = [], 0
        count = len(inputs[0]) if inputs else 0
        values = next((x.reshape(count, -1) for x in inputs if is_numeric(x) and x.size), None)
        values = np.zeros((count, 1)) if values is None else values
        found: tuple[Sequence[float], ...] = (
            checksums(inputs, count),
            checksums(labels, count),
            _projections(inputs, count),
            values.mean(1).tolist(),
            values.std(1).tolist(),
            values.sum(1, dtype="float64").astype("float32").tolist(),
            _alignments(inputs[0], labels[0]) if inputs and labels else [],
        )
        for column, more in zip(self._columns, found, strict=True):
            column.extend(more)


def _rows(parts: Parts) -> Parts:
    """Return the arrays that have a row for each example, with numbers all of one type."""
    arrays = {place: dense(part) for place, part in parts.items()}
    size = size_of(arrays)
    return {
        place: part.astype("float32", copy=False) if is_numeric(part) else part
        for place, part in arrays.items()
        if part.ndim and len(part) == size
    }


def dense(part: Any) -> np.ndarray:
    if isinstance(part, tf.SparseTensor):
        part = tf.RaggedTensor.from_value_rowids(
            part.values, part.indices[:, 0], part.dense_shape[0], validate=False
        )
    return np.asarray(part.to_tensor() if isinstance(part, tf.RaggedTensor) else part)


def _shapes(*sides: Parts) -> list[tuple]:
    return [(place, part.shape[1:]) for side in sides for place, part in side.items()]


def checksums(parts: list[np.ndarray], count: int) -> list[int]:
    sums = [0] * count
    for part in (each for each in parts if len(each) == count and each.size):
        rows = np.ascontiguousarray(part).reshape(count, -1)
        contents: Any = (repr(x.tolist()).encode() for x in rows) if rows.dtype == object else rows
        sums = [zlib.crc32(row, earlier) for row, earlier in zip(contents, sums, strict=True)]
    return sums


def _projections(parts: list[np.ndarray], count: int) -> list[float]:
    total = np.zeros(count)
    for number, part in enumerate(each for each in parts if each.size):
        if is_numeric(part):
            rows = part.reshape(count, -1)
            total += (rows * signs(rows.shape[1], number)).sum(1) / math.sqrt(rows.shape[1])
        else:
            total += np.array(checksums([part], count)) / 2**32
    return total.tolist()


def _alignments(images: np.ndarray, masks: np.ndarray) -> list[float]:
    """Return the correlation of each image with its mask, which a shared transform keeps."""
    are_maps = all(is_numeric(each) and each.ndim > 2 and each.size for each in (images, masks))
    if not are_maps or images.shape[:3] != masks.shape[:3]:
        return []
    stride = math.ceil(math.sqrt(images.shape[1] * images.shape[2] / _SAMPLED_VALUES))
    centred = []
    for each in (images[:, ::stride, ::stride], masks[:, ::stride, ::stride]):
        first_channel = each.reshape(len(each), each.shape[1] * each.shape[2], -1)[..., 0]
        centred.append(first_channel - first_channel.mean(1, keepdims=True))
    a, b = centred
    return (abs((a * b).sum(1)) / (np.sqrt((a * a).sum(1) * (b * b).sum(1)) + 1e-20)).tolist()


def pipeline_of(data: Any) -> Pipeline:
    data = getattr(data, "_original_dataset", data)  # of a distributed one
    if not isinstance(data, tf.data.Dataset):
        replaced = (name for name, x in getattr(data, "__dict__", {}).items() if callable(x))
        # Keras gives a generator's first batches again in each pass, so its draws may not show.
        draws = isinstance(data, Iterator) and not isinstance(data, adapter.sequence)
        is_python = draws or isinstance(data, adapter.sequence)
        return Pipeline((type(data).__name__, *sorted(replaced)), draws, may_vary=is_python)
    datasets = list(stages_of(data))
    names = [type(each).__name__.replace("Parallel", "") for each in datasets]
    operations = {name for each in datasets for name in randomness.operations(each)}
    return Pipeline(
        tuple(name for name in names if not any(word in name for word in _ONLY_SOONER)),
        draws=randomness.draws(operations),
        is_tf_data=True,
        may_vary=any(word in name for name in (*names, *operations) for word in _VARYING),
    )


def stages_of(dataset: Any) -> Iterator[Any]:
    yield dataset
    for each in dataset._inputs():
        yield from stages_of(each)
