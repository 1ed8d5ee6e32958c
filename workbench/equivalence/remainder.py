"""Tells whether an edit bears on the part of a script that a run did not reach."""

import ast
import difflib
from collections.abc import Iterator, Mapping, Sequence

from workbench.common import syntax
from workbench.outline.code import Site
from workbench.outline.dialect import FITS

TRAINS = (*FITS, "train_on_batch", "GradientTape", "apply_gradients")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
Texts = Mapping[str, str]


def bears_on_rest(old: Texts, new: Texts, stack: Sequence[Site]) -> bool:
    """Tell whether what follows these lines of the original may train, or has been edited."""
    trees = {file: syntax.parse(text) for file, text in old.items() if not _is_config(file)}
    edited = {file: _edited_lines(text, new.get(file, text)) for file, text in old.items()}
    if not (stack := [site for site in stack if site.file in trees]):
        return True
    named = [
        (f, x) for f, tree in trees.items() for x in ast.walk(tree) if isinstance(x, _DEFINITIONS)
    ]
    waiting = [
        (site.file, each)
        for depth, site in enumerate(stack)
        for each in _following(trees[site.file].body, site.line, innermost=not depth)
    ]
    seen = set()
    while waiting:
        file, node = waiting.pop()
        lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        names = {getattr(x, "attr", getattr(x, "id", None)) for x in ast.walk(node)}
        if names.intersection(TRAINS) or edited[file].intersection(lines):
            return True
        called = [each for each in named if each[1].name in names and each not in seen]
        seen.update(called)
        waiting += called
    return False


def _is_config(file: str) -> bool:
    return file.lower().endswith((".yaml", ".yml", ".json", ".toml", ".ini", ".cfg"))


def _edited_lines(old: str, new: str) -> set[int]:
    """Return the original's lines that have changed, or that have new ones just ahead."""
    matcher = difflib.SequenceMatcher(None, old.split("\n"), new.split("\n"), autojunk=False)
    changes = (each for each in matcher.get_opcodes() if each[0] != "equal")
    return {
        line
        for _, start, end, _, _ in changes
        for line in range(start + 1, max(end, start + 1) + 1)
    }


def _following(body: Sequence[ast.AST], line: int, innermost: bool) -> Iterator[ast.stmt]:
    """Yield the statements that can run after this line, within its own function."""
    statements = [x for x in body if isinstance(x, ast.stmt | ast.ExceptHandler)]
    for at, statement in enumerate(statements):
        if not statement.lineno <= line <= (statement.end_lineno or 0):
            continue
        inner = [
            x
            for x in ast.iter_child_nodes(statement)
            if isinstance(x, ast.stmt | ast.ExceptHandler)
        ]
        scopes = [
            x for x in ast.walk(statement) if isinstance(x, ast.FunctionDef | ast.AsyncFunctionDef)
        ]
        if scope := next(
            (x for x in scopes if x.body[0].lineno <= line <= (x.end_lineno or 0)), None
        ):
            yield from _following(scope.body, line, innermost)
            return
        if isinstance(statement, ast.For | ast.While) or (innermost and not inner):
            yield statement  # type: ignore[misc]
        else:
            yield from _following(inner, line, innermost)
        yield from statements[at + 1 :]  # type: ignore[misc]
