"""Takes snippets and imports out of the user's source, once an edit has left them unused."""

import ast
import sys
from collections.abc import Iterable
from typing import Any

from workbench.edit.parsed import ParsedFile, names_in, parsed
from workbench.edit.scopes import bound_name
from workbench.outline.dialect import FRAMEWORKS
from workbench.outline.snippets import Snippet


def without_unused(before: ParsedFile, after: ParsedFile, snippets: Iterable[Snippet]) -> str:
    """Drop the snippets that nothing calls, and the imports that only removed code used."""
    once_used = set(names_in(before.tree))
    names = once_used & {name for snippet in snippets for name in snippet.defines}
    while True:
        used = set(names_in(after.tree))
        body: list[Any] = after.tree.body
        unused = [x for x in body if getattr(x, "name", None) in names - used]
        unused += [x for x in body if _is_plain_import(x) and _bound(x) <= once_used - used]
        if not unused or after.ahead_of(after.span(unused[0])[0]):
            return after.text
        start, end = after.whole_lines(unused[0])
        head = after.text[:start]
        if not isinstance(unused[0], ast.Import):
            head = head.rstrip() + "\n"
        after = parsed(after.file, head + after.text[end:])


def _is_plain_import(node: Any) -> bool:
    """Tell whether it imports only modules that are not imported for their effects."""
    plain = {*sys.stdlib_module_names, "numpy", *FRAMEWORKS}
    return isinstance(node, ast.Import) and all(alias.name in plain for alias in node.names)


def _bound(node: ast.Import) -> set[str]:
    return {bound_name(alias) for alias in node.names}
