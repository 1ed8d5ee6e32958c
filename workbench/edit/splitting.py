"""Splits a function that both decodes and augments, so that a cache can go between the halves."""

import ast

from workbench.edit.parsed import Unplaceable
from workbench.edit.patch import Patches
from workbench.edit.stages import same
from workbench.outline.outline import Outline, Stage


def advice_for(stage: Stage) -> Unplaceable:
    assert stage.split
    advice = (
        f"{stage.name} decodes, and from this line on it may be random, which a cache would "
        f"freeze. Return {', '.join(stage.split.names)} here, and move the rest into a second map. "
        "A cache can then go between the two."
    )
    return Unplaceable(advice, stage.split.site)


def split_functions(patches: Patches, after: Outline) -> None:
    """Of the maps that a knob has left with only their first half, which is not random."""
    for stage in after.train:
        if stage.split and not stage.random:
            if any(same(stage, each) for each in after.validation):
                raise advice_for(stage)
            _split(patches, stage)


def _split(patches: Patches, stage: Stage) -> None:
    split = stage.split
    assert split and stage.site
    _, call = patches.call(stage.site, "map", advice_for(stage).advice)
    uses = [
        node
        for patch in patches
        for node in patch.source.nodes
        if stage.name in (getattr(node, "id", None), getattr(node, "attr", None))
    ]
    if split.site.file != stage.site.file or uses != call.args[:1]:
        raise advice_for(stage)
    patch = patches[split.site.file]
    source = patch.source
    found = [
        (function, statement)
        for function in source.nodes
        if isinstance(function, ast.FunctionDef) and function.name == stage.name
        for before, statement in zip(function.body, function.body[1:], strict=False)
        if statement.lineno == split.site.line > (before.end_lineno or before.lineno)
    ]
    if not found or found[0][0].returns:  # whose annotation would no longer hold
        raise advice_for(stage)
    function, statement = found[0]
    start = source.whole_lines(function.body[function.body.index(statement) - 1])[1]
    between = source.text[start : source.whole_lines(statement)[0]]
    blank = between[: len(between) - len(between.lstrip())].rstrip(" \t")
    names, margin = ", ".join(split.names), source.margin(function)
    gap = "\n" if margin else "\n\n"
    text = f"{source.margin(statement)}return {names}\n{gap}{margin}def {split.name}({names}):\n"
    patch.replace((start, start + len(blank)), text)
