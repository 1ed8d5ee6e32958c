"""Makes a pipeline over a list of files take their bytes from TFRecords, and undoes that.

The function that reads a file gains an optional parameter, so its other callers go on as before.
"""

import ast
from dataclasses import dataclass, replace
from typing import Any

from workbench.edit.arguments import set_arguments, written
from workbench.edit.parsed import callee, names_in
from workbench.edit.patch import Patch, Patches
from workbench.outline.code import Call, Code, Obstacle
from workbench.outline.job import JobFacts, PipelineFacts
from workbench.outline.snippets import shared_snippet
from workbench.outline.stages import Stage, ahead_of_reading

HELPERS = ("with_contents", "shuffled_with_contents")
LISTS = ("from_tensor_slices", "list_files")
_SNIPPETS = [replace(shared_snippet("records"), name=name) for name in HELPERS]
_READERS = ("tensorflow.io.read_file", "tensorflow.read_file")
_PARAMETER = "record"
_ADVICE = (
    "This edit can be made only where a list of files goes to a map that calls tf.io.read_file on "
    "its first argument. Write the records with tf.io.TFRecordWriter, and read them here with "
    "TFRecordDataset."
)


@dataclass(frozen=True)
class _Link:
    """A function that is given the path, and the call in it that reads the file or passes it on."""

    patch: Patch
    function: Any
    call: ast.Call


def set_records(patches: Patches, job: JobFacts, on: bool) -> None:
    train, validation = job.train, job.validation
    if not (links := _way_to_the_read(patches, train)):
        raise Obstacle(_ADVICE, train.stages[0].site)
    sources = [train.stages[0]]
    if others := _way_to_the_read(patches, validation):
        sources.append(validation.stages[0])
    elif validation.stages and validation.stages[0].site == sources[0].site:
        raise Obstacle(_ADVICE, sources[0].site)
    for source in sources:
        (_wrap if on else _unwrap)(patches, source)
    for link in (*links, *others):
        (_take_contents if on else _drop_contents)(link)


def _way_to_the_read(patches: Patches, pipeline: PipelineFacts) -> list[_Link]:
    at = len(ahead_of_reading(pipeline.stages))
    if at == len(pipeline.stages) or pipeline.stages[0].kind not in LISTS:
        return []
    stage = pipeline.stages[at]
    if stage.kind != "map" or stage.site is None:
        return []
    _, call = patches.call(stage.site, "map", _ADVICE)
    found = _definition(patches, written(call, stage.call, "map_func"))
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
        if patches.names.called(call) in _READERS:
            return [_Link(patch, function, call)]
        found = _definition(patches, call.func)
        if found and (rest := _follow(patches, *found, places[0], (*callers, function))):
            return [_Link(patch, function, call), *rest]
    return []


def _definition(patches: Patches, node: Any) -> tuple[Patch, Any] | None:
    """Return the user's function, or the one method of that name, that an expression stands for."""
    function = patches.names.function(node)
    if not function and isinstance(node, ast.Attribute) and patches.names.qualified(node)[0] == ".":
        methods = patches.names.methods.get(node.attr, [])
        function = methods[0] if len(methods) == 1 else None
    return (patches.of(function), function) if function else None


def _is_rebound(function: Any, name: str, ahead_of_line: int) -> bool:
    names = (x for x in ast.walk(function) if isinstance(x, ast.Name) and x.id == name)
    return any(isinstance(x.ctx, ast.Store) and x.lineno < ahead_of_line for x in names)


def _takes_contents(function: Any) -> bool:
    return bool(function.args.defaults) and function.args.args[-1].arg == _PARAMETER


def _wrap(patches: Patches, source: Stage) -> None:
    patch, call = patches.call(source.site, source.kind, _ADVICE)
    if callee(call) != source.kind:
        raise Obstacle(_ADVICE, source.site)
    if not isinstance(written(call, source.call, "shuffle"), ast.Constant | None):
        advice = "The edit depends on whether this list is shuffled. Give shuffle= a constant."
        raise Obstacle(advice, source.site)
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
        raise Obstacle("Take with_contents out by hand.", source.site)
    patch.unwrap(outer)
    patches.unused.extend(_SNIPPETS)


def _take_contents(link: _Link) -> None:
    patch, source, given = link.patch, link.patch.source, link.function.args
    name = _PARAMETER
    if name in (*names_in(link.function), *(each.arg for each in given.args)):
        advice = f"Rename {name} in this function: the edit needs that name for a parameter."
        raise Obstacle(advice, source.site(link.function))
    patch.insert(source.span([given.args[-1], *given.defaults][-1])[1], f", {name}=None")
    if patch.names.called(link.call) not in _READERS:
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
    reads = patch.names.called(link.call) in _READERS
    if not _takes_contents(link.function) or (reads and not isinstance(choice, ast.IfExp)):
        raise Obstacle("Take with_contents out by hand.", source.site(link.function))
    previous = [given.args[-2], *given.defaults[:-1]][-1]
    patch.replace((source.span(previous)[1], source.span(given.defaults[-1])[1]), "")
    if reads:
        patch.replace((source.span(link.call)[1], source.span(choice)[1]), "")
    else:
        set_arguments(patch, link.call, Call(""), {_PARAMETER: None})
