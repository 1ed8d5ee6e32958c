"""Where imports, settings and functions go in a file, and the names that modules have there."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

from workbench.common import syntax
from workbench.edit.environment import settings_in
from workbench.edit.names import Names
from workbench.edit.parsed import FUNCTIONS, ParsedFile
from workbench.edit.scopes import bound_name
from workbench.outline.code import Obstacle
from workbench.outline.dialect import FRAMEWORKS, Dialect

IMPORTS = (ast.Import, ast.ImportFrom)
USUAL_IMPORTS = ("import tensorflow as tf", "import keras")
_BUNDLED = "tensorflow.keras"


class Header:
    """The additions to the top of one file. None goes above the user's environment settings."""

    def __init__(self, source: ParsedFile, names: Names, dialect: Dialect) -> None:
        self.variables: list[str] = []  # lines that must precede TensorFlow's import
        self.settings: list[str] = []  # lines that must precede its first use
        self.definitions: dict[str, None] = {}
        self._source, self._names, self._keras = source, names, dialect.modules
        self._imports: dict[str, None] = {}
        self._body: list[Any] = source.tree.body
        self._start = self._first_line()
        self._late_setting: Any = None  # one that no line at the top of the file could follow
        self.loading_line, self._end = self._loading_lines()

    def renamed(self, code: str, imports: Iterable[str] = ()) -> str:
        """Return code with the file's own names for the modules of these imports."""
        lines = {bound_name(_alias(line)): line for line in (*USUAL_IMPORTS, *imports)}
        pattern = rf"(?<![\w.])({'|'.join(lines)})(?=\.\w)"
        return re.sub(pattern, lambda found: self.name_for(lines[found[1]]), code)

    def name_for(self, line: str, above: int | None = None) -> str:
        """Return the name that this import has here, and add the import if it is missing."""
        alias = _alias(line)
        at_hand = dict(self._modules_above(above or self._end + 1))
        if found := at_hand.get(alias.name):
            return found
        module = alias.name
        if module == "keras":
            if _BUNDLED in self._keras and ("tensorflow" in at_hand or self._keras[0] == _BUNDLED):
                return f"{self.name_for(USUAL_IMPORTS[0], above)}.keras"
            alias = _alias(f"import {self._keras[0]}")
        spellings = (bound_name(alias), alias.name, self._source.fresh_name(bound_name(alias)))
        name = next(each for each in spellings if self._meanings(each) <= {module})
        self._imports[f"import {alias.name}" + ("" if name == alias.name else f" as {name}")] = None
        return name

    def insertions(self) -> Iterator[tuple[int, str]]:
        """Yield each addition, with the number of lines that stand above it."""
        standard = [x for x in self._imports if x.split()[1] in sys.stdlib_module_names]
        others = [line for line in self._imports if line not in standard]
        if self._late_setting and (others or self.settings or self.definitions):
            advice = (
                "TensorFlow would load ahead of the environment variables that are set here. Set "
                "them, and then import it, at the top of the file."
            )
            raise Obstacle(advice, self._names.file_of(self._late_setting).site(self._late_setting))
        yield self._start - 1, _lines(sorted(standard))
        yield self.loading_line - 1, _lines(self.variables)
        gap = "\n" if self.settings and self._blank_lines_after(self._end) else ""
        yield self._end, _lines(others) + gap + _lines(self.settings)
        if self.definitions:
            last = self._last_import_from(self._end)
            functions = "".join(f"\n\n{each}\n" for each in self.definitions)
            yield last, functions + "\n" * (2 - self._blank_lines_after(last))

    def _modules_above(self, line: int) -> Iterator[tuple[str, str]]:
        """Yield each module that is imported by then, with a name that means nothing else."""
        imports = [x for x in self._body if isinstance(x, IMPORTS) and x.lineno < line]
        if self._late_setting:  # the import inside the function must do
            imports += [x for x in self._source.nodes if _imports_framework(x)]
        for node in imports:
            for alias in node.names:
                module, name = self._module(alias), bound_name(alias)
                if self._meanings(name) == {module}:
                    yield module, name

    def _meanings(self, name: str) -> set[str]:
        """Return what a name is bound to, in any scope: a module's name, or else ""."""
        bindings = self._source.scopes.bindings
        nodes = (node for (_, each), found in bindings.items() if each == name for node in found)
        return {self._module(x) if isinstance(x, ast.alias) else "" for x in nodes}

    def _module(self, alias: ast.alias) -> str:
        name = ".".join(self._names.imported(alias))
        if name in self._keras:
            return "keras"
        return "another Keras" if name == "keras" else name

    def _first_line(self) -> int:
        """Return the line of the first statement, past a docstring and `__future__` imports."""
        start = int(ast.get_docstring(self._source.tree) is not None)
        rest = [x for x in self._body[start:] if getattr(x, "module", "") != "__future__"]
        if not rest:
            return len(self._source.lines) + 1
        return [*getattr(rest[0], "decorator_list", ()), rest[0]][0].lineno

    def _loading_lines(self) -> tuple[int, int]:
        """Return the line that first loads TensorFlow, and the last of its imports and settings."""
        seen: set[ast.AST] = set()
        ran = {statement: list(self._executed(statement, seen)) for statement in self._body}
        setting = [x for x in self._body if any(settings_in(self._names, ran[x]))]
        loading = [x for x in self._body if any(map(_imports_framework, ran[x]))]
        limit = next(filter(_imports_framework, self._body), loading[0] if loading else None)
        end = self._start - 1
        for node in (x for x in self._body if not limit or x.lineno <= limit.lineno):
            if node in setting and node is limit and not isinstance(node, IMPORTS):
                self._late_setting = node  # as in a main() that imports after its settings
            elif node in setting or _imports_framework(node):
                end = node.end_lineno
        if not loading and self._source is not self._names.files[0]:
            everything = (node for file in self._names.files for node in file.nodes)
            self._late_setting = next((x for x, *_ in settings_in(self._names, everything)), None)
        for node in (x for x in self._body if x.lineno > end):
            # The user's own module may start TensorFlow as it is imported.
            is_plain = isinstance(node, IMPORTS) and not any(self._names.modules(node))
            if not (is_plain or any(settings_in(self._names, [node]))):
                break
            end = node.end_lineno
        return loading[0].lineno if loading else self._start, end

    def _executed(self, statement: ast.AST, seen: set[ast.AST]) -> Iterator[ast.AST]:
        """Yield the nodes that a statement runs, in the user's functions and modules too."""
        waiting = [statement]
        while waiting:
            yield (node := waiting.pop())
            if not isinstance(node, FUNCTIONS):
                waiting += ast.iter_child_nodes(node)
            entered = [file.tree for file in self._names.modules(node)]
            if isinstance(node, ast.Call):  # its arguments too, as in app.run(main)
                entered += filter(None, map(self._names.function, (node.func, *node.args)))
            for each in (x for x in entered if x not in seen):
                seen.add(each)
                waiting += ast.iter_child_nodes(each)

    def _blank_lines_after(self, line: int) -> int:
        """Count the blank lines that follow a line, up to two."""
        blank = [not each.strip() for each in self._source.lines[line : line + 2]]
        return [*blank, False].index(False)

    def _last_import_from(self, line: int) -> int:
        """Return the end of the imports that follow a line, those of the user's modules too."""
        later = [x for x in self._body if x.lineno > line]
        for node, following in zip_longest(later, later[1:]):
            if not isinstance(node, IMPORTS) or (following and following.lineno == node.end_lineno):
                break
            line = node.end_lineno or node.lineno
        return line


def _alias(line: str) -> ast.alias:
    return syntax.parse(line).body[0].names[0]  # type: ignore[attr-defined]


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in dict.fromkeys(lines))


def _imports_framework(node: ast.AST) -> bool:
    modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
    if isinstance(node, ast.ImportFrom) and not node.level:
        modules = [node.module or ""]
    return any(name.partition(".")[0] in FRAMEWORKS for name in modules)
