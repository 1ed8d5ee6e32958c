"""Edits the model's precision and its optimizer, and adds statements around it."""

import ast
from typing import Any

from workbench.edit.arguments import set_arguments, written
from workbench.edit.fit_call import fit_through
from workbench.edit.loss_scaling import set_loss_scaling
from workbench.edit.parsed import Unplaceable, callee
from workbench.edit.patch import Patch, Patches
from workbench.outline.captured import Call, Captured
from workbench.outline.outline import Code, Site, Statement, shared_snippet

SET_POLICY = "set_global_policy"
SWITCH_POLICY = "use_mixed_precision"
_FLOAT32 = "float32"


def add_statement(patches: Patches, captured: Captured, statement: Statement) -> None:
    if statement.when == "process":
        patch = patches.main
        patch.after_imports.append(patch.styled(statement.text))
    elif statement.when == "before_model":
        patch, first = _first_of_model(patches, captured)
        patch.before(first, patch.styled(statement.text))
    elif statement.when in ("built", "compiled"):
        patch = _around_compile(patches, captured, statement)
    elif statement.when == "fit":
        patch = fit_through(patches, captured, statement.text)
    else:
        fit = captured.fit.site if captured.fit else None
        raise Unplaceable(f"Add this by hand: {statement.text}", fit)
    for line in statement.imports:
        patch.need(line)
    for snippet in statement.snippets:
        patch.define(snippet)


def remove_statement(patches: Patches, statement: Statement) -> None:
    code: Any = ast.parse(statement.text.format(model="model", optimizer="optimizer")).body[0]
    for patch, call in calls_of(patches, callee(code.value)):
        if isinstance(patch.source.parent(call), ast.Expr):
            patch.remove(patch.source.parent(call))
            patch.unused.extend(statement.snippets)


def calls_of(patches: Patches, name: str) -> list[tuple[Patch, ast.Call]]:
    return [(patch, x) for patch in patches for x in patch.source.calls if callee(x) == name]


def set_policy(patches: Patches, captured: Captured, old: str, new: str) -> None:
    model = captured.model
    if "mixed_float16" in (old, new):
        set_loss_scaling(patches, captured, new == "mixed_float16")
    line = f'{SWITCH_POLICY}({{model}}, "{new}")'
    switch = Statement("built", line, (shared_snippet("mixed_precision"),))
    if old != _FLOAT32:
        _change_policy(patches, captured, old, new, switch)
        return
    sites = [each.site for each in model.layers]
    own_outputs = model.outputs and all(sites.count(each.site) == 1 for each in model.outputs)
    others = len(calls_of(patches, "Sequential") + calls_of(patches, "Model")) > 1
    if model.loaded or not own_outputs or others or calls_of(patches, SET_POLICY):
        add_statement(patches, captured, switch)  # for this model alone
        return
    line = f'keras.mixed_precision.{SET_POLICY}("{new}")'
    add_statement(patches, captured, Statement("before_model", line))
    for output in model.outputs:
        patch, node = patches.call(output.site, output.name, 'Give the last layer dtype="float32".')
        set_arguments(patch, node, output, {"dtype": _FLOAT32})


def set_learning_rate(patches: Patches, captured: Captured, rate: float) -> None:
    optimizer, compiled = captured.optimizer, captured.compile
    own_step = captured.model.custom_step  # which may ignore the optimizer that Keras made
    advice = f"Give the optimizer learning_rate={rate}."
    if optimizer and optimizer.site:
        patch, node = patches.call(optimizer.site, optimizer.name, advice)
        set_arguments(patch, node, optimizer, {"learning_rate": rate})
    elif optimizer and compiled and ("optimizer" in compiled.arguments or not own_step):
        patch, node = patches.call(compiled.site, "compile", advice)
        code = Code(f"keras.optimizers.{optimizer.name}(learning_rate={rate})")
        set_arguments(patch, node, compiled, {"optimizer": code})
    else:
        raise Unplaceable(advice, captured.model.made.site if captured.model.made else None)


def _change_policy(
    patches: Patches, captured: Captured, old: str, new: str, switch: Statement
) -> None:
    named = [
        (patch, node)
        for patch in patches
        for node in patch.source.nodes
        if isinstance(node, ast.Constant) and node.value == old
    ]
    if len(named) != 1:
        made = captured.model.made
        raise Unplaceable(f"Change the policy to {new!r} by hand.", made.site if made else None)
    patch, node = named[0]
    statement = patch.source.statement(node)
    name = callee(getattr(statement, "value", None))
    if new != _FLOAT32 or not isinstance(statement, ast.Expr):
        patch.replace(patch.source.span(node), patch.literal(new))
        return
    patch.remove(statement)
    patch.unused.extend(switch.snippets)
    for output in captured.model.outputs if name == SET_POLICY else ():
        patch, call = patches.call(output.site, output.name, "Take out the last layer's dtype.")
        if output.arguments.get("dtype") == _FLOAT32 and written(call, output, "dtype"):
            set_arguments(patch, call, output, {"dtype": None})


def _first_of_model(patches: Patches, captured: Captured) -> tuple[Patch, Any]:
    """The statement that begins to make the model, in the innermost frame that makes it all."""
    stacks = [each.stack[::-1] for each in captured.model.layers]
    advice = "Set the policy by hand, ahead of the model's first layer."
    if not stacks:
        raise Unplaceable(advice, None)
    depth = 0
    while all(len(x) > depth + 1 and x[depth] == stacks[0][depth] for x in stacks):
        depth += 1
    site = stacks[0][depth]
    source = patches[site.file].source
    around = [x for x in source.nodes if isinstance(x, ast.stmt) and _holds(x, site)]
    return patches[site.file], source.outside_loops(around[-1])


def _holds(node: Any, site: Site) -> bool:
    return node.lineno <= site.line <= node.end_lineno


def _around_compile(patches: Patches, captured: Captured, statement: Statement) -> Patch:
    text = statement.text.format(model="model", optimizer="optimizer")
    advice = f"Add this by hand, once the model is made: {text}"
    if captured.compile and (captured.fit or (captured.step and captured.step.on_batch)):
        patch, node = patches.call(captured.compile.site, "compile", advice)
        receiver = getattr(node.func, "value", None)
        inherited = callee(receiver) == "super"
        if receiver is None or not (inherited or isinstance(receiver, ast.Name | ast.Attribute)):
            raise Unplaceable(advice, captured.compile.site)
        model = "self" if inherited else patch.source.code(receiver)
        code = patch.styled(statement.text).format(model=model, optimizer=f"{model}.optimizer")
        place = patch.before if statement.when == "built" else patch.after
        place(patch.source.statement(node), code)
        return patch
    made = captured.optimizer if "{optimizer}" in statement.text else captured.model.made
    patch, assignment = _assignment(patches, made, advice)
    name = patch.source.code(assignment.targets[0])
    code = patch.styled(statement.text).format(model=name, optimizer=name)
    adds = [x for x in patch.source.calls if patch.source.code(x.func) == f"{name}.add"]
    last = max(adds, key=lambda call: call.lineno, default=None)
    patch.after(patch.source.outside_loops(last) if last else assignment, code)
    return patch


def _assignment(patches: Patches, made: Call | None, advice: str) -> tuple[Patch, ast.Assign]:
    """The statement that gives a name to what a call made, also through a function's return."""
    for at, site in enumerate(made.stack if made else ()):
        patch, node = patches.call(site, made.name if made and not at else "", advice)
        parent = patch.source.parent(node)
        if isinstance(parent, ast.Assign):
            return patch, parent
        if not isinstance(parent, ast.Return):
            break
    raise Unplaceable(advice, made.site if made else None)
