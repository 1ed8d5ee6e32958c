"""Parses Python source, from any thread."""

import ast
import threading
from typing import Any

# Some releases of Python 3.11 and 3.12 raise a SystemError if two threads parse at once.
_PARSING = threading.RLock()


def parse(text: str | bytes, file: str = "<unknown>") -> ast.Module:
    with _PARSING:
        return ast.parse(text, file)


def literal(text: str) -> Any:
    with _PARSING:
        return ast.literal_eval(text)
