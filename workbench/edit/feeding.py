"""Edits the data just where `fit` gets it, so that the rest of the script sees it unchanged."""

import ast
from typing import Any

from workbench.common import syntax
from workbench.edit.arguments import written
from workbench.edit.patch import Patch, Patches
from workbench.edit.stages import method_text
from workbench.outline.code import Code, Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.stages import Pipeline

_ARGUMENTS = {"x": "train_data", "validation_data": "val_data"}
CONDITIONAL = (ast.Lambda, ast.IfExp, ast.BoolOp, ast.ListComp, ast.DictComp, ast.GeneratorExp)


def edit_fed_data(
    patches: Patches, job: JobFacts, before: Outline, after: Outline
) -> dict[str, Any]:
    """Add the stages that go there, and set workers. Return `fit`'s arguments for that."""
    pairs = ((before.train, after.train), (before.validation, after.validation))
    arguments: dict[str, Any] = {}
    threaded: dict[int, list[str]] = {}
    for name, (old, new) in zip(_ARGUMENTS, pairs, strict=True):
        stages = [stage for stage in new if stage.at_use]
        workers = _workers(new) if _workers(new) != _workers(old) else None
        if workers and job.dialect.workers_in_fit:
            arguments["workers"], workers = workers if workers != 1 else None, None
        if not (stages or workers):
            continue
        patch, fit, node = _argument(patches, job, name)
        repeats = any(stage.kind == "repeat" for stage in stages)
        if workers and _replace_workers(patch, fit, node, workers):
            continue
        if workers:
            threaded.setdefault(workers, []).append(_named(patch, fit, node, _ARGUMENTS[name]))
        elif repeats:
            arguments["steps_per_epoch"] = Code(
                f"len({_named(patch, fit, node, _ARGUMENTS[name])})"
            )
        elif not isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript):
            _named(patch, fit, node, _ARGUMENTS[name])
        for stage in stages:
            patch.insert(patch.source.span(node)[1], method_text(patches, node, stage))
    for workers, names in threaded.items():
        targets = "".join(f"{name}.workers = " for name in dict.fromkeys(names))
        patch.before(patch.source.statement(fit), f"{targets}{workers}")
    return arguments


def _workers(stages: Pipeline) -> int | None:
    return stages[0].arguments.get("workers") if stages and stages[0].kind == "sequence" else None


def _argument(patches: Patches, job: JobFacts, name: str) -> tuple[Patch, ast.Call, Any]:
    fit, advice = (
        job.fit,
        "Pass the data directly here, without * or **, so that it can be changed.",
    )
    assert fit
    patch, call = patches.fit(job, advice)
    node = written(call, fit, name)
    if node is None:
        raise Obstacle(advice, fit.site)
    return patch, call, node


def _replace_workers(patch: Patch, fit: ast.Call, node: Any, workers: int) -> bool:
    """Change the number in `data.workers = 2`, where that stands just ahead of `fit`."""
    source = patch.source
    statement = source.statement(fit)
    block = source.block(statement)
    for earlier in block[: block.index(statement)][-3:]:
        targets = map(ast.unparse, getattr(earlier, "targets", ()))
        if f"{ast.unparse(node)}.workers" in targets:
            patch.replace(source.span(earlier.value), str(workers))
            return True
    return False


def _named(patch: Patch, fit: ast.Call, node: Any, wanted: str) -> str:
    """Return code that reads the argument again. One that makes something gets its own line."""
    source = patch.source
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and not any(
        isinstance(each, ast.Call) for each in ast.walk(node)
    ):
        return source.code(node)
    if any(isinstance(each, CONDITIONAL) for each in source.ancestors(fit)):
        raise Obstacle("Assign the data to a variable before this call.", source.site(node))
    name, code = patch.source.fresh_name(wanted), patch.lift(source.span(node))
    try:
        syntax.parse(code)
    except SyntaxError:  # it spans lines, within the brackets of the call
        code = f"({code})"
    statement = source.statement(fit)
    margin = source.margin(statement)
    patch.before(statement, f"{name} = {code}".replace(f"\n{margin}", "\n"))
    patch.replace(source.span(node), name)
    return name
