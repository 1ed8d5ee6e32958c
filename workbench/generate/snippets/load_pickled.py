import linecache
import pickle
from pathlib import Path
from typing import Any


def load_pickled(path: str) -> Any:
    """Load your code as it stood in Python, with the source that AutoGraph and tracebacks need."""
    sources, code = pickle.loads(Path(path).read_bytes())
    for name, lines in sources.items():
        linecache.cache[name] = (0, None, lines, name)
    return pickle.loads(code)
