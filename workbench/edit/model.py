"""Edits the model's precision and its optimizer, and adds statements around it."""

import ast
import math
from typing import Any

from workbench.edit.arguments import set_arguments, written
from workbench.edit.fit_call import fit_through
from workbench.edit.loss_scaling import set_loss_scaling
from workbench.edit.numbers import NumberEdit
from workbench.edit.parsed import callee
from workbench.edit.patch import Patch, Patches
from workbench.outline.code import Call, Code, Obstacle, Site
from workbench.outline.job import JobFacts
from workbench.outline.outline import Statement
from workbench.outline.snippets import shared_snippet

SET_POLICY = "keras.mixed_precision.set_global_policy"
POLICY_SETTERS = (SET_POLICY, "keras.config.set_dtype_policy")
MODELS = [f"keras.{at}{name}" for at in ("", "models.") for name in ("Model", "Sequential")]
SWITCH_POLICY = "use_mixed_precision"
_FLOAT32 = "float32"


def add_statement(patches: Patches, job: JobFacts, statement: Statement) -> None:
    if statement.when == "process":
        patch = patches.main
        patch.header.settings.append(patch.styled(statement.text, statement.imports))
    elif statement.when == "before_model":
        patch, first = _first_of_model(patches, job)
        patch.before(first, patch.styled(statement.text, statement.imports))
    elif statement.when in ("built", "compiled"):
        patch = _around_compile(patches, job, statement)
    elif statement.when == "fit":
        patch = fit_through(patches, job, statement.text)
    else:
        raise Obstacle(f"Add this by hand: {statement.text}", job.loop_site)
    for snippet in statement.snippets:
        patch.define(snippet)


def remove_calls(patches: Patches, statement: Statement) -> None:
    """Take out the script's own statements that call the same function."""
    for call in patches.names.calls(statement.function):
        if isinstance(parent := patches.names.parent(call), ast.Expr):
            patches.of(call).remove(parent)
            patches.unused.extend(statement.snippets)


def set_policy(patches: Patches, job: JobFacts, old: str, new: str) -> None:
    model = job.model
    if "mixed_float16" in (old, new):
        set_loss_scaling(patches, job, new == "mixed_float16")
    line = f'{SWITCH_POLICY}({{model}}, "{new}")'
    switch = Statement("built", line, (shared_snippet("mixed_precision"),))
    if old != _FLOAT32:
        _change_policy(patches, job, old, new, switch)
        return
    sites = [each.site for each in model.layers]
    own_outputs = model.outputs and all(sites.count(each.site) == 1 for each in model.outputs)
    others = len(patches.names.calls(*MODELS)) > 1
    if model.loaded or not own_outputs or others or patches.names.calls(*POLICY_SETTERS):
        add_statement(patches, job, switch)  # for this model alone
        return
    line = f'{SET_POLICY}("{new}")'
    add_statement(patches, job, Statement("before_model", line))
    for output in model.outputs:
        patch, node = patches.call(output.site, output.name, 'Give the last layer dtype="float32".')
        set_arguments(patch, node, output, {"dtype": _FLOAT32})


def set_learning_rate(patches: Patches, job: JobFacts, rate: float) -> None:
    optimizer, compiled = job.model.optimizer, job.compile
    own_step = job.model.custom_step  # which may ignore the optimizer that Keras made
    advice = f"Give the optimizer learning_rate={rate}."
    if optimizer and optimizer.site:
        name = "lr" if job.model.takes_lr and "lr" in optimizer.arguments else "learning_rate"
        given = optimizer.arguments.get(name)
        if isinstance(given, float) and not math.isclose(
            given, job.model.learning_rate or 0, rel_tol=1e-4
        ):
            raise Obstacle(
                "This learning rate is replaced before training. Change it where that happens.",
                optimizer.site,
            )
        NumberEdit(patches, job, optimizer, name).make(rate)
    elif optimizer and compiled and ("optimizer" in compiled.arguments or not own_step):
        patch, node = patches.call(compiled.site, "compile", advice)
        code = Code(f"keras.optimizers.{optimizer.name}(learning_rate={rate})")
        set_arguments(patch, node, compiled, {"optimizer": code})
    else:
        raise Obstacle(advice, job.model.made.site if job.model.made else None)


def _change_policy(patches: Patches, job: JobFacts, old: str, new: str, switch: Statement) -> None:
    named = [
        (patch, node)
        for patch in patches
        for node in patch.source.nodes
        if isinstance(node, ast.Constant) and node.value == old
    ]
    if len(named) != 1:
        made = job.model.made
        raise Obstacle(f"Change the policy to {new!r} by hand.", made.site if made else None)
    patch, node = named[0]
    statement = patch.source.statement(node)
    name = patches.names.called(getattr(statement, "value", None))
    if new != _FLOAT32 or not isinstance(statement, ast.Expr):
        patch.replace(patch.source.span(node), patch.literal(new))
        return
    patch.remove(statement)
    patches.unused.extend(switch.snippets)
    for output in job.model.outputs if name in POLICY_SETTERS else ():
        patch, call = patches.call(output.site, output.name, "Take out the last layer's dtype.")
        if output.arguments.get("dtype") == _FLOAT32 and written(call, output, "dtype"):
            set_arguments(patch, call, output, {"dtype": None})


def _first_of_model(patches: Patches, job: JobFacts) -> tuple[Patch, Any]:
    """Return the statement that begins the model, in the innermost frame that makes it all."""
    stacks = [each.stack[::-1] for each in job.model.layers]
    advice = "Set the mixed-precision policy by hand, ahead of the model's first layer."
    if not stacks:
        raise Obstacle(advice, None)
    depth = 0
    while all(len(x) > depth + 1 and x[depth] == stacks[0][depth] for x in stacks):
        depth += 1
    site = stacks[0][depth]
    source = patches[site.file].source
    around = [x for x in source.nodes if isinstance(x, ast.stmt) and _holds(x, site)]
    return patches[site.file], source.outside_loops(around[-1])


def _holds(node: Any, site: Site) -> bool:
    return node.lineno <= site.line <= node.end_lineno


def _around_compile(patches: Patches, job: JobFacts, statement: Statement) -> Patch:
    text = statement.text.format(model="model", optimizer="optimizer")
    advice = f"Add this by hand, once the model is made: {text}"
    if job.compile and (job.fit or (job.step and job.step.on_batch)):
        patch, node = patches.call(job.compile.site, "compile", advice)
        receiver = getattr(node.func, "value", None)
        inherited = callee(receiver) == "super"
        if receiver is None or not (inherited or isinstance(receiver, ast.Name | ast.Attribute)):
            raise Obstacle(advice, job.compile.site)
        model = "self" if inherited else patch.source.code(receiver)
        code = patch.styled(statement.text, statement.imports).format(
            model=model, optimizer=f"{model}.optimizer"
        )
        place = patch.before if statement.when == "built" else patch.after
        place(patch.source.statement(node), code)
        return patch
    made = job.model.optimizer if "{optimizer}" in statement.text else job.model.made
    patch, assignment = _assignment(patches, made, advice)
    name = patch.source.code(assignment.targets[0])
    code = patch.styled(statement.text, statement.imports).format(model=name, optimizer=name)
    adds = [x for x in patch.source.calls if patch.source.code(x.func) == f"{name}.add"]
    last = max(adds, key=lambda call: call.lineno, default=None)
    patch.after(patch.source.outside_loops(last) if last else assignment, code)
    return patch


def _assignment(patches: Patches, made: Call | None, advice: str) -> tuple[Patch, ast.Assign]:
    """Return the statement that names what a call made, also through a function's return."""
    for at, site in enumerate(made.stack if made else ()):
        patch, node = patches.call(site, made.name if made and not at else "", advice)
        parent = patch.source.parent(node)
        if isinstance(parent, ast.Assign):
            return patch, parent
        if not isinstance(parent, ast.Return):
            break
    raise Obstacle(advice, made.site if made else None)
