"""Picks, from the cells that a kernel has run, those to replay before the last one.

One cell too many costs time, and one too few measures another job. So every cell is replayed,
unless it is known only to look at things, or was overwritten. Even then it is replayed for a cell
that reads a name which it gave.
"""

import ast
import builtins
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from workbench.common import syntax
from workbench.edit.parsed import FUNCTIONS
from workbench.edit.scopes import COMPREHENSIONS, bound_name
from workbench.edit.sources.magics import CellCode

# Calls that change neither their object nor their arguments. Files that they write exist already.
_LOOKS = re.compile(
    r"print|display|len|type|help|isinstance|range|enumerate|zip|str|repr|int|float|round|format"
    r"|join|keys|values|items|open|close|listdir|summary|count_params|get_(config|weights|layer)"
    r"|evaluate|predict|save|save_weights|savefig|numpy|take|astype|min|max|sum|mean|std|argmax"
    r"|unique|DataFrame|head|tail|describe|info|groupby|size|value_counts|plot|hist|imshow|show"
    r"|axis|legend|set_(title|[xy]label)|classification_report|confusion_matrix"
)
_DRAWING_MODULES = ("matplotlib", "seaborn", "plotly")
_HIDE_NAMES = {"get_ipython", "exec", "globals", "*"}
_BRANCHES = (ast.If, ast.While, ast.Try, ast.Match, ast.IfExp, ast.BoolOp)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class Slice:
    cells: list[int]  # in order, ending with the last one
    undefined: set[str]  # names that they read and that no cell is seen to give
    hides_names: bool  # whether they may give names unseen, as `import *` does


class CellNames:
    """The global names that a cell reads and binds."""

    def __init__(self, source: str) -> None:
        self.code = "\n".join(CellCode(source).lines)
        self.reads: set[str] = set()  # before it binds them itself
        self.binds: dict[str, ast.AST] = {}  # with the node that does
        self.surely_binds: set[str] = set()
        try:
            self.tree = syntax.parse(self.code)
        except (SyntaxError, ValueError):
            self.tree = syntax.parse("exec(unknown)")  # so it is kept, and its error is reported
        self.mentions = _free_names(self.tree)  # all that it reads, in its functions too
        self._visit(self.tree, sure=True)

    def _visit(self, node: ast.AST, sure: bool) -> None:
        parts = list(ast.iter_child_nodes(node))
        if isinstance(node, FUNCTIONS):  # its body reads globals only when it is called
            parts = [*getattr(node, "decorator_list", ()), node.args]
        elif isinstance(node, (ast.Name, ast.ClassDef, *COMPREHENSIONS)):
            self.reads |= _free_names(node) - self.binds.keys()
            parts = [x for x in ast.walk(node) if isinstance(x, ast.NamedExpr)]
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            self.reads |= {node.target.id} - self.binds.keys()
        first = getattr(node, "iter", None) or getattr(node, "value", None)
        for part in sorted(parts, key=lambda part: part is not first):
            self._visit(part, sure and not isinstance(node, _BRANCHES))
        for name in _names_bound_by(node):
            self.binds[name] = node
            if sure:
                self.surely_binds.add(name)


def needed_cells(
    sources: Sequence[str], ids: Sequence[str | None], left_out: frozenset[str] = frozenset()
) -> Slice:
    """Return the cells to replay.

    Args:
        sources: Each run of a cell, in order.
        ids: The notebook's id of each run's cell, where it is known.
        left_out: Names whose readers are replayed only for what they bind.
    """
    cells, last = [CellNames(source) for source in sources], len(sources) - 1
    # A run from before the extension was loaded has no id, and is known by its code.
    ids = [
        ids[last] or "last" if n == last or (not id_ and _same(cells[n], cells[last])) else id_
        for n, id_ in enumerate(ids)
    ]
    history = _History(cells, ids)
    # What used the results of an earlier run of the last cell comes after that cell.
    after = {n for n in range(last) if ids[n] == ids[last]}
    for n in range(last):
        if history.needs[n] & after:
            after.add(n)
    acting = {n for n in range(last) if history.acts[n] and not left_out & cells[n].mentions}
    needed = history.with_needs({last, *acting - after - history.overwritten}, unwanted=after)
    if needed & after:  # those results are still in use
        needed = history.with_needs({last, *acting - history.overwritten}, unwanted=set())
    return Slice(
        sorted(needed),
        {name for n in needed for name in history.undefined[n]},
        any(_HIDE_NAMES & {*cells[n].reads, *cells[n].binds} for n in needed),
    )


class _History:
    """For each run of a cell: whether it may change anything, and which runs gave its names."""

    def __init__(self, cells: list[CellNames], ids: Sequence[str | None]) -> None:
        self.acts: list[bool] = []
        self.needs: list[set[int]] = []
        self.may_need: list[set[int]] = []  # for a name in a string, a branch or any method
        self.undefined: list[set[str]] = []
        self._nodes: dict[str, ast.AST] = {}  # that last bound each name
        self._functions: list[ast.AST] = []  # with methods and lambdas
        binders: dict[str, set[int]] = {}
        read_later: set[str] = set()
        for n, cell in enumerate(cells):
            functions = [x for x in ast.walk(cell.tree) if isinstance(x, FUNCTIONS)]
            self._functions += functions
            self._nodes |= cell.binds
            read_later.update(*map(_free_names, functions))
            code = list(self._reached(cell.tree))
            called = {x for each in code if isinstance(each, FUNCTIONS) for x in _free_names(each)}
            texts = " ".join(str(x.value) for x in code if isinstance(x, ast.Constant))
            words = {*cell.mentions, *re.findall(r"\w+", texts)} - cell.surely_binds
            self.acts.append(any(map(self._may_change, code)))
            self.needs.append(set())
            versions = {x for x in range(n) if ids[n] and ids[x] == ids[n]}
            for name in cell.reads | (called - cell.binds.keys()):
                given = binders.get(name, set())
                self.needs[n].update(given - versions or given)
            self.may_need.append({x for name in words | read_later for x in binders.get(name, ())})
            shared = {name for x in code if isinstance(x, ast.Global) for name in x.names}
            self.undefined.append(cell.reads - {*binders, *shared, *vars(builtins)})
            for name in {*cell.binds, *shared}:
                # `x = f(x)` may be overwritten, and its next version then starts from the same x.
                replaces = name in cell.surely_binds and name not in cell.reads
                binders[name] = {n} if replaces else binders.get(name, set()) - versions | {n}
        self.overwritten = {
            n
            for later in range(len(cells))
            for n in range(later)
            if (ids[n] == ids[later] if ids[n] else self._run_afresh(cells, n, later))
        }

    def with_needs(self, runs: set[int], unwanted: set[int]) -> set[int]:
        """Return these runs with all that they need. A doubt brings in no `unwanted` one."""
        for n in range(max(runs), -1, -1):
            if n in runs:
                runs = runs | self.needs[n] | (self.may_need[n] - self.overwritten - unwanted)
        return runs

    def _run_afresh(self, cells: list[CellNames], n: int, later: int) -> bool:
        """Return whether the same code ran again, on none of the objects that it had before."""
        return cells[n].code == cells[later].code and not self.needs[n] & self.needs[later]

    def _reached(self, tree: ast.AST) -> Iterator[ast.AST]:
        """Yield the cell's nodes, with those of the notebook's functions that it may call."""
        seen, waiting = set(), [tree]
        while waiting:
            if (node := waiting.pop()) in seen:
                continue
            seen.add(node)
            yield node
            for child in ast.iter_child_nodes(node):
                if not isinstance(child, ast.FunctionDef) or child.decorator_list:
                    waiting.append(child)
            if name := getattr(node, "id", None) or getattr(node, "attr", None):
                waiting += (x for x in self._functions if getattr(x, "name", None) == name)

    def _may_change(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            root, *_ = names = ast.unparse(node.func).split(".")
            source = self._nodes.get(root)
            if isinstance(source, ast.Import | ast.ImportFrom) and _draws(source, root):
                return False
            # The body of the notebook's own function is judged in its place.
            is_own = isinstance(source, ast.FunctionDef) and not names[1:]
            return not (is_own or _LOOKS.fullmatch(names[-1]))
        if isinstance(node, ast.Attribute | ast.Subscript):
            return not isinstance(node.ctx, ast.Load)
        if isinstance(node, ast.keyword):
            return node.arg in ("out", "inplace")
        if isinstance(node, _DEFINITIONS):
            return bool(node.decorator_list) or isinstance(node, ast.ClassDef)
        return isinstance(node, ast.Import | ast.ImportFrom | ast.AugAssign | ast.Global)


def _same(one: CellNames, other: CellNames) -> bool:
    return ast.dump(one.tree) == ast.dump(other.tree)


def _draws(node: ast.Import | ast.ImportFrom, name: str) -> bool:
    modules = (x.name for x in node.names if name == bound_name(x))
    return (getattr(node, "module", None) or next(modules)).startswith(_DRAWING_MODULES)


def _names_bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name):
        return [node.id] if isinstance(node.ctx, ast.Store) else []
    if isinstance(node, ast.Import | ast.ImportFrom):
        return [bound_name(alias) for alias in node.names]
    return [node.name] if isinstance(node, (*_DEFINITIONS, ast.ExceptHandler)) and node.name else []


def _free_names(node: ast.AST) -> set[str]:
    """Return the names that this code reads from outside itself."""
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Store) else {node.id}
    names = {name for child in ast.iter_child_nodes(node) for name in _free_names(child)}
    if isinstance(node, COMPREHENSIONS):
        return names - _local_names(node) | _free_names(node.generators[0].iter)
    if isinstance(node, FUNCTIONS):
        return names - _local_names(node) | _free_names(node.args)
    return names


def _local_names(scope: ast.AST) -> set[str]:
    names, shared, waiting = set(), set(), list(ast.iter_child_nodes(scope))
    while waiting:
        node = waiting.pop()
        names.update([node.arg] if isinstance(node, ast.arg) else _names_bound_by(node))
        if isinstance(node, ast.Global):
            shared.update(node.names)
        elif not isinstance(node, (*FUNCTIONS, ast.ClassDef, *COMPREHENSIONS)):
            waiting += ast.iter_child_nodes(node)
    return names - shared
