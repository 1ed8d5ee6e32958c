"""Scales the loss of a hand-written step, so that float16 gradients do not round to zero."""

import ast
from typing import Any

from workbench.edit.arguments import written
from workbench.edit.parsed import callee, names_in
from workbench.edit.patch import Patch, Patches
from workbench.outline.code import Call, Obstacle
from workbench.outline.dialect import Dialect
from workbench.outline.job import JobFacts

WRAPPER = "LossScaleOptimizer"


def set_loss_scaling(patches: Patches, job: JobFacts, wanted: bool) -> None:
    """Add or remove loss scaling. Keras's own step needs no edit, since `compile` adds it."""
    step, optimizer, advice = job.step, job.model.optimizer, _advice(job.dialect)
    if not step or step.on_batch:
        if wanted and not job.compile:
            fix = "Keras adds float16's loss scaling in compile. Call that after loading the model."
            raise Obstacle(fix, job.fit.site if job.fit else None)
        if wanted and not job.model.scales_loss:
            raise Obstacle(advice, job.model.made.site if job.model.made else None)
        return
    if not optimizer or not optimizer.site:
        raise Obstacle(advice, step.loop)
    owner, made = patches.call(optimizer.site, optimizer.name, advice)
    wrapper = owner.source.parent(made)
    if patches.names.called(wrapper).endswith(f".{WRAPPER}") == wanted:
        return
    found = patches.names.calls(".gradient")
    if len(found) != 1:  # each needs the scale of its own optimizer
        if wanted:
            raise Obstacle(advice, step.stack[0] if step.stack else step.loop)
        return
    patch, gradient = patches.of(found[0]), found[0]
    loss = written(gradient, Call("gradient", parameters=("target",)), "target")
    start, end = owner.source.span(made)
    if wanted:
        _scale(patch, gradient, loss)
        owner.insert(start, owner.styled(f"keras.optimizers.{WRAPPER}("))
        owner.insert(end, ")")
    elif len(wrapper.args) == 1 and not wrapper.keywords and _unscale(patch, gradient, loss):
        owner.replace((owner.source.span(wrapper)[0], start), "")
        owner.replace((end, owner.source.span(wrapper)[1]), "")


def _advice(dialect: Dialect) -> str:
    unscaling = f" Pass them through optimizer.{dialect.unscale}." if dialect.unscale else ""
    return dialect.spelled(
        "float16 needs loss scaling in your own step: wrap the optimizer in "
        f"keras.optimizers.{WRAPPER}, and take the gradients of optimizer.scale_loss(loss)."
        f'{unscaling} amp="bfloat16" needs none.'
    )


def _scale(patch: Patch, gradient: ast.Call, loss: Any) -> None:
    source, dialect, advice = patch.source, patch.dialect, _advice(patch.dialect)
    nodes = [x for x in ast.walk(source.scope(gradient)) if hasattr(x, "lineno")]
    made = patch.names.calls("tensorflow.GradientTape")
    tapes = [x for x in nodes if isinstance(x, ast.With) and {*made} & {*ast.walk(x)}]
    updates: list[Any] = [x for x in nodes if callee(x) in ("apply_gradients", "apply")]
    simple = len(tapes) == len(updates) == 1 and isinstance(loss, ast.Name)
    if not simple or gradient in ast.walk(tapes[0]):
        raise Obstacle(advice, source.site(gradient))
    # Code that reads the gradients, to clip them say, would get scaled ones.
    statement, applied = source.statement(gradient), set(ast.walk(updates[0]))
    held = names_in(statement, context=ast.Store)
    reads = [x for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Load)]
    direct = gradient in applied or getattr(statement, "value", None) is gradient
    others = [x for x in applied if isinstance(x, ast.Call) and callee(x) != "zip"]
    if not direct or set(others) - {gradient, updates[0]}:
        raise Obstacle(advice, source.site(gradient))
    if any(x.id in held and x not in applied for x in reads):
        raise Obstacle(advice, source.site(gradient))
    name, optimizer = (
        patch.source.fresh_name(f"scaled_{loss.id}"),
        source.code(updates[0].func.value),
    )
    patch.after(
        tapes[0].body[-1], f"{name} = {optimizer}.{dialect.spelled('scale_loss')}({loss.id})"
    )
    patch.replace(source.span(loss), name)
    if dialect.unscale:
        patch.insert(source.span(gradient)[0], f"{optimizer}.{dialect.unscale}(")
        patch.insert(source.span(gradient)[1], ")")


def _unscale(patch: Patch, gradient: ast.Call, loss: Any) -> bool:
    source, dialect = patch.source, patch.dialect
    if dialect.unscale and callee(source.parent(gradient)) != dialect.unscale:
        return False
    for node in source.nodes:
        scales = isinstance(node, ast.Assign) and callee(node.value) == dialect.spelled(
            "scale_loss"
        )
        if scales and source.code(node.targets[0]) == source.code(loss):
            patch.replace(source.span(loss), source.code(node.value.args[0]))
            patch.remove(node)
            if dialect.unscale:
                patch.unwrap(source.parent(gradient))
            return True
    return False
