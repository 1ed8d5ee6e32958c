"""Finds the statements that lead up to a script's training, and hooks them. Needs no TensorFlow.

data = load()    ->    if not HOOK.recall(3):
                           data = load()
                           HOOK.keep(3)
"""

import ast
import hashlib
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from workbench.outline.dialect import FITS, FRAMEWORKS

HOOK = "__workbench_set_up__"
TRAINING = {"GradientTape", "train_on_batch", "apply_gradients"}
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)
_ADDED_IMPORTS = {*sys.stdlib_module_names, "numpy", *FRAMEWORKS}
_LEAVES = (ast.Return, ast.Yield, ast.YieldFrom, ast.Await, ast.Global, ast.Nonlocal)
_SETTING = re.compile(r"(tf|tensorflow|(tf_)?keras)\.|os\.environ\[.TF_")  # as edits add to the top


@dataclass(frozen=True)
class Statement:
    """A statement whose results may be kept."""

    line: int
    key: str  # a digest of it, and of all statements that run ahead of it
    mentions: frozenset[str]  # names, its own
    earlier_mentions: frozenset[str]  # with those of all ahead of it
    stores: frozenset[str]


def hook_statements(tree: ast.Module) -> list[Statement]:
    """Change the tree, and return the statements in the order of their numbers."""
    walk = _Walk(tree)
    walk.through(tree.body)
    return walk.found


def mentions_in(node: ast.AST) -> set[str]:
    return {getattr(x, "id", None) or getattr(x, "attr", "") for x in ast.walk(node)} - {""}


def definitions_in(trees: Iterable[ast.Module]) -> dict[str, list[ast.stmt]]:
    found: dict[str, list[ast.stmt]] = {}
    for node in (x for tree in trees for x in tree.body if isinstance(x, DEFINITIONS)):
        found.setdefault(node.name, []).append(node)
    return found


def reached_from(names: Iterable[str], definitions: Mapping[str, Sequence[ast.stmt]]) -> set[str]:
    """Return these names, and all that the functions and classes among them mention."""
    found, waiting = set[str](), list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += [x for node in definitions.get(name, ()) for x in mentions_in(node)]
    return found


def bears_on_data(node: ast.stmt) -> bool:
    """Tell whether a statement may bear on the variables. A definition counts where it is used."""
    if isinstance(node, ast.Import):  # unless an edit may have added it
        return any(each.name not in _ADDED_IMPORTS for each in node.names)
    if isinstance(node, DEFINITIONS):
        return False
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return False
    return "seed" in (text := ast.unparse(node)) or not _SETTING.match(text)


class _Walk:
    """Goes through the statements in the order that they run, into what leads to the training."""

    def __init__(self, tree: ast.Module) -> None:
        self.found: list[Statement] = []
        self._definitions = definitions_in([tree])
        self._uses = [x.id for x in ast.walk(tree) if isinstance(x, ast.Name)]
        self._digest, self._mentions = hashlib.sha256(), set[str]()

    def through(self, block: list[ast.stmt]) -> None:
        for at, node in enumerate(block):
            if not bears_on_data(node):
                continue
            if not (inner := self._inner_block(node)):
                self._note(node)
                block[at] = self._hooked(node) if _can_be_skipped(node) else node
                continue
            for part in _heads(node):
                self._note(part)
            self.through(inner)
            for name in ("handlers", "orelse", "finalbody"):
                for part in getattr(node, name, ()):
                    self._note(part)

    def _inner_block(self, node: ast.stmt) -> list[ast.stmt]:
        """Return the block in which the statement may go on to train, if that runs only once."""
        if not reached_from(mentions_in(node), self._definitions) & {*FITS, *TRAINING}:
            return []
        if isinstance(node, ast.If | ast.With | ast.Try):
            return node.body
        if not isinstance(node, ast.Expr | ast.Assign):
            return []
        named = (x.id for x in ast.walk(node) if isinstance(x, ast.Name))
        functions = (x for name in named for x in self._definitions.get(name, ()))
        for function in functions:
            is_single = (
                isinstance(function, ast.FunctionDef) and self._uses.count(function.name) == 1
            )
            # A scaler has a `fit` too, but no model is compiled for it.
            trains = reached_from(mentions_in(function), self._definitions) & {"compile", *TRAINING}
            if is_single and trains and _is_called_once(function, node):
                self._note(function.args)  # type: ignore[attr-defined]
                return function.body  # type: ignore[attr-defined]
        return []

    def _note(self, node: ast.AST) -> None:
        self._digest.update(ast.dump(node).encode())
        self._mentions |= mentions_in(node)

    def _hooked(self, node: ast.stmt) -> ast.stmt:
        names = (x for x in _in_scope(node) if isinstance(x, ast.Name))
        stores = frozenset(x.id for x in names if isinstance(x.ctx, ast.Store))
        number, key = len(self.found), self._digest.hexdigest()[:24]
        own, earlier = frozenset(mentions_in(node)), frozenset(self._mentions)
        self.found.append(Statement(node.lineno, key, own, earlier, stores))
        hook = ast.parse(f"if not {HOOK}.recall({number}): {HOOK}.keep({number})").body[0]
        for each in ast.walk(hook):
            ast.copy_location(each, node)
        hook.body.insert(0, node)  # type: ignore[attr-defined]
        return hook


def _heads(node: ast.stmt) -> Iterator[ast.AST]:
    """Yield what a statement evaluates before its block runs: for a call, the arguments."""
    if isinstance(node, ast.If):
        yield node.test
    elif isinstance(node, ast.With):
        yield from node.items
    elif isinstance(node, ast.Expr | ast.Assign):
        for call in (each for each in ast.walk(node) if isinstance(each, ast.Call)):
            yield from (*call.args, *call.keywords)


def _is_called_once(function: ast.stmt, statement: ast.stmt) -> bool:
    value, name = getattr(statement, "value", None), getattr(function, "name", "")
    calls = [value, *getattr(value, "args", ())]  # as in sys.exit(main())
    is_called = any(getattr(getattr(each, "func", None), "id", "") == name for each in calls)
    return is_called and not getattr(function, "decorator_list", ())


def _can_be_skipped(node: ast.stmt) -> bool:
    return not any(isinstance(x, (*_LEAVES, *DEFINITIONS, *_IMPORTS)) for x in ast.walk(node))


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.Lambda | ast.comprehension):
            yield from _in_scope(child)
