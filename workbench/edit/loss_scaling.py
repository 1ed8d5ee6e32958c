"""Scales the loss of a hand-written step, so that float16 gradients do not round to zero."""

import ast
from typing import Any

from workbench.edit.arguments import written
from workbench.edit.parsed import Unplaceable, callee, names_in
from workbench.edit.patch import Patch, Patches
from workbench.outline.captured import Call, Captured

WRAPPER = "LossScaleOptimizer"
ADVICE = (
    f"float16 needs loss scaling in your own step: wrap the optimizer in keras.optimizers.{WRAPPER}"
    ', and take the gradients of optimizer.scale_loss(loss). amp="bfloat16" needs none.'
)


def set_loss_scaling(patches: Patches, captured: Captured, wanted: bool) -> None:
    """Keras's own step needs no edit: `compile` wraps the optimizer, and the step scales."""
    step, optimizer = captured.step, captured.optimizer
    if not step or step.on_batch:
        if wanted and not captured.compile:
            advice = (
                "Keras adds float16's loss scaling in compile. Call that after loading the model."
            )
            raise Unplaceable(advice, captured.fit.site if captured.fit else None)
        if wanted and not captured.model.scales_loss:
            raise Unplaceable(ADVICE, captured.model.made.site if captured.model.made else None)
        return
    if not optimizer or not optimizer.site:
        raise Unplaceable(ADVICE, step.loop)
    owner, made = patches.call(optimizer.site, optimizer.name, ADVICE)
    wrapper = owner.source.parent(made)
    if (callee(wrapper) == WRAPPER) == wanted:
        return
    found = [(p, x) for p in patches for x in p.source.calls if callee(x) == "gradient"]
    if len(found) != 1:  # each needs the scale of its own optimizer
        if wanted:
            raise Unplaceable(ADVICE, step.stack[0] if step.stack else step.loop)
        return
    patch, gradient = found[0]
    loss = written(gradient, Call("gradient", parameters=("target",)), "target")
    start, end = owner.source.span(made)
    if wanted:
        _scale(patch, gradient, loss)
        owner.insert(start, owner.styled(f"keras.optimizers.{WRAPPER}("))
        owner.insert(end, ")")
    elif len(wrapper.args) == 1 and not wrapper.keywords and _unscale(patch, loss):
        owner.replace((owner.source.span(wrapper)[0], start), "")
        owner.replace((end, owner.source.span(wrapper)[1]), "")


def _scale(patch: Patch, gradient: ast.Call, loss: Any) -> None:
    source = patch.source
    nodes = [x for x in ast.walk(source.scope(gradient)) if hasattr(x, "lineno")]
    tapes = [x for x in nodes if isinstance(x, ast.With) and "GradientTape" in source.code(x)]
    updates: list[Any] = [x for x in nodes if callee(x) in ("apply_gradients", "apply")]
    simple = len(tapes) == len(updates) == 1 and isinstance(loss, ast.Name)
    if not simple or gradient in ast.walk(tapes[0]):
        raise Unplaceable(ADVICE, source.site(gradient))
    # Code that reads the gradients, to clip them say, would get scaled ones.
    statement, applied = source.statement(gradient), set(ast.walk(updates[0]))
    held = names_in(statement, context=ast.Store)
    reads = [x for x in nodes if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Load)]
    direct = gradient in applied or getattr(statement, "value", None) is gradient
    others = [x for x in applied if isinstance(x, ast.Call) and callee(x) != "zip"]
    if not direct or set(others) - {gradient, updates[0]}:
        raise Unplaceable(ADVICE, source.site(gradient))
    if any(x.id in held and x not in applied for x in reads):
        raise Unplaceable(ADVICE, source.site(gradient))
    name, optimizer = patch.fresh_name(f"scaled_{loss.id}"), source.code(updates[0].func.value)
    patch.after(tapes[0].body[-1], f"{name} = {optimizer}.scale_loss({loss.id})")
    patch.replace(source.span(loss), name)


def _unscale(patch: Patch, loss: Any) -> bool:
    source = patch.source
    for node in source.nodes:
        scales = isinstance(node, ast.Assign) and callee(node.value) == "scale_loss"
        if scales and source.code(node.targets[0]) == source.code(loss):
            patch.replace(source.span(loss), source.code(node.value.args[0]))
            patch.remove(node)
            return True
    return False
