"""The settings of Keras's callbacks that decide when training stops, slows or is saved.

A few short epochs may never reach the point at which such a setting counts.
"""

import collections
import inspect
from typing import Any

from workbench.runtime.adapter import keras

STEERING = (
    keras.callbacks.EarlyStopping,
    keras.callbacks.ReduceLROnPlateau,
    keras.callbacks.ModelCheckpoint,
)
_NO_BEARING = ("verbose", "filepath", "initial_value_threshold")  # the last follows an earlier fit


def settings_of(callbacks: list[Any]) -> dict[str, dict[str, str]]:
    """Return each such callback's settings, by its name."""
    found, counts = {}, collections.Counter[type]()
    for callback in callbacks:
        if kind := next((each for each in STEERING if isinstance(callback, each)), None):
            counts[kind] += 1
            names = (x for x in inspect.signature(kind).parameters if x not in _NO_BEARING)
            number = f" {counts[kind]}" if counts[kind] > 1 else ""
            found[kind.__name__ + number] = {x: _setting(callback, x) for x in names}
    return found


def _setting(callback: Any, name: str) -> str:
    if name == "mode" and not hasattr(callback, name):  # it has kept only the comparison
        return repr({"less": "min", "greater": "max"}.get(callback.monitor_op.__name__))
    return repr(getattr(callback, name, None))
