"""Notices, as a script starts, that it trains on something else than this worker has loaded.

A worker has imported TensorFlow and one Keras before the script's first line can choose.
"""

import builtins
import functools
import importlib.util
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from tensorflow.python.client.session import BaseSession

from workbench.common.backend import other_backend
from workbench.outline.dialect import FRAMEWORKS, KERAS_PACKAGE
from workbench.runtime.adapter import adapter
from workbench.runtime.capture import hooks
from workbench.runtime.guard.patching import when_imported
from workbench.runtime.guard.trial import running_lines
from workbench.runtime.guard_records import is_own_file
from workbench.runtime.loop.errors import TENSORFLOW_1
from workbench.runtime.tf_compat import LEGACY, asks_for_tf_keras

PRIVATE_KERAS = (
    "This trains with tensorflow.python.keras, an old private copy of Keras that the workbench "
    "cannot follow. Import from tensorflow.keras instead."
)
# The base classes of the optimizers that can stand beside another Keras, by their modules.
_OPTIMIZERS = {
    "keras.src.optimizers.base_optimizer": "BaseOptimizer",
    "tf_keras.src.optimizers.optimizer": "_BaseOptimizer",
    "tf_keras.src.optimizers.legacy.optimizer_v2": "OptimizerV2",
    "tensorflow.python.keras.optimizer_v2.optimizer_v2": "OptimizerV2",
}
_LOADED = tuple(f"{package}." for package in ("workbench", *FRAMEWORKS))
_GRADIENT = re.compile(r"(^|/)gradient(s(_\d+)?|_tape)/")


_LOADED_AS_LEGACY = asks_for_tf_keras()


class StackChoice:
    """Calls `restart` with the variables that a worker for this script needs, or else `refuse`."""

    def __init__(
        self, restart: Callable[[dict[str, str]], None], refuse: Callable[[str], None]
    ) -> None:
        self._restart, self._refuse = restart, refuse
        self.has_trained = False  # what follows that is left alone
        self._has_imported = False
        self._backend: str | None = None  # why not, as it was when Keras would have loaded
        self._graph_version = -1

    def install(self) -> None:
        load = builtins.__import__

        @functools.wraps(load)
        def loading(name: str, *args: Any, **kwargs: Any) -> Any:
            if (package := name.partition(".")[0]) in FRAMEWORKS and not self.has_trained:
                importer = sys._getframe(1)
                if not str(importer.f_globals.get("__name__")).startswith(_LOADED):
                    self._on_import(package, is_own_file(importer.f_code.co_filename))
            return load(name, *args, **kwargs)

        builtins.__import__ = loading  # type: ignore[assignment]
        for module, name in _OPTIMIZERS.items():
            when_imported(module, functools.partial(self._watch, name))
        hooks.before(BaseSession, "run", self._on_session)

    def _on_import(self, package: str, is_own: bool) -> None:
        if not self._has_imported:
            self._has_imported, is_legacy = True, asks_for_tf_keras()
            self._backend = other_backend() if adapter.has_backends else None
            # The variable is only a first guess: the script may still import keras itself.
            is_likely = is_legacy and importlib.util.find_spec("tf_keras")
            if is_legacy != _LOADED_AS_LEGACY or (is_likely and KERAS_PACKAGE not in os.environ):
                self._use("tf_keras" if is_likely else "keras", is_legacy)
        if is_own and package == "keras" and self._backend:
            self._refuse(self._backend)

    def _watch(self, name: str, module: Any) -> None:
        def made(optimizer: Any, *_: Any, **__: Any) -> None:
            if type(optimizer).__name__ != "RestoredOptimizer":  # which comes with a SavedModel
                self._trains_with(module.__name__.partition(".")[0])

        hooks.before(getattr(module, name), "__init__", made)

    def _trains_with(self, package: str) -> None:
        if self.has_trained:
            return
        if package == "tensorflow":
            self._refuse(_at_line(PRIVATE_KERAS))
        if package == "keras" and self._backend:
            self._refuse(self._backend)
        if package != adapter.package.__name__:
            self._use(package, _LOADED_AS_LEGACY)

    def _use(self, package: str, is_legacy: bool) -> None:
        self._restart({KERAS_PACKAGE: package, LEGACY: str(int(is_legacy))})

    def _on_session(self, session: Any, *_: Any, **__: Any) -> None:
        """Refuse a session that trains. Many a Keras script opens one only to set its options."""
        graph = session.graph
        if not self.has_trained and self._graph_version != graph.version:
            self._graph_version = graph.version
            if any(_GRADIENT.search(each.name) for each in graph.get_operations()):
                self._refuse(_at_line(TENSORFLOW_1))


def _at_line(advice: str) -> str:
    return "".join(f"{file}:{line}: " for file, line in running_lines()[:1]) + advice
