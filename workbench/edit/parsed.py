"""One of the user's files, parsed once: where its nodes stand, and how its author writes."""

import ast
import bisect
import functools
import io
import itertools
import tokenize
from collections.abc import Iterator
from typing import Any

from workbench.common import syntax
from workbench.edit.scopes import Scopes
from workbench.outline.code import Site

Span = tuple[int, int]
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
LOOPS = (ast.For, ast.While)
_CODE = (tokenize.OP, tokenize.NAME, tokenize.NUMBER, tokenize.STRING)


class ParsedFile:
    def __init__(self, file: str, text: str) -> None:
        self.file, self.text = file, text
        self.lines = io.StringIO(text, newline="").readlines()
        self._starts = [0, *itertools.accumulate(map(len, self.lines))]
        self.tree = syntax.parse(text, file)
        self.nodes: list[Any] = list(ast.walk(self.tree))
        self._parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}
        self.calls = [node for node in self.nodes if isinstance(node, ast.Call)]

    @functools.cached_property
    def tokens(self) -> list[tuple[int, int, str]]:
        """Return the start, end and text of each token, without comments and line breaks."""
        found = tokenize.generate_tokens(functools.partial(next, iter(self.lines), ""))
        return [
            (self._at(*each.start), self._at(*each.end), each.string)
            for each in found
            if each.type in _CODE or tokenize.tok_name[each.type].startswith("FSTRING")
        ]

    @functools.cached_property
    def quote(self) -> str:
        ends = [text[-1] for _, _, text in self.tokens if text and not text.endswith('"""')]
        return "'" if ends.count("'") > ends.count('"') else '"'

    @functools.cached_property
    def indent(self) -> str:
        blocks = (node for node in self.tree.body if isinstance(getattr(node, "body", 0), list))
        return next(filter(None, (self.margin(each.body[0]) for each in blocks)), "    ")  # type: ignore[attr-defined]

    @functools.cached_property
    def scopes(self) -> Scopes:
        return Scopes(self.tree)

    def fresh_name(self, wanted: str) -> str:
        """Return this name, or one like it, that the file does not use."""
        taken = {text for _, _, text in self.tokens}
        candidates = (wanted, *(f"{wanted}_{number}" for number in range(2, 99)))
        return next(name for name in candidates if name not in taken)

    def span(self, node: Any) -> Span:
        start = self._offset(node.lineno, node.col_offset)
        return start, self._offset(node.end_lineno, node.end_col_offset)

    def code(self, node: ast.AST) -> str:
        return self.text[slice(*self.span(node))]

    def site(self, node: Any) -> Site:
        return Site(self.file, node.lineno, node.col_offset)

    def whole_lines(self, first: Any, last: Any = None) -> Span:
        line = [*getattr(first, "decorator_list", ()), first][0].lineno
        return self._starts[line - 1], self._starts[(last or first).end_lineno]

    def line_around(self, offset: int) -> Span:
        number = min(bisect.bisect_right(self._starts, offset), len(self.lines))
        return self._starts[number - 1], self._starts[number]

    def ahead_of(self, offset: int) -> str:
        """Return the text of the line up to an offset."""
        return self.text[self.line_around(offset)[0] : offset]

    def margin(self, node: Any) -> str:
        line = self.lines[node.lineno - 1]
        return line[: len(line) - len(line.lstrip())]

    def token_index(self, offset: int) -> int:
        """Return the index of the first token that starts there or later."""
        return bisect.bisect_left(self.tokens, (offset,))

    def parent(self, node: ast.AST) -> Any:
        return self._parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[Any]:
        while node in self._parents:
            node = self._parents[node]
            yield node

    def statement(self, node: ast.AST) -> Any:
        return next(x for x in (node, *self.ancestors(node)) if isinstance(x, ast.stmt))

    def scope(self, node: ast.AST) -> Any:
        return next((x for x in self.ancestors(node) if isinstance(x, FUNCTIONS)), self.tree)

    def block(self, statement: ast.stmt) -> list[Any]:
        blocks = (value for _, value in ast.iter_fields(self.parent(statement)))
        return next(each for each in blocks if isinstance(each, list) and statement in each)

    def outside_loops(self, node: ast.AST) -> Any:
        """Return the outermost loop around a node in its function, or else its statement."""
        around = itertools.takewhile(lambda x: not isinstance(x, FUNCTIONS), self.ancestors(node))
        return [self.statement(node), *(x for x in around if isinstance(x, LOOPS))][-1]

    def call_at(self, site: Site, name: str = "") -> ast.Call | None:
        """Return the call that ends at a site. Without columns, the line and the name decide."""
        if site.end_line:
            end = (site.end_line, site.end_column)
            return next((x for x in self.calls if (x.end_lineno, x.end_col_offset) == end), None)
        on_line = [x for x in self.calls if site.line in (x.func.end_lineno, x.lineno)]
        named = [x for x in on_line if callee(x) == name]
        named = [x for x in named if x.func.end_lineno == site.line] or named
        found = sorted(named or on_line, key=lambda x: self.span(x)[1])
        if not named:
            return found[-1] if found and not name else None
        return found[min(site.column, len(found) - 1)]

    def _at(self, line: int, column: int) -> int:
        return self._starts[line - 1] + column

    def _offset(self, line: int, utf8_column: int) -> int:
        return self._at(line, len(self.lines[line - 1].encode()[:utf8_column].decode()))


@functools.lru_cache(maxsize=64)
def parsed(file: str, text: str) -> ParsedFile:
    return ParsedFile(file, text)


def callee(call: Any) -> str:
    """Return the last name of what is called: "map" for `ds.map(f)`."""
    function = getattr(call, "func", None)
    return getattr(function, "attr", None) or getattr(function, "id", "")


def names_in(*nodes: ast.AST, context: type = ast.Load) -> list[str]:
    """Return the names that are read or stored, each once, in the order they are written."""
    found = [x for node in nodes for x in ast.walk(node) if isinstance(x, ast.Name)]
    found.sort(key=lambda name: (name.lineno, name.col_offset))
    return list(dict.fromkeys(name.id for name in found if isinstance(name.ctx, context)))
