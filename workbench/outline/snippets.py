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

    def load(self, *needed: "Snippet") -> dict[str, Any]:
        """Run it, and return what it defines. This is for workers, which have TensorFlow."""
        names: dict[str, Any] = {}
        for each in (*needed, self):
            exec("\n".join([*each.imports, each.text]), names)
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
    return tuple(imports), body.strip()
