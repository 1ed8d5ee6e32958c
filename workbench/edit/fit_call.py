"""Has a function of a snippet stand in for `model.fit`, with the model as its first argument."""

import ast
from typing import Any

from workbench.edit.parsed import callee
from workbench.edit.patch import Patch, Patches
from workbench.outline.code import Obstacle
from workbench.outline.dialect import FITS
from workbench.outline.job import JobFacts


def fit_through(patches: Patches, job: JobFacts, function: str) -> Patch:
    advice = f"Call {function}(model, ...) in place of model.fit(...)."
    patch, node = patches.fit(job, advice)
    source, model = patch.source, getattr(node.func, "value", None)
    arguments: list[Any] = [*node.args, *node.keywords]
    # Only the first argument of fit_generator stands where that of fit does, under another name.
    is_like_fit = callee(node) == "fit" or (callee(node) in FITS and len(node.args) == 1)
    if model is None or not is_like_fit or callee(model) == "super" or not arguments:
        raise Obstacle(advice, source.site(node))
    start = source.span(node)[0]
    opened = source.tokens[source.token_index(source.span(node.func)[1])][1]
    first = min(arguments, key=source.span)
    name = source.code(model) if model.lineno == model.end_lineno else ast.unparse(model)
    if first.lineno > node.func.end_lineno:
        patch.replace((start, opened), f"{function}(\n{source.margin(first)}{name},")
        return patch
    patch.replace((start, opened), f"{function}({name}, ")
    column = len(source.ahead_of(opened))
    wider = len(source.ahead_of(start)) + len(function) + 1 - column
    for each in arguments:  # those that stood under the bracket still do
        if source.ahead_of(at := source.span(each)[0]) == " " * column and wider > 0:
            patch.insert(at - column, " " * wider)
    return patch
