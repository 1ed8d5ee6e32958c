"""Replaces experiment trackers by modules that accept any call and do nothing.

Their own switches are not enough: a script can override each, and some still log in or connect.
"""

import argparse
import re
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from workbench.common.user_files import is_users_file
from workbench.runtime.guard.refusal import refuse

_TRACKERS = re.compile(r"wandb|mlflow|comet_ml|neptune(_\w+)?|clearml|aim|dvclive|dagshub")
_CALLBACK = re.compile(r"\w*(Callback|MetricsLogger|ModelCheckpoint)|get_(keras_)?callback")
# The script needs what these return, so it cannot go on without the tracker.
_FETCHES = re.compile(r"agent|restore|(down)?load(_\w+)?|get_\w*local_copy|use_(artifact|model)")


def switch_off() -> None:
    sys.meta_path.insert(0, _Finder())


class _Config(argparse.Namespace):
    """Stands in for `wandb.config`, from which scripts read their hyperparameters back."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        vars(self)[name] = value

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __getattr__(self, name: str) -> Any:
        if name not in ("get", "keys", "items", "values", "setdefault"):
            raise AttributeError(name)
        return getattr(vars(self), name)

    def update(self, values: Any = None, **options: Any) -> None:
        if values is not None:
            vars(self).update(values if hasattr(values, "keys") else vars(values))


_config = _Config()


def _member(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    if name == "config":
        return _config
    if name in ("dir", "name", "id", "run_id"):
        return "untracked"
    if _CALLBACK.fullmatch(name):
        from workbench.runtime.adapter import keras

        def ignoring(self: Any, *args: Any, **kwargs: Any) -> None:
            keras.callbacks.Callback.__init__(self)

        return type(name, (keras.callbacks.Callback,), {"__init__": ignoring})
    return _Inert(name)


class _Inert:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        return _member(name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if _FETCHES.fullmatch(self._name):
            refuse(
                f"calls {self._name}() of an experiment tracker, and trackers are switched off "
                "while the script is measured. Use a local file or fixed settings instead."
            )
        if self._name == "init" and not isinstance(kwargs.get("config"), str):
            _config.update(kwargs.get("config"))
        is_decorator = len(args) == 1 and isinstance(args[0], type(switch_off))
        if args and (is_decorator or self._name in ("connect", "connect_configuration")):
            return args[0]
        return _Inert("result")

    def __getitem__(self, key: Any) -> "_Inert":
        return self

    def __setitem__(self, key: Any, value: Any) -> None:
        pass

    def __iter__(self) -> Iterator[Any]:
        return iter([])

    def __enter__(self) -> "_Inert":
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def __str__(self) -> str:
        return "untracked"


class _InertModule(_Inert, ModuleType):
    def __init__(self, name: str) -> None:
        ModuleType.__init__(self, name)
        _Inert.__init__(self, name)
        self.__version__ = "0"


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if not _TRACKERS.fullmatch(package):
            return None
        if name == package:
            found = PathFinder.find_spec(name)
            if not found or not found.origin or is_users_file(found.origin):
                return None  # not installed, or a module of the user's own
        elif not isinstance(sys.modules.get(package), _InertModule):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _InertModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass
