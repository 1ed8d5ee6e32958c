"""Gives, changes and takes away the arguments of a call."""

import ast
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.edit.parsed import ParsedFile, Span
from workbench.edit.patch import Patch
from workbench.outline.code import Call, Code, Obstacle

LINE_LENGTH = 100
_ALSO_CALLED = {("fit_generator", "x"): "generator"}


def written(node: ast.Call, call: Call, name: str) -> Any:
    """Return the expression that gives this argument, where the call spells it out."""
    given = given_arguments(node, call.parameters)
    return given.get(name) or given.get(_ALSO_CALLED.get((call.name, name), name))


def given_arguments(node: ast.Call, parameters: Sequence[str]) -> dict[str | None, Any]:
    """Return a call's arguments by name. One that is spread with * or ** is under None."""
    plain = list(itertools.takewhile(lambda x: not isinstance(x, ast.Starred), node.args))
    given: dict[str | None, Any] = dict(zip(parameters, plain, strict=False))
    if spread := node.args[len(plain) :]:
        given[None] = spread[0]
    return given | {each.arg: each.value for each in node.keywords}


def parameters_of(function: Any) -> dict[ast.arg, Any]:
    """Return a function's named parameters in order, each with its default or None."""
    given = function.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [*[None] * (len(positional) - len(given.defaults)), *given.defaults]
    return dict(zip([*positional, *given.kwonlyargs], [*defaults, *given.kw_defaults], strict=True))


def set_arguments(
    patch: Patch, node: ast.Call, call: Call, changes: Mapping[str, Any], styled: bool = False
) -> None:
    """Set a call's arguments. None takes one away, unless others stay behind it by position.

    Code that is `styled` already is written as it is.
    """
    source, added, removed = patch.source, [], []
    spread = next((each.value for each in node.keywords if each.arg is None), None)
    gone_now = [written(node, call, name) for name, value in changes.items() if value is None]
    staying = max((at for at, each in enumerate(node.args) if each not in gone_now), default=0)
    for name, value in changes.items():
        given = written(node, call, name)
        code = value.text if styled and isinstance(value, Code) else patch.literal(value)
        if given is None and name in call.arguments and spread is not None:
            merged = f"{{**{source.code(spread)}, {patch.literal(name)}: {code}}}"
            if value is None or len(changes) > 1:
                advice = f"Set {name}={code} in {source.code(spread)}."
                raise Obstacle(advice, source.site(node))
            patch.replace(source.span(spread), merged)
        elif given is None:
            if value is not None:
                added.append(f"{name}={code}")
        elif value is not None or given in node.args[:staying]:
            patch.replace(source.span(given), code)
        else:
            removed.append(source.span(given)[0])
    spans = _spans(source, node)
    gone = [span for span in spans if any(span[0] <= at < span[1] for at in removed)]
    for is_gone, group in itertools.groupby(spans, gone.__contains__):
        if is_gone:
            _remove(patch, spans, list(group))
    if added:
        _append(patch, node, spans, added, is_first=len(gone) == len(spans))


def _spans(source: ParsedFile, node: ast.Call) -> list[Span]:
    """Return the span of each argument, with its keyword and any brackets around it."""
    index, depth = source.token_index(source.span(node)[1]) - 1, 0
    spans: list[Span] = []
    start = end = 0
    while True:
        index -= 1
        token_start, token_end, text = source.tokens[index]
        depth += (text in (")", "]", "}")) - (text in ("(", "[", "{"))
        if depth < 0 or (depth == 0 and text == ","):
            if end:
                spans.insert(0, (start, end))
            if depth < 0:
                return spans
            end = 0
        else:
            start, end = token_start, end or token_end


def _remove(patch: Patch, spans: list[Span], neighbours: list[Span]) -> None:
    source, start, end = patch.source, neighbours[0][0], neighbours[-1][1]
    earlier, later = [x for x in spans if x[1] <= start], [x for x in spans if x[0] >= end]
    line_end = source.line_around(end)[1]
    rest = source.text[end:line_end].strip()
    if not source.ahead_of(start).strip() and rest == ",":
        patch.replace((source.line_around(start)[0], line_end), "")
    elif earlier and "#" not in source.text[earlier[-1][1] : start]:
        patch.replace((earlier[-1][1], end), "")
    elif later and not earlier:
        patch.replace((start, later[0][0]), "")
    else:  # a comment stays, and the comma ahead of it
        patch.replace((start, end + rest.startswith(",")), "")


def _append(
    patch: Patch, node: ast.Call, spans: list[Span], added: list[str], is_first: bool
) -> None:
    source = patch.source
    closing = source.span(node)[1] - 1
    if is_first:
        patch.insert(closing, ", ".join(added))
        return
    start, end = spans[-1]
    has_comma = source.tokens[source.token_index(end)][2] == ","
    leading = [x for x in spans if not source.ahead_of(x[0]).strip()]
    if leading:
        margin = source.ahead_of(leading[-1][0])
    else:
        margin = "".join(x if x == "\t" else " " for x in source.ahead_of(spans[0][0]))
    line = source.text[slice(*source.line_around(end))].rstrip()
    fits = len(line) + len(", ".join(["", *added])) <= LINE_LENGTH
    fits = fits or (not leading and len(margin + added[0]) >= LINE_LENGTH)  # a break is no help
    inline = fits and (len(spans) == 1 or (start, end) not in leading)
    if not source.ahead_of(closing).strip() and (has_comma or not inline):
        if not has_comma:
            patch.insert(end, ",")
        lines = ",\n".join(margin + each for each in added) + ("," if has_comma else "")
        patch.insert(source.line_around(closing)[0], lines + "\n")
    else:
        separator = ", " if inline else f",\n{margin}"
        patch.insert(end, "".join(separator + each for each in added))
