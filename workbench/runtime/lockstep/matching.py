"""Finds the leader's examples among a follower's, where those have another form, such as features.

Two examples are the same if the model's trainable layers get the same from them.
"""

import collections
import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from workbench.runtime.adapter import adapter, keras
from workbench.runtime.lockstep.batches import Parts, parts_of, size_of
from workbench.runtime.lockstep.figures import fold, is_numeric
from workbench.runtime.lockstep.reading import checksums

WIDTH = 8
TOGETHER = 2048  # examples in one pass through the model
TIE = 1e-5  # of a typical distance
ALIKE = 1e-3  # of a signature's length


class _LossReached(BaseException):  # Keras rewrites any Exception that leaves a layer
    """Ends a step before it updates a metric."""


def matched(model: Any, wanted: list[Parts], own: list[Any]) -> list[Parts]:
    """Return batches of the examples in `own` that stand for those in `wanted`.

    Raises whatever the model does if it cannot take both forms.
    """
    joined = tf.nest.map_structure(lambda *x: None if x[0] is None else np.concatenate(x), *own)
    table = parts_of(joined)
    starts = range(0, size_of(table), TOGETHER)
    chunks = [_signatures(model, _slice(joined, at)) for at in starts]
    known = {key: np.concatenate([each[key] for each in chunks]) for key in chunks[0]}
    labels, found = _label_sums(table), []
    for parts in wanted:
        asked = _signatures(model, _structured(parts))
        if not (common := [key for key in asked if key in known]):
            raise ValueError("no trainable layer gets a batch in both versions")
        left, right = (np.hstack([side[key] for key in common]) for side in (asked, known))
        tie, rows = TIE * np.linalg.norm(right, axis=1).mean(), []
        for signature, label in zip(left, _label_sums(parts), strict=True):
            distances = np.linalg.norm(right - signature, axis=1)
            rows.append(np.argmin(distances + tie * (labels != label)))
        found.append({place: part[rows] for place, part in table.items()})
    return found


def are_among(model: Any, wanted: list[Parts], own: list[Any]) -> bool:
    """Tell whether each example in `wanted` has one in `own` that stands for it.

    The batches may all have other shapes, as when each is padded to its longest.
    """
    asked = [_signatures(model, _structured(parts)) for parts in wanted]
    known = [_signatures(model, batch) for batch in own]
    if not (common := [key for key in asked[0] if all(key in x for x in (*asked, *known))]):
        raise ValueError("no trainable layer gets batches of the same form in both versions")
    left, right = (
        np.vstack([np.hstack([each[key] for key in common]) for each in side])
        for side in (asked, known)
    )
    return all(np.linalg.norm(right - x, axis=1).min() <= ALIKE * np.linalg.norm(x) for x in left)


def _slice(batch: Any, start: int) -> Any:
    return tf.nest.map_structure(
        lambda x: None if x is None else tf.constant(x[start : start + TOGETHER]), batch
    )


def _label_sums(parts: Parts) -> np.ndarray:
    labels = (part for place, part in parts.items() if place[:1] != (0,))
    plain = [part.astype("float32") if is_numeric(part) else part for part in labels]
    return np.array(checksums(plain, size_of(parts)))


def _structured(parts: Parts) -> Any:
    """Rebuild a batch from its arrays' places. Numbers stand for tuples, and names for dicts."""
    if () in parts:
        return tf.constant(parts[()])
    keys = dict.fromkeys(place[0] for place in parts)
    inner = {k: _structured({p[1:]: x for p, x in parts.items() if p[0] == k}) for k in keys}
    return tuple(inner.values()) if all(isinstance(key, int) for key in keys) else inner


def _signatures(model: Any, batch: Any) -> dict[tuple, np.ndarray]:
    """Return a few numbers for each example, from the input of each trainable layer.

    Keys agree where a layer got inputs of one size, and as often: a cell runs for each time step.
    """
    found, size = collections.defaultdict(list), size_of(parts_of(batch))

    def listening(layer: Any, call: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        given = next((x for x in tf.nest.flatten([args, kwargs]) if tf.is_tensor(x)), None)
        if given is not None and given.shape[:1] == [size] and _trains(layer):
            rows = np.asarray(given, "float32").reshape(size, -1)
            found[id(layer), rows.shape[1]].append(fold(rows, WIDTH))
        return call(*args, **kwargs)

    def stop(*_: Any, **__: Any) -> None:
        raise _LossReached

    with contextlib.ExitStack() as stack, contextlib.suppress(_LossReached):
        stack.enter_context(_replaced(model, "compute_loss", stop))
        for layer in adapter.all_layers(model):
            if (_trains(layer) or not layer.built) and not isinstance(layer, keras.Model):
                call = functools.partial(listening, layer, layer.call)
                stack.enter_context(_replaced(layer, "call", call))
        model.test_step(batch)
    return {(*key, len(calls)): calls[-1] for key, calls in found.items()}


def _trains(layer: Any) -> bool:
    return any(each.trainable for each in adapter.own_weights(layer))


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    own, earlier = vars(owner), vars(owner).get(name)
    own[name] = value
    try:
        yield
    finally:
        del own[name]
        own.update({} if earlier is None else {name: earlier})
