import importlib.util
import sys
from pathlib import Path
from types import ModuleType


def import_file(path: str) -> ModuleType:
    """Import a Python file, which may in turn import its neighbours."""
    name = f"user_{Path(path).stem}"
    if getattr(sys.modules.get(name), "__file__", None) != path:
        sys.path.insert(0, str(Path(path).parent))
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
