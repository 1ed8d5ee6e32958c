"""The Keras that this process trains with, and the adapter for it.

Code that runs beside a user's script takes `keras` from here, and asks `adapter` about all that
differs between versions or is private. Generated jobs run on Keras 3, and may use `keras3`.
"""

import importlib
import os
from typing import Any

from workbench.outline.dialect import KERAS_PACKAGE
from workbench.runtime.adapter.interface import Adapter, is_keras

__all__ = ["adapter", "is_keras", "keras"]


def _adapter() -> Adapter:
    package = importlib.import_module(os.environ.get(KERAS_PACKAGE) or "keras")
    if package.__version__.startswith("2."):
        from workbench.runtime.adapter.keras2 import Keras2

        return Keras2(package)
    from workbench.runtime.adapter.keras3 import Keras3

    return Keras3(package)


adapter = _adapter()
keras: Any = adapter.keras
