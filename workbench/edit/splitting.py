"""Splits a function that both decodes and augments, so that a cache can go between the halves."""

import ast
import itertools

from workbench.edit.patch import Patches
from workbench.edit.stages import same
from workbench.outline.code import Obstacle
from workbench.outline.outline import Outline
from workbench.outline.stages import Stage


def advice_for(stage: Stage) -> Obstacle:
    assert stage.split
    return Obstacle(stage.split.advice(stage.name), stage.split.site)


def split_functions(patches: Patches, after: Outline) -> None:
    """Split the function of each map that a knob has left with only its first half."""
    for stage in after.train:
        if stage.split and not stage.random:
            if any(same(stage, each) for each in after.validation):
                raise advice_for(stage)
            _split(patches, stage)


def _split(patches: Patches, stage: Stage) -> None:
    split = stage.split
    assert split and stage.site
    _, call = patches.call(stage.site, "map", advice_for(stage).advice)
    function = patches.names.function(next(iter(call.args), None))
    is_def = isinstance(function, ast.FunctionDef) and not function.returns  # which would not hold
    if not is_def or patches.names.references(function) != call.args[:1]:
        raise advice_for(stage)
    patch = patches.of(function)
    source = patch.source
    found = [
        statement
        for before, statement in itertools.pairwise(function.body)
        if statement.lineno == split.site.line > before.end_lineno
    ]
    if not found or source.file != stage.site.file:
        raise advice_for(stage)
    statement = found[0]
    start = source.whole_lines(function.body[function.body.index(statement) - 1])[1]
    between = source.text[start : source.whole_lines(statement)[0]]
    blank = between[: len(between) - len(between.lstrip())].rstrip(" \t")
    names, margin = ", ".join(split.names), source.margin(function)
    gap = "\n" if margin else "\n\n"
    text = f"{source.margin(statement)}return {names}\n{gap}{margin}def {split.name}({names}):\n"
    patch.replace((start, start + len(blank)), text)
