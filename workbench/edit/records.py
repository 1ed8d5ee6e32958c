"""Makes a pipeline over a list of files take their bytes from TFRecords, and undoes that.

The function that reads a file gains an optional parameter, so its other callers go on as before.
"""

import ast
from dataclasses import dataclass, replace
from typing import Any

from workbench.edit.arguments import set_arguments, written
from workbench.edit.parsed import Unplaceable, callee, names_in
from workbench.edit.patch import Patch, Patches
from workbench.outline.captured import Call, Captured, CapturedPipeline
from workbench.outline.outline import Code, Stage, shared_snippet

HELPERS = ("with_contents", "shuffled_with_contents")
LISTS = ("from_tensor_slices", "list_files")
_SNIPPETS = [replace(shared_snippet("records"), name=name) for name in HELPERS]
_KEEP_ELEMENTS = ("shuffle", "repeat", "take", "skip", "shard", "prefetch", "with_options")
_PARAMETER = "record"
_ADVICE = (
    "This is an edit only where a list of files goes to a map that calls tf.io.read_file on its "
    "first argument. Write the records with tf.io.TFRecordWriter, and read them here with "
    "TFRecordDataset."
)


@dataclass(frozen=True)
class _Link:
    """A function that is given the path, and the call in it that reads the file or passes it on."""

    patch: Patch
    function: Any
    call: ast.Call


def set_records(patches: Patches, captured: Captured, on: bool) -> None:
    train, validation = captured.train, captured.validation
    if not (links := _way_to_the_read(patches, train)):
        raise Unplaceable(_ADVICE, train.stages[0].site)
    sources = [train.stages[0]]
    if others := _way_to_the_read(patches, validation):
        sources.append(validation.stages[0])
    elif validation.stages and validation.stages[0].site == sources[0].site:
        raise Unplaceable(_ADVICE, sources[0].site)
    for source in sources:
        (_wrap if on else _unwrap)(patches, source)
    for link in (*links, *others):
        (_take_contents if on else _drop_contents)(link)


def ahead_of_reading(pipeline: CapturedPipeline) -> tuple[Stage, ...]:
    """The source, and the stages after it that only pick or order its elements."""
    later = enumerate(pipeline.stages[1:], 1)
    return pipeline.stages[: next((at for at, s in later if s.kind not in _KEEP_ELEMENTS), None)]


def _way_to_the_read(patches: Patches, pipeline: CapturedPipeline) -> list[_Link]:
    at = len(ahead_of_reading(pipeline))
    if at == len(pipeline.stages) or pipeline.stages[0].kind not in LISTS:
        return []
    stage = pipeline.stages[at]
    if stage.kind != "map" or stage.site is None:
        return []
    patch, call = patches.call(stage.site, "map", _ADVICE)
    found = _definition(patches, patch, written(call, pipeline.facts[at].call, "map_func"))
    # The bytes come by position, so they must be the next parameter.
    if not found or len(found[1].args.defaults) > _takes_contents(found[1]):
        return []
    return _follow(patches, *found, 0, ())


def _follow(
    patches: Patches, patch: Patch, function: Any, position: int, callers: tuple[Any, ...]
) -> list[_Link]:
    given = function.args
    parameters = [each.arg for each in given.args if each.arg != "self"]
    unusual = given.vararg or given.kwarg or given.kwonlyargs or given.posonlyargs
    decorators = getattr(function, "decorator_list", ())
    if unusual or position >= len(parameters) or function in callers:
        return []
    if any(isinstance(each, ast.Call) for each in decorators):  # which may fix the signature
        return []
    source, path = patch.source, parameters[position]
    for call in (x for x in source.calls if source.scope(x) is function):
        places = [at for at, x in enumerate(call.args) if getattr(x, "id", None) == path]
        if not places or _is_rebound(function, path, source.statement(call).lineno):
            continue
        if callee(call) == "read_file":
            return [_Link(patch, function, call)]
        found = _definition(patches, patch, call.func)
        if found and (rest := _follow(patches, *found, places[0], (*callers, function))):
            return [_Link(patch, function, call), *rest]
    return []


def _definition(patches: Patches, patch: Patch, node: Any) -> tuple[Patch, Any] | None:
    if isinstance(node, ast.Lambda):
        return patch, node
    if ast.unparse(node or ast.Constant(None)).startswith(("tf.", "tensorflow.")):
        return None
    name = getattr(node, "id", None) or getattr(node, "attr", None)
    found = [
        (each, x)
        for each in patches
        for x in each.source.nodes
        if isinstance(x, ast.FunctionDef) and x.name == name
    ]
    return found[0] if len(found) == 1 else None


def _is_rebound(function: Any, name: str, ahead_of_line: int) -> bool:
    names = (x for x in ast.walk(function) if isinstance(x, ast.Name) and x.id == name)
    return any(isinstance(x.ctx, ast.Store) and x.lineno < ahead_of_line for x in names)


def _takes_contents(function: Any) -> bool:
    return bool(function.args.defaults) and function.args.args[-1].arg == _PARAMETER


def _wrap(patches: Patches, source: Stage) -> None:
    patch, call = patches.call(source.site, source.kind, _ADVICE)
    if callee(call) != source.kind:
        raise Unplaceable(_ADVICE, source.site)
    needed = _SNIPPETS if source.random else _SNIPPETS[:1]
    for snippet in needed:
        patch.define(snippet)
    start, end = patch.source.span(call)
    patch.insert(start, f"{needed[-1].name}(")
    patch.insert(end, ")")


def _unwrap(patches: Patches, source: Stage) -> None:
    patch, call = patches.call(source.site, source.kind, "Take with_contents out by hand.")
    outer = call if callee(call) in HELPERS else patch.source.parent(call)
    if callee(outer) not in HELPERS:
        raise Unplaceable("Take with_contents out by hand.", source.site)
    patch.unwrap(outer)
    patch.unused.extend(_SNIPPETS)


def _take_contents(link: _Link) -> None:
    patch, source, given = link.patch, link.patch.source, link.function.args
    name = _PARAMETER
    if name in (*names_in(link.function), *(each.arg for each in given.args)):
        advice = f"Rename {name} in this function: the edit needs that name for a parameter."
        raise Unplaceable(advice, source.site(link.function))
    patch.insert(source.span([given.args[-1], *given.defaults][-1])[1], f", {name}=None")
    if callee(link.call) != "read_file":
        set_arguments(patch, link.call, Call(""), {name: Code(name)})
        return
    start, end = source.span(link.call)
    choice = f" if {name} is None else {name}"
    if isinstance(source.parent(link.call), ast.Assign | ast.Return | ast.Call):
        patch.insert(end, choice)
    else:
        patch.insert(start, "(")
        patch.insert(end, f"{choice})")


def _drop_contents(link: _Link) -> None:
    patch, source, given = link.patch, link.patch.source, link.function.args
    choice = source.parent(link.call)
    reads = callee(link.call) == "read_file"
    if not _takes_contents(link.function) or (reads and not isinstance(choice, ast.IfExp)):
        raise Unplaceable("Take with_contents out by hand.", source.site(link.function))
    previous = [given.args[-2], *given.defaults[:-1]][-1]
    patch.replace((source.span(previous)[1], source.span(given.defaults[-1])[1]), "")
    if reads:
        patch.replace((source.span(link.call)[1], source.span(choice)[1]), "")
    else:
        set_arguments(patch, link.call, Call(""), {_PARAMETER: None})
