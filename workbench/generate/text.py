"""Writes values, calls and imports as source text."""

import functools
import re
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from workbench.outline.code import Code

LINE_LENGTH = 100


def literal(value: Any) -> str:
    """The value's repr, with double quotes where that changes nothing else."""
    if isinstance(value, Code):
        return value.text
    if isinstance(value, Path):
        # A relative one is in the folder beside an exported script.
        return literal(str(value)) if value.is_absolute() else f"str(FILES / {literal(str(value))})"
    text = repr(value)
    return f'"{text[1:-1]}"' if isinstance(value, str) and not {'"', "'"} & set(value) else text


def call(arguments: list[str], opening: str, indent: int = 4) -> str:
    return _wrapped(f"{opening}({', '.join(arguments)})", indent)


def listed(values: Iterable[Any], opening: str) -> str:
    return _wrapped(f"{opening}[{', '.join(map(literal, values))}]", 0)


@functools.lru_cache(maxsize=256)
def _wrapped(statement: str, indent: int) -> str:
    """Wrap a statement to fit at this indent. Its first line has no margin."""
    if indent + len(statement) <= LINE_LENGTH:
        return statement
    import black

    mode = black.Mode(line_length=LINE_LENGTH - indent, string_normalization=False)
    return textwrap.indent(black.format_str(statement, mode=mode), " " * indent).strip()


def filled(text: str, values: Mapping[str, str]) -> str:
    """Replace each `{name}` in the text by its value. Other braces are code, and stay."""
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), text)


def import_block(imports: set[str], environment: Mapping[str, str]) -> str:
    """Return the imports sorted, with TensorFlow's environment variables set before its own."""
    if environment:
        imports = imports | {"import os"}
    standard, _, others = _sorted_imports(frozenset(imports)).rpartition("\n\n")
    settings = [
        f"os.environ[{literal(name)}] = {literal(value)}  # read as TensorFlow is imported"
        for name, value in environment.items()
    ]
    return "".join(f"{part}\n\n" for part in (standard, "\n".join(settings), others) if part)


@functools.cache
def _sorted_imports(lines: frozenset[str]) -> str:
    """Sort import lines: the standard library's, a blank line, and the others."""
    import isort

    config = isort.Config(
        profile="black", line_length=LINE_LENGTH, src_paths=(__file__,)
    )  # so that no module counts as local
    return isort.code("\n".join(sorted(lines)) + "\n", config=config).strip()
