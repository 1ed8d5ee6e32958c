"""Makes the sources of tf.data give only a part of their data, so that an epoch can be read."""

import functools
from typing import Any

import tensorflow as tf

from workbench.runtime.guard.trial import running_lines

FEWEST = 64  # elements that a list keeps, so that one of shards stays whole


class Thinning:
    """Keeps one element in `stride`, evenly spread, so that zipped sources stay in step."""

    def __init__(self, stride: int) -> None:
        self._stride = stride
        self.largest = 0  # of the lists, after thinning

    def install(self) -> None:
        if self._stride == 1:
            return
        slices = tf.data.Dataset.from_tensor_slices

        @functools.wraps(slices)
        def thinned(tensors: Any, *args: Any, **kwargs: Any) -> Any:
            return self._thin(slices(tensors, *args, **kwargs))

        tf.data.Dataset.from_tensor_slices = staticmethod(thinned)
        list_files = tf.data.Dataset.list_files

        @functools.wraps(list_files)
        def fewer_files(pattern: Any, *args: Any, **kwargs: Any) -> Any:
            names = sorted(x.numpy() for x in list_files(pattern, shuffle=False))
            kept = [x.numpy() for x in self._thin(slices(names))]
            return list_files(kept, *args, **kwargs)

        tf.data.Dataset.list_files = staticmethod(fewer_files)
        for name in ("TFRecordDataset", "TextLineDataset"):
            setattr(tf.data, name, self._records(getattr(tf.data, name)))

    def _thin(self, dataset: Any) -> Any:
        if not (tf.executing_eagerly() and running_lines()):
            return dataset
        stride = min(self._stride, len(dataset) // FEWEST)
        dataset = dataset.shard(stride, 0) if stride > 1 else dataset
        self.largest = max(self.largest, len(dataset))
        return dataset

    def _records(self, reader: type) -> type:
        def create(_: type, *args: Any, **kwargs: Any) -> Any:
            return reader(*args, **kwargs).shard(self._stride, 0)

        return type(reader.__name__, (reader,), {"__new__": create})
