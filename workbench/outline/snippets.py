"""Definitions that are copied into a script, and the reading of them from their files."""

import ast
import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.common import syntax

_MARKER = re.compile(r"^# --- Snippet: (\w+) ---$", re.MULTILINE)
_IMPORT = re.compile(r"^(?:    )?((?:import|from) [\w., ]+)$", re.MULTILINE)


@dataclass(frozen=True)
class Snippet:
    """A whole file below its imports, or the part of it under `# --- Snippet: name ---`."""

    file: str
    name: str = ""
    variants: str = ""  # a folder of shared snippets, whose functions replace their namesakes

    @property
    def text(self) -> str:
        return _read(self)[1]

    @property
    def imports(self) -> tuple[str, ...]:
        """Return the lines, among its file's imports, that it needs."""
        return _read(self)[0]

    @property
    def defines(self) -> set[str]:
        return set(re.findall(r"(?m)^(?:def|class) (\w+)", self.text))

    def load(self) -> dict[str, Any]:
        """Run it, and return what it defines. This is for workers, which have TensorFlow."""
        names: dict[str, Any] = {}
        exec("\n".join([*self.imports, self.text]), names)
        return names


def shared_snippet(name: str) -> Snippet:
    """Return a snippet that belongs to no one knob."""
    return Snippet(str(Path(__file__).parents[1] / "generate" / "snippets" / f"{name}.py"))


@functools.cache
def _read(snippet: Snippet) -> tuple[tuple[str, ...], str]:
    source = Path(snippet.file).read_text(encoding="utf-8")
    head, *parts = _MARKER.split(source)
    if snippet.name:
        body = dict(zip(parts[::2], parts[1::2], strict=True))[snippet.name]
    else:
        nodes = [n for n in syntax.parse(source).body if isinstance(n, ast.Import | ast.ImportFrom)]
        body = "\n".join(source.split("\n")[nodes[-1].end_lineno :])
        head = source.removesuffix(body)
    variant = shared_snippet(f"{snippet.variants}/{snippet.name or Path(snippet.file).stem}")
    if snippet.variants and Path(variant.file).exists():
        head, body = "\n".join([head, *variant.imports]), _replaced(body, variant.text)
    code = re.sub(r'(?s)""".*?"""|#[^\n]*', "", body)
    imports = []
    for line in _IMPORT.findall(head):
        start, _, names = line.partition("import ")
        if start.startswith("from workbench"):  # another snippet, which is included too
            continue
        for name in names.split(", "):
            bound = name.rpartition(" as ")[2].partition(".")[0]
            if re.search(rf"(?<![\w.]){bound}\b", code):
                imports.append(f"{start}import {name}")
    return tuple(dict.fromkeys(imports)), body.strip()


def _replaced(text: str, others: str) -> str:
    """Replace functions by their namesakes, and drop those that only the replaced ones used."""
    old, new = _functions(text), _functions(text) | _functions(others)

    def is_used(name: str, functions: dict[str, str]) -> bool:
        return any(f"{name}(" in code for other, code in functions.items() if other != name)

    return "\n\n\n".join(code for x, code in new.items() if is_used(x, new) or not is_used(x, old))


def _functions(text: str) -> dict[str, str]:
    parts = re.split(r"(?m)^(?=def )", text)[1:]
    return {part[4:].partition("(")[0]: part.strip() for part in parts}
