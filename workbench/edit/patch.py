"""The replacements to be made in one file, with the imports and snippets that they need."""

import ast
import collections
import functools
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from workbench.edit.header import Header
from workbench.edit.names import Names, names_of
from workbench.edit.parsed import ParsedFile, Span, parsed
from workbench.edit.unused import without_unused
from workbench.outline.code import Code, Obstacle, Site
from workbench.outline.dialect import Dialect
from workbench.outline.job import JobFacts
from workbench.outline.snippets import Snippet
from workbench.outline.stages import AUTOTUNE


class Patch:
    def __init__(self, source: ParsedFile, names: Names, dialect: Dialect) -> None:
        self.source, self.names, self.dialect = source, names, dialect
        self._splices: list[tuple[int, int, str]] = []

    @functools.cached_property
    def header(self) -> Header:
        return Header(self.source, self.names, self.dialect)

    @property
    def is_touched(self) -> bool:
        return bool(self._splices) or "header" in vars(self)

    def replace(self, span: Span, text: str) -> None:
        """Replace a span. Insertions at one place keep their order, and a repeat is dropped."""
        splice = (*span, text)
        if splice not in self._splices:
            self._splices.append(splice)

    def insert(self, offset: int, text: str) -> None:
        self.replace((offset, offset), text)

    def cut(self, span: Span) -> str:
        """Remove a span, and give its text with the edits that were made in it."""
        inside = [x for x in self._splices if span[0] < x[0] and x[1] <= span[1]]
        self._splices = [x for x in self._splices if x not in inside]
        self.replace(span, "")
        return self._spliced(inside, span)

    def lift(self, span: Span) -> str:
        """Return the text of a span, and take along the edits in it and at its ends."""
        inside = [x for x in self._splices if span[0] <= x[0] and x[1] <= span[1]]
        self._splices = [x for x in self._splices if x not in inside]
        return self._spliced(inside, span)

    def unwrap(self, call: ast.Call) -> None:
        """Leave the call's first argument in its place."""
        outer, inner = self.source.span(call), self.source.span(call.args[0])
        self.replace((outer[0], inner[0]), "")
        self.replace((inner[1], outer[1]), "")

    def before(self, statement: Any, code: str) -> None:
        self._check_own_line(statement, code)
        start = self.source.whole_lines(statement)[0]
        self.insert(start, textwrap.indent(code + "\n", self.source.margin(statement)))

    def after(self, statement: Any, code: str) -> None:
        self._check_own_line(statement, code)
        end = self.source.whole_lines(statement)[1]
        self._insert_lines(end, textwrap.indent(code + "\n", self.source.margin(statement)))

    def remove(self, statement: Any) -> None:
        source = self.source
        block = source.block(statement)
        lines = range(statement.lineno, statement.end_lineno + 1)
        shares = any(x is not statement and {x.lineno, x.end_lineno} & {*lines} for x in block)
        if len(block) > 1 and not shares:
            start, end = source.whole_lines(statement)
            around = source.lines[statement.lineno - 2 : statement.end_lineno + 1]
            if statement.lineno > 1 and not (around[0] + around[-1]).strip():
                start -= len(around[0])  # it stood alone between blank lines
            self.replace((start, end), "")
        elif self._is_plain_if(parent := source.parent(statement)) and not shares:
            self.remove(parent)
        else:
            self.replace(source.span(statement), "pass")

    def literal(self, value: Any) -> str:
        if isinstance(value, Code):
            return self.styled(value.text)
        return self.styled(repr(value))

    def tunable(self, value: Any) -> Any:
        """Return an argument of tf.data as it is written, with "auto" as AUTOTUNE."""
        return Code("tf.data.AUTOTUNE") if value == AUTOTUNE else value

    def styled(self, code: str, imports: Iterable[str] = ()) -> str:
        """Return code with the author's names for modules, their quotes and their indentation."""
        code, quote = self.header.renamed(self.dialect.spelled(code), imports), self.source.quote
        code = re.sub(r"""(?<![\w"'])(["'])([\w ./{}-]+)\1(?!["'])""", rf"{quote}\2{quote}", code)
        return re.sub(r"(?m)^(    )+", lambda x: self.source.indent * (len(x[0]) // 4), code)

    def define(self, snippet: Snippet) -> None:
        """Copy a snippet into the file, unless it is there."""
        snippet = self.dialect.own(snippet)
        if {getattr(node, "name", None) for node in self.source.tree.body} >= snippet.defines:
            return
        if clash := sorted(snippet.defines & {name for _, name in self.source.scopes.bindings}):
            advice = f"Rename your {clash[0]}: the edit needs that name for a function of its own."
            raise Obstacle(advice, Site(self.source.file, 1))
        self.header.definitions[self.styled(snippet.text, snippet.imports)] = None

    def text(self, unused: Iterable[Snippet] = ()) -> str:
        """Return the edited text, without those of the `unused` snippets that nothing calls."""
        source = self.source
        splices, self._splices = self._splices, []
        for lines, text in self.header.insertions():
            if text:
                self._insert_lines(sum(map(len, source.lines[:lines])), text)
        text = self._spliced([*self._splices, *splices], (0, len(source.text)))
        if text == source.text:
            return text
        try:
            result = parsed(source.file, text)
        except SyntaxError as error:
            advice = "This line is laid out in a way that cannot be edited. Give each call a line."
            raise Obstacle(advice, Site(source.file, error.lineno or 1)) from None
        return without_unused(source, result, map(self.dialect.own, unused))

    def _is_plain_if(self, node: Any) -> bool:
        if not isinstance(node, ast.If) or node.orelse or self.source.code(node).startswith("elif"):
            return False
        return not any(isinstance(x, ast.Call | ast.NamedExpr) for x in ast.walk(node.test))

    def _check_own_line(self, statement: Any, code: str) -> None:
        if self.source.ahead_of(self.source.span(statement)[0]).strip():
            advice = f"Give this statement a line of its own, so that {code} can stand beside it."
            raise Obstacle(advice, self.source.site(statement))

    def _insert_lines(self, offset: int, text: str) -> None:
        unfinished = offset > 0 and self.source.text[offset - 1] != "\n"
        self.insert(offset, "\n" + text if unfinished else text)

    def _spliced(self, splices: list[tuple[int, int, str]], span: Span) -> str:
        text, parts, done = self.source.text, [], span[0]
        for start, end, new in sorted(splices, key=lambda splice: splice[:2]):
            if start < done:
                site = Site(self.source.file, text.count("\n", 0, start) + 1)
                raise Obstacle("Two edits overlap on this line. Make them one at a time.", site)
            parts += [text[done:start], new]
            done = end
        return "".join([*parts, text[done : span[1]]])


class Patches:
    """A patch for each of the script's files, the main one first, and edits of its config files."""

    def __init__(self, texts: Mapping[str, str], job: JobFacts) -> None:
        self.configs = {file: text for file, text in texts.items() if file in job.config_files}
        self.config_edits: dict[str, dict[Span, str]] = collections.defaultdict(dict)
        self.unused: list[Snippet] = []  # to be taken out if nothing calls them any more
        self.edited_calls: set[tuple[ast.Call, str]] = set()
        code = (parsed(file, text) for file, text in texts.items() if file not in self.configs)
        self.names = names_of(tuple(code))
        self._patches = {
            each.file: Patch(each, self.names, job.dialect) for each in self.names.files
        }

    def __getitem__(self, file: str) -> Patch:
        if file not in self._patches:
            raise Obstacle("This file is not among those that can be edited.", Site(file, 1))
        return self._patches[file]

    def __iter__(self) -> Iterator[Patch]:
        return iter(self._patches.values())

    @property
    def main(self) -> Patch:
        return next(iter(self))

    def of(self, node: ast.AST) -> Patch:
        return self[self.names.file_of(node).file]

    def replace(self, node: ast.AST, text: str) -> None:
        self.of(node).replace(self.of(node).source.span(node), text)

    def find(self, site: Site | None, name: str) -> ast.Call | None:
        """Return the call that stands at a site, if any does."""
        patch = self._patches.get(site.file) if site else None
        return patch.source.call_at(site, name) if site and patch else None

    def call(self, site: Site | None, name: str, advice: str) -> tuple[Patch, Any]:
        """Return the call that stands at a site, with its patch. Raises `advice` if none does."""
        if (node := self.find(site, name)) is None:
            raise Obstacle(advice, site)
        return self.of(node), node

    def fit(self, job: JobFacts, advice: str) -> tuple[Patch, Any]:
        """Return the job's call of `fit`, likewise."""
        if not job.fit:
            raise Obstacle(advice)
        return self.call(job.fit.site, job.fit.name, advice)

    def function_at(self, site: Site | None) -> str:
        """Return the name of the top-level function that a site lies in."""
        files = (file for file in self.names.files if site and file.file == site.file)
        functions = (x for file in files for x in file.tree.body if isinstance(x, ast.FunctionDef))
        return next(
            (x.name for x in functions if site and x.lineno <= site.line <= (x.end_lineno or 0)), ""
        )

    def changed(self) -> dict[str, str]:
        """Return the new text of each file that has been edited."""
        texts = {patch.source.file: patch.text(self.unused) for patch in self if patch.is_touched}
        texts = {file: text for file, text in texts.items() if text != self[file].source.text}
        for file, edits in self.config_edits.items():
            texts[file] = self.configs[file]
            for (start, end), new in sorted(edits.items(), reverse=True):
                texts[file] = texts[file][:start] + new + texts[file][end:]
        return texts
