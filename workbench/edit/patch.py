"""The replacements to be made in one file, with the imports and snippets that they need."""

import ast
import re
import textwrap
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

from workbench.edit import snippets
from workbench.edit.parsed import ParsedFile, Span, Unplaceable, names_in, parsed
from workbench.outline.outline import AUTOTUNE, Code, Site, Snippet

IMPORTS = (ast.Import, ast.ImportFrom)
_FRAMEWORKS = ("tensorflow", "keras")


class Patch:
    def __init__(self, source: ParsedFile, own_modules: frozenset[str]) -> None:
        self.source = source
        self.unused: list[Snippet] = []  # to be taken out if nothing calls them any more
        self.ahead_of_imports: list[str] = []
        self.after_imports: list[str] = []
        self._own_modules = own_modules
        self._splices: list[tuple[int, int, str]] = []
        self._imports: dict[str, None] = {}
        self._definitions: dict[str, None] = {}

    def replace(self, span: Span, text: str) -> None:
        """Insertions at one place keep their order. An edit that is asked twice is made once."""
        splice = (*span, self._with_newlines(text))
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
        """The text of a span with the edits in it and at its ends, which go along with it."""
        inside = [x for x in self._splices if span[0] <= x[0] and x[1] <= span[1]]
        self._splices = [x for x in self._splices if x not in inside]
        return self._spliced(inside, span)

    def unwrap(self, call: ast.Call) -> None:
        """Leaves the call's first argument in its place."""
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

    def fresh_name(self, wanted: str) -> str:
        taken = {text for _, _, text in self.source.tokens}
        candidates = (wanted, *(f"{wanted}_{number}" for number in range(2, 99)))
        return next(name for name in candidates if name not in taken)

    def literal(self, value: Any) -> str:
        if isinstance(value, Code):
            return self.styled(value.text)
        return self.styled(repr(value))

    def tunable(self, value: Any) -> Any:
        """For an argument of tf.data: the author's own name for AUTOTUNE, if they have one."""
        if value != AUTOTUNE:
            return value
        return Code("tf.data.AUTOTUNE")

    def styled(self, code: str) -> str:
        """Code that says `tf` and `keras`, with the author's names, quotes and indentation."""
        code = re.sub(r"(?<![\w.])(tf|keras)(?=\.\w)", lambda x: self._name_of(x[1]), code)
        quote = self.source.quote
        code = re.sub(r"""(?<![\w"'])(["'])([\w ./{}-]+)\1(?!["'])""", rf"{quote}\2{quote}", code)
        return re.sub(r"(?m)^(    )+", lambda x: self.source.indent * (len(x[0]) // 4), code)

    def need(self, line: str) -> None:
        """An import, unless the file begins with it."""
        last = self._header()
        header = [x for x in self.source.tree.body if x.lineno <= last]
        plain = [alias for x in header if isinstance(x, ast.Import) for alias in x.names]
        if line not in [*map(ast.unparse, header), *(f"import {ast.unparse(x)}" for x in plain)]:
            self._imports[line] = None

    def define(self, snippet: Snippet) -> None:
        text, imports, names = snippets.read(snippet)
        defined = {getattr(node, "name", None) for node in self.source.tree.body}
        if defined >= set(names):
            return
        aliases = [x for x in ast.walk(self.source.tree) if isinstance(x, ast.alias)]
        taken = {*defined, *names_in(self.source.tree, context=ast.Store)}
        if clash := sorted(set(names) & {*taken, *(x.asname or x.name for x in aliases)}):
            advice = f"Rename your {clash[0]}: the edit needs that name for a function of its own."
            raise Unplaceable(advice, Site(self.source.file, 1))
        for line in imports:
            self.need(line)
        self._definitions[self.styled(text)] = None

    def text(self) -> str:
        source = self.source
        splices, self._splices = self._splices, []
        self._write_header()
        text = self._spliced([*self._splices, *splices], (0, len(source.text)))
        if text == source.text:
            return text
        try:
            result = parsed(source.file, text)
        except SyntaxError as error:
            advice = "This line is laid out in a way that cannot be edited. Give each call a line."
            raise Unplaceable(advice, Site(source.file, error.lineno or 1)) from None
        return snippets.without_unused(source, result, self.unused)

    def _write_header(self) -> None:
        source = self.source
        imports = [x for x in source.tree.body if isinstance(x, IMPORTS)]
        imports = [x for x in imports if getattr(x, "module", "") != "__future__"]
        header = self._header()
        end = sum(map(len, source.lines[:header]))
        start = min(source.whole_lines(imports[0])[0], end) if imports else end
        late = [line for line in self._imports if line.split()[1] in _FRAMEWORKS]
        early = [line for line in self._imports if line not in late]
        loading = [x for x in imports if _roots(x) & {*_FRAMEWORKS, *self._own_modules}]
        first = source.whole_lines(loading[0])[0] if loading else start
        has_os = any(ast.unparse(x) == "import os" and source.span(x)[0] < first for x in imports)
        if self.ahead_of_imports and not has_os:
            early = [*dict.fromkeys([*early, "import os"])]
        if early:
            self._insert_lines(start, "\n".join(sorted(early)) + "\n")
        if self.ahead_of_imports:
            self._insert_lines(first, "\n".join(self.ahead_of_imports) + "\n")
        text = "".join(f"{line}\n" for line in late)
        if self.after_imports and self._blank_lines_after(header):
            text += "\n"
        text += "".join(f"{line}\n" for line in self.after_imports)
        last = self._last_import_from(header)
        functions = "".join(f"\n\n{each}\n" for each in self._definitions)
        if functions:
            functions += "\n" * (2 - self._blank_lines_after(last))
        if last == header:
            text += functions
        elif functions:
            self._insert_lines(sum(map(len, source.lines[:last])), functions)
        if text:
            self._insert_lines(end, text)

    def _blank_lines_after(self, line: int) -> int:
        """Up to two."""
        blank = [not each.strip() for each in self.source.lines[line : line + 2]]
        return [*blank, False].index(False)

    def _last_import_from(self, line: int) -> int:
        """Functions follow the imports of the user's own modules too, unlike settings."""
        later: list[Any] = [x for x in self.source.tree.body if x.lineno > line]
        for node, following in zip_longest(later, later[1:]):
            if not isinstance(node, IMPORTS) or (following and following.lineno == node.end_lineno):
                break
            line = node.end_lineno or node.lineno
        return line

    def _header(self) -> int:
        """The last line of the imports that bring in TensorFlow, or else of the first imports."""
        body: list[Any] = self.source.tree.body
        imports = [x for x in body if isinstance(x, IMPORTS)]
        first = next((x for x in imports if _roots(x) & {*_FRAMEWORKS}), None)
        if first is None:
            first = next((x for x in body[:2] if isinstance(x, IMPORTS)), None)
        if not body:
            return len(self.source.lines)
        if first is None:
            if ast.get_docstring(self.source.tree) is not None:
                return body[0].end_lineno
            return [*getattr(body[0], "decorator_list", ()), body[0]][0].lineno - 1
        last: Any = first
        for node in body[body.index(first) + 1 :]:
            # The user's own module may start TensorFlow as it is imported.
            if not isinstance(node, IMPORTS) or _roots(node) & self._own_modules:
                break
            last = node
        return last.end_lineno

    def _name_of(self, usual: str) -> str:
        names = dict(self._imported())
        if usual == "keras":
            if found := names.get("keras") or names.get("tensorflow.keras"):
                return found
            if "tensorflow" in names:
                return f"{names['tensorflow']}.keras"
            self._imports["import keras"] = None
        elif "tensorflow" in names:
            return names["tensorflow"]
        else:
            self._imports["import tensorflow as tf"] = None
        return usual

    def _imported(self) -> Iterator[tuple[str, str]]:
        header = self._header()
        for node in self.source.tree.body:
            if isinstance(node, IMPORTS) and node.lineno <= header:
                for alias in node.names:
                    if isinstance(node, ast.ImportFrom):
                        yield f"{node.module}.{alias.name}", alias.asname or alias.name
                    else:
                        yield alias.name, alias.asname or alias.name

    def _is_plain_if(self, node: Any) -> bool:
        if not isinstance(node, ast.If) or node.orelse or self.source.code(node).startswith("elif"):
            return False
        return not any(isinstance(x, ast.Call | ast.NamedExpr) for x in ast.walk(node.test))

    def _check_own_line(self, statement: Any, code: str) -> None:
        if self.source.ahead_of(self.source.span(statement)[0]).strip():
            advice = f"Give this statement a line of its own, so that {code} can stand beside it."
            raise Unplaceable(advice, self.source.site(statement))

    def _insert_lines(self, offset: int, text: str) -> None:
        unfinished = offset > 0 and self.source.text[offset - 1] not in "\r\n"
        self.insert(offset, "\n" + text if unfinished else text)

    def _with_newlines(self, text: str) -> str:
        return text.replace("\r\n", "\n").replace("\n", self.source.newline)

    def _spliced(self, splices: list[tuple[int, int, str]], span: Span) -> str:
        text, parts, done = self.source.text, [], span[0]
        for start, end, new in sorted(splices, key=lambda splice: splice[:2]):
            if start < done:
                site = Site(self.source.file, text.count("\n", 0, start) + 1)
                raise Unplaceable("Two changes meet on this line. Make them one at a time.", site)
            parts += [text[done:start], new]
            done = end
        return "".join([*parts, text[done : span[1]]])


class Patches:
    """A patch for each of the script's files. The main script comes first."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        self._patches: dict[str, Patch] = {}
        self._modules = frozenset(
            part for x in texts for part in Path(x).with_suffix("").parts[-2:]
        )

    def __getitem__(self, file: str) -> Patch:
        if file not in self._texts:
            raise Unplaceable("This file is not among those that can be edited.", Site(file, 1))
        if file not in self._patches:
            self._patches[file] = Patch(parsed(file, self._texts[file]), self._modules)
        return self._patches[file]

    def __iter__(self) -> Iterator[Patch]:
        return (self[file] for file in self._texts)

    @property
    def main(self) -> Patch:
        return next(iter(self))

    def call(self, site: Site | None, name: str, advice: str) -> tuple[Patch, Any]:
        """The call that stands at a site. If there is none, `advice` is raised."""
        node = self[site.file].source.call_at(site, name) if site else None
        if site is None or node is None:
            raise Unplaceable(advice, site)
        return self[site.file], node

    def changed(self) -> dict[str, str]:
        texts = {file: patch.text() for file, patch in self._patches.items()}
        return {file: text for file, text in texts.items() if text != self._texts[file]}


def _roots(node: Any) -> set[str]:
    modules = [node.module or ""] if isinstance(node, ast.ImportFrom) else []
    return {name.split(".")[0] for name in modules or [alias.name for alias in node.names]}
