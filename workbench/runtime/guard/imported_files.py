"""Guards the import of a 'file.py:function', whose top level may be a whole training script."""

import ast
import contextlib
import functools
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench.runtime import guard
from workbench.runtime.adapter import keras
from workbench.runtime.guard_settings import GuardSettings


@contextlib.contextmanager
def importing_users_files(setup: str, folder: Path, settings: GuardSettings) -> Iterator[None]:
    """Guard a `setup` that imports the user's files. `folder` is the worker's own."""
    files = [
        node.args[0].value
        for node in ast.walk(ast.parse(setup))
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", None) == "import_file"
        and isinstance(node.args[0], ast.Constant)
    ]
    if not files:
        yield
        return
    guard.install(folder, settings)
    sys.argv = [str(files[0])]
    fit = keras.Model.fit

    @functools.wraps(fit)
    def one_step(*args: Any, **kwargs: Any) -> Any:
        """Run a real `fit` of one step, as later lines may use its history or checkpoint."""
        call = inspect.signature(fit).bind(*args, **kwargs)
        call.arguments.update(
            epochs=call.arguments.get("initial_epoch", 0) + 1,
            steps_per_epoch=1,
            validation_steps=1,
            validation_freq=1,
        )
        return fit(*call.args, **call.kwargs)

    keras.Model.fit = one_step
    try:
        yield
    finally:
        keras.Model.fit = fit
    guard.keep_downloads(training=True)
    guard.raise_if_refused()
