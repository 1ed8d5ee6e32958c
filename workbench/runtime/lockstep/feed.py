"""Takes the batches of one pass from the iterator that `fit` gives its step."""

import collections
from typing import Any

import tensorflow as tf

from workbench.runtime.adapter import keras
from workbench.runtime.lockstep import batches
from workbench.runtime.lockstep.reading import Reader


class Feed:
    """One epoch's training or validation batches. It can look ahead, and reads what it gives."""

    def __init__(self, iterator: Any, length: int | None, reader: Reader | None) -> None:
        self.iterator, self._length, self.reader = iterator, length, reader
        self.spec = batches.spec_of(iterator)
        self._ahead: collections.deque[Any] = collections.deque()
        self.taken = self.calls = 0
        if reader:
            inputs, *labels = keras.utils.unpack_x_y_sample_weight(self.spec)
            reader.forms = _form(inputs), _form(labels)

    @property
    def fetched(self) -> int:
        return self.taken + len(self._ahead)

    def peek(self, count: int) -> list[Any]:
        """Return up to so many of the next batches, but none of the next epoch's."""
        count = min(count, self._length - self.taken) if self._length else count
        while len(self._ahead) < count and self._fetch():
            pass
        return list(self._ahead)[:count]

    def take(self, count: int) -> int:
        """Pass over up to so many batches, as one call of the step would. Returns how many."""
        for done in range(count):
            if not (self._ahead or self._fetch()):
                return done
            self._ahead.popleft()
            self.taken += 1
        return count

    def _fetch(self) -> bool:
        optional = self.iterator.get_next_as_optional()
        if not optional.has_value():
            return False
        self._ahead.append(batch := batches.gathered(optional.get_value()))
        if self.reader:
            inputs, *labels = keras.utils.unpack_x_y_sample_weight(batch)
            self.reader.add(batches.parts_of(inputs), batches.parts_of(labels))
        return True


def _form(spec: Any) -> str:
    places = batches.nest.flatten_with_tuple_paths(spec)
    shaped = tf.TensorSpec | tf.RaggedTensorSpec | tf.SparseTensorSpec
    return repr([(place, part.shape[1:]) for place, part in places if isinstance(part, shaped)])
