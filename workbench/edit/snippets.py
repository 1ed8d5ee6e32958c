"""Copies snippets into the user's source, and takes them out again once nothing uses them."""

import ast
import functools
from pathlib import Path
from typing import Any

from workbench.edit.parsed import ParsedFile, names_in, parsed
from workbench.outline.outline import Snippet

_MARK = "# --- Snippet: "


@functools.cache
def read(snippet: Snippet) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """Its text, the imports that it uses beyond `tf` and `keras`, and the names that it defines."""
    whole = Path(snippet.file).read_text(encoding="utf-8")
    tree = ast.parse(whole)
    if snippet.name:
        text = whole.split(f"{_MARK}{snippet.name} ---\n")[1].split(_MARK)[0]
    else:
        last = max(x.end_lineno or 0 for x in tree.body if isinstance(x, ast.Import))
        text = "".join(whole.splitlines(keepends=True)[last:])
    own = ast.parse(text)
    used = set(names_in(own)) - {"tf", "keras"}
    imports = [x for x in ast.walk(tree) if isinstance(x, ast.Import) and _bound(x) & used]
    names = [x.name for x in own.body if isinstance(x, ast.FunctionDef | ast.ClassDef)]
    return text.strip(), tuple(map(ast.unparse, imports)), tuple(names)


def without_unused(before: ParsedFile, after: ParsedFile, snippets: list[Snippet]) -> str:
    """Drops the snippets that nothing calls, and the imports that only removed code used."""
    names = {name for snippet in snippets for name in read(snippet)[2]}
    once_used = set(names_in(before.tree))
    while True:
        used = set(names_in(after.tree))
        body: list[Any] = after.tree.body
        unused = [x for x in body if getattr(x, "name", None) in names - used]
        unused += [x for x in body if isinstance(x, ast.Import) and _bound(x) <= once_used - used]
        if not unused or after.ahead_of(after.span(unused[0])[0]):
            return after.text
        start, end = after.whole_lines(unused[0])
        head = after.text[:start]
        if not isinstance(unused[0], ast.Import):
            head = head.rstrip() + after.newline
        after = parsed(after.file, head + after.text[end:])


def _bound(node: ast.Import) -> set[str]:
    return {alias.asname or alias.name.split(".")[0] for alias in node.names}
