"""Records what the script's calls of `predict` and `evaluate` give."""

import contextlib
import functools
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from workbench.outline.code import Site
from workbench.outline.recording import ModelCall
from workbench.runtime.adapter import adapter, keras
from workbench.runtime.capture import hooks, randomness
from workbench.runtime.fetching import is_array
from workbench.runtime.guard.trial import running_lines
from workbench.runtime.lockstep import batches
from workbench.runtime.lockstep.figures import figure, is_numeric
from workbench.runtime.lockstep.loops import Lockstep
from workbench.runtime.lockstep.reading import checksums, dense, stages_of
from workbench.runtime.loop.loop import is_training_thread

METHODS = ("predict", "predict_on_batch", "evaluate", "test_on_batch")
MOST_CALLS = 2000
_DATA = ("x", "y", "sample_weight")


class Outputs:
    def __init__(self, run: Lockstep) -> None:
        self._run = run
        self.calls: list[ModelCall] = []

    def install(self) -> None:
        for name in METHODS:
            hooks.around(keras.Model, name, functools.partial(self._call, name))

    def _call(self, name: str, method: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        run, is_validation = self._run, kwargs.get("_use_cached_eval_dataset")
        if is_validation or run.in_step or not is_training_thread():
            return method(model, *args, **kwargs)
        data = [*args[:2], *(kwargs.get(each) for each in _DATA)]
        seen: list[int | None] = []
        listening = _listening(model, seen) if name == "predict" else contextlib.nullcontext()
        with run.stepping(), listening:
            result = method(model, *args, **kwargs)
        if len(self.calls) < MOST_CALLS and (lines := running_lines()):
            if name == "predict_on_batch":
                seen = _row_checksums(data[0] if args else kwargs.get("x"))
            given = _checksum(data) if not seen else None if None in seen else hash(tuple(seen))
            parts = (np.asarray(x) for x in tf.nest.flatten(result) if not hasattr(x, "values"))
            arrays = [each for each in parts if is_numeric(each)]
            figures = {str(n): figure("output", name, each) for n, each in enumerate(arrays)}
            rows = len(arrays[0]) if arrays and arrays[0].ndim else len(arrays)
            self.calls.append(ModelCall(Site(*lines[0]), name, given, rows, figures))
        return result


@contextlib.contextmanager
def _listening(model: Any, seen: list[int | None]) -> Iterator[None]:
    """Add a checksum of each row that `predict` runs on, since its data may be random."""
    model.make_predict_function()
    real: Callable[[Any], Any] = model.predict_function

    def note(batch: Any) -> Any:
        whole = batches.gathered(batch)
        seen.extend(_row_checksums(keras.utils.unpack_x_y_sample_weight(whole)[0]))
        return whole

    def predict(data: Any) -> Any:
        if isinstance(data, list):
            for batch in data:
                note(batch)
        elif adapter.steps_per_execution(model) == 1:  # it is given the iterator
            spec, strategy = batches.spec_of(data), model.distribute_strategy
            data = iter(batches.dataset_of(note(next(data)), spec, strategy))
        else:
            seen.append(None)
        return real(data)

    model.predict_function = predict
    try:
        yield
    finally:
        model.predict_function = real


def _row_checksums(inputs: Any) -> list[int | None]:
    """Return a checksum of each example, which is the same in any batch and any type of number."""
    parts = [each for each in tf.nest.flatten(inputs) if each is not None]
    if not all(is_array(each) or hasattr(each, "__array__") for each in parts):
        return [None]
    arrays = [x.astype("float32") if is_numeric(x) else x for x in map(dense, parts)]
    arrays = [each for each in arrays if each.ndim]
    return [*checksums(arrays, len(arrays[0]))] if arrays else [None]


def _checksum(data: Any) -> int | None:
    """Return a checksum of arrays, 0 for a dataset that always gives the same, and else None."""
    total = 0
    for part in tf.nest.flatten(data):
        if isinstance(part, tf.data.Dataset):
            if any(map(_may_vary, stages_of(part))):
                return None
        elif is_array(part) or hasattr(part, "__array__") or isinstance(part, int | float | str):
            total = zlib.crc32(repr(checksums([dense(part)[None]], 1)).encode(), total)
        elif part is not None:
            return None
    return total


def _may_vary(stage: Any) -> bool:
    types = randomness.operations(stage) | {type(stage).__name__}
    return randomness.draws(types) or any("PyFunc" in x or "Shuffle" in x for x in types)
