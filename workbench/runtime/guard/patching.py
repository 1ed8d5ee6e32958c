"""Patches libraries, without importing any that the script does not."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any


def when_imported(name: str, patch: Callable[[Any], object]) -> None:
    if name in sys.modules:
        patch(sys.modules[name])
    else:
        sys.meta_path.insert(0, _ImportHook(name, patch))


def set_when_imported(name: str, **attributes: Any) -> None:
    when_imported(name, lambda module: vars(module).update(attributes))


def replace_everywhere(replacements: dict[Any, Any], aliases: tuple[str, ...] = ()) -> None:
    """Replace functions, also in the modules that have already imported them by name."""
    names = {*aliases, *(function.__name__ for function in replacements)}
    by_identity = {id(old): new for old, new in replacements.items()}
    for module in list(sys.modules.values()):
        # Not getattr, which would make lazy modules load.
        if issubclass(type(module), type(sys)):
            members = object.__getattribute__(module, "__dict__")
            if members.get("__name__") not in ("posix", "_io"):  # what the import system calls
                for name in members.keys() & names:
                    members[name] = by_identity.get(id(members[name]), members[name])


class _ImportHook:
    def __init__(self, name: str, patch: Callable[[Any], object]) -> None:
        self._name, self._patch, self._busy = name, patch, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._busy:
            return None
        self._busy = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._busy = False
        if spec and spec.loader:
            spec.loader = _PatchingLoader(spec.loader, self._patch)  # type: ignore[assignment]
        return spec


class _PatchingLoader:
    def __init__(self, loader: Any, patch: Callable[[Any], object]) -> None:
        self._loader, self._patch = loader, patch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        self._loader.exec_module(module)
        self._patch(sys.modules.get(module.__name__, module))
