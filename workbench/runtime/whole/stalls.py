"""Times the waits for tf.data's autotuning thread, which come by chance as iterators are freed."""

import weakref
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.data.ops.iterator_ops import OwnedIterator

from workbench.outline.whole_run import LONGEST_STALL, Count, Event
from workbench.runtime.capture import hooks
from workbench.runtime.loop.epochs import free_iterator
from workbench.runtime.loop.loop import is_training_thread
from workbench.runtime.whole.ledger import Ledger

BORN = "_workbench_born"


class IteratorStalls:
    """Frees each iterator as Python drops it, and tells the ledger its age and any stall."""

    def __init__(self, ledger: Ledger, is_chance: Callable[[], bool]) -> None:
        """`is_chance` tells whether an iterator that is made now can stall only by chance."""
        self._ledger, self._is_chance = ledger, is_chance
        self._alive: weakref.WeakSet[Any] = weakref.WeakSet()

    def install(self) -> None:
        hooks.before(OwnedIterator, "_create_iterator", self._note_birth)
        OwnedIterator.__del__ = lambda iterator: self._free(iterator)

    def free_the_rest(self) -> None:
        """Do now what the program's exit would, where a stall could not be told from other work."""
        for iterator in list(self._alive):
            self._free(iterator)

    def _note_birth(self, iterator: Any, dataset: Any) -> None:
        if not (tf.executing_eagerly() and self._is_chance()):
            return
        if dataset.options().autotune.enabled is not False:
            setattr(iterator, BORN, self._ledger.now())
            self._alive.add(iterator)

    def _free(self, iterator: Any) -> None:
        if (born := vars(iterator).pop(BORN, None)) is None or not is_training_thread():
            return
        mark = self._ledger.mark()
        self._ledger.add(Count(Event.ITERATOR_AGE), min(mark.real - born, LONGEST_STALL))
        if free_iterator(iterator):
            self._ledger.count_as_stall(mark)
