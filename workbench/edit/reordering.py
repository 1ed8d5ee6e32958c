"""Moves a shuffle, a repeat or a batch ahead of the user's maps."""

import ast
import textwrap
from typing import Any

from workbench.edit.parsed import ParsedFile, callee, names_in
from workbench.edit.patch import Patch, Patches
from workbench.edit.stages import cut_link, dot_of, same, target_of
from workbench.outline.code import Obstacle
from workbench.outline.stages import Pipeline, Stage, moved_ahead


def as_reordered(old: Pipeline, new: Pipeline) -> Pipeline:
    """Return the stages as written, in the order that they have once the moves are made."""
    for stage in (each for each in new if each.moved):
        at, first = _places(old, new, stage)
        old = moved_ahead(old, at, first)
    return old


def reorder(patches: Patches, pairs: list[tuple[Pipeline, Pipeline]]) -> None:
    """Make the moves. This comes last, since a call takes its other edits along."""
    for old, new in pairs:
        for stage in (each for each in new if each.moved):
            at, first = _places(old, new, stage)
            name = old[first].name if old[first].name.isidentifier() else "the map"
            advice = f"Move this .{stage.kind}() ahead of {name}, at {old[first].site}."
            found = [patches.call(each.site, each.kind, advice) for each in old[first : at + 1]]
            patch, calls = found[0][0], [call for _, call in found]
            is_plain = len({*calls}) == len(calls) and all(
                owner is patch and callee(call) == each.kind
                for (owner, call), each in zip(found, old[first : at + 1], strict=True)
            )
            if not (is_plain and _move(patch, calls[-1], calls[:-1])):
                raise Obstacle(advice, stage.site)


def _places(old: Pipeline, new: Pipeline, stage: Stage) -> tuple[int, int]:
    """Return where a moved stage stands, and the map that it goes ahead of."""
    following = next(each for each in new[new.index(stage) :] if each.kind == "map")
    at, first = ([same(x, each) for x in old].index(True) for each in (stage, following))
    return at, first


def _move(patch: Patch, call: Any, crossed: list[Any]) -> bool:
    source, first = patch.source, crossed[0]
    if first in _links(call):
        _insert_link(patch, first, _take(patch, call))
        return True
    origin, target = source.statement(call), source.statement(first)
    name = target_of(target)
    if not name or not _flows(source, name, target, origin, call, crossed):
        return False
    block = source.block(origin)
    if target in block:
        _insert_link(patch, first, _take(patch, call))
        return True
    # One of the two stands under an `if`, so the call becomes a statement.
    guard = None if source.parent(target) in block else source.parent(origin)
    top = target if guard and target in source.block(guard) else source.parent(target)
    starts_with_name = isinstance(first.func.value, ast.Name) and first.func.value.id == name
    opens = starts_with_name and (top is target or top.body[0] is target)
    splits = top is target and target.lineno == target.end_lineno
    if not (opens or splits) or "(" in source.ahead_of(source.span(target.value)[0]):
        return False
    code = f"{name} = {name}{_take(patch, call)}".replace(f"\n{source.margin(origin)}", "\n")
    if guard:
        code = f"if {source.code(guard.test)}:\n{textwrap.indent(code, source.indent)}"
    if opens:
        patch.before(top, code)
    else:
        rest = textwrap.indent(f"\n{code}\n{name} = {name}", source.margin(target))
        patch.insert(dot_of(source, first), rest)
    return True


def _flows(
    source: ParsedFile, name: str, target: Any, origin: Any, call: Any, crossed: list[Any]
) -> bool:
    """Tell whether only the crossed calls see the dataset in between."""
    for first, last in ((a, b) for a in _tops(source, target) for b in _tops(source, origin)):
        block = source.block(first)
        if last in block and block.index(first) < block.index(last):
            break
    else:
        return False
    if last is not origin and last.body[0] is not origin:
        return False
    between = block[block.index(first) : block.index(last)]
    for statement in (x for each in between for x in _unguarded(each)):
        links = _links(getattr(statement, "value", None))
        if statement is target:
            if crossed[0] not in links or not {*links[: links.index(crossed[0])]} <= {*crossed}:
                return False
        elif name in (*names_in(statement), *names_in(statement, context=ast.Store)):
            if isinstance(statement, ast.FunctionDef) and name in _parameters(statement):
                continue
            if target_of(statement) != name or not _extends(links, name, crossed):
                return False
    if not _extends(_links(call), name, [call, *crossed]):
        return False
    made = {*names_in(*between, context=ast.Store), *(getattr(x, "name", "") for x in between)}
    needed = names_in(*call.args, *call.keywords, *(() if last is origin else [last.test]))
    if isinstance(crossed[0].func.value, ast.Name) and crossed[0].func.value.id == name:
        made.discard(name)  # its length is the same ahead of the maps
    if made & {*needed}:
        return False
    if target_of(origin) == name or (isinstance(origin, ast.Return) and last is origin):
        return True
    later = [x for x in ast.walk(source.scope(call)) if isinstance(x, ast.Name) and x.id == name]
    inside = {*ast.walk(call)}
    return last is origin and all(x in inside or x.lineno < origin.lineno for x in later)


def _tops(source: ParsedFile, statement: Any) -> list[Any]:
    """Return the statement, and the plain `if` that it stands under."""
    guard = source.parent(statement)
    plain = isinstance(guard, ast.If) and not guard.orelse and guard.lineno != statement.lineno
    return [statement, guard] if plain and source.code(guard).startswith("if") else [statement]


def _unguarded(statement: Any) -> list[Any]:
    return statement.body if isinstance(statement, ast.If) and not statement.orelse else [statement]


def _parameters(function: ast.FunctionDef) -> list[str]:
    return [each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)]


def _links(node: Any) -> list[Any]:
    """Return the method calls of a chain, the last first."""
    links = []
    while isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        links.append(node)
        node = node.func.value
    return links


def _extends(links: list[Any], name: str, allowed: list[Any]) -> bool:
    root = links[-1].func.value if links else None
    return isinstance(root, ast.Name) and root.id == name and {*links} <= {*allowed}


def _take(patch: Patch, call: Any) -> str:
    """Cut a call out of its chain, and return its text."""
    source = patch.source
    inside = patch.lift((dot_of(source, call) + 1, source.span(call)[1] - 1))
    cut_link(patch, call)
    return f".{inside})"


def _insert_link(patch: Patch, call: Any, piece: str) -> None:
    """Insert a link ahead of a call, on a line of its own if the chain is written so."""
    source = patch.source
    dot = dot_of(source, call)
    margin = source.ahead_of(dot)
    if not margin.strip():
        continued = source.text[: dot - len(margin)].rstrip().endswith("\\")
        piece += f" \\\n{margin}" if continued else f"\n{margin}"
    patch.insert(dot, piece)
