"""Settings of `compile` that are made by a statement, since Keras saves that call's arguments."""

import ast
import re
from dataclasses import replace
from typing import Any

from workbench.edit.arguments import given_arguments, set_arguments
from workbench.edit.feeding import CONDITIONAL
from workbench.edit.model import MODELS, add_statement
from workbench.edit.parsed import callee
from workbench.edit.patch import Patches
from workbench.outline.code import Call, Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Statement
from workbench.outline.snippets import shared_snippet

# The arguments of `compile` that can also be assigned, with Keras's defaults.
ATTRIBUTES = {"jit_compile": "auto", "run_eagerly": False}
GROUP_STEPS = "group_steps"
_SNIPPET = shared_snippet(GROUP_STEPS)
_PARAMETERS = ("model", "steps_per_execution")
_SAVES = re.compile(r"^\.save$|(save|log)_model$|Checkpoint$|(pickle|joblib|dill)\.dumps?$")


def stated_settings(patches: Patches, job: JobFacts) -> dict[str, Any]:
    """Return the settings whose statements override the arguments of `compile`."""
    nodes = {}
    if call := _grouping(patches, job):
        nodes["steps_per_execution"] = given_arguments(call, _PARAMETERS).get("steps_per_execution")
    for name in ATTRIBUTES:
        if assignment := _assignment(patches, job, name):
            nodes[name] = assignment.value
    values = {name: patches.names.value(node) for name, node in nodes.items()}
    return {name: node.value for name, node in values.items() if isinstance(node, ast.Constant)}


def set_steps_per_execution(patches: Patches, job: JobFacts, count: int) -> None:
    """Put a call of `group_steps` ahead of `fit`, or change or remove the one that is there."""
    if call := _grouping(patches, job):
        patch = patches.of(call)
        if count == _compiled_with(job, "steps_per_execution", 1):
            if isinstance(parent := patch.source.parent(call), ast.Expr):
                patch.remove(parent)
            else:
                patch.unwrap(call)
            patches.unused.append(_SNIPPET)
        else:
            known = Call(GROUP_STEPS, parameters=_PARAMETERS)
            set_arguments(patch, call, known, {"steps_per_execution": count})
        return
    advice = f"Give compile steps_per_execution={count} by hand, since this fit is not Keras's own."
    patch, fit = patches.call(job.fit.site if job.fit else None, "fit", advice)
    source, model = patch.source, getattr(fit.func, "value", None)
    if model is None or callee(model) == "super" or patches.names.qualified(model) in MODELS:
        raise Obstacle(advice, source.site(fit))
    is_named = not any(isinstance(each, ast.Call) for each in ast.walk(model))
    if is_named and not any(isinstance(each, CONDITIONAL) for each in source.ancestors(fit)):
        line = f"{GROUP_STEPS}({ast.unparse(model)}, steps_per_execution={count})"
        patch.before(source.statement(fit), line)
    else:
        patch.insert(source.span(model)[0], f"{GROUP_STEPS}(")
        patch.insert(source.span(model)[1], f", steps_per_execution={count})")
    patch.define(_SNIPPET)


def set_attribute(patches: Patches, job: JobFacts, name: str, value: bool | str) -> bool:
    """Assign to the model's attribute where it may be saved. Tell whether that settles it."""
    written = _compiled_with(job, name, ATTRIBUTES[name])
    as_compiled = value == written or (written, value, job.hardware.gpu) == ("auto", False, None)
    if assignment := _assignment(patches, job, name):
        if as_compiled or value == "auto":  # which only `compile` understands
            patches.of(assignment).remove(assignment)
            return as_compiled
        patches.replace(assignment.value, repr(value))
        return True
    names = [call.name for call in job.source.calls] + [each.name for each in job.callbacks]
    if value == "auto" or not job.compile or not any(map(_SAVES.search, names)):
        return False
    add_statement(patches, job, Statement("compiled", f"{{model}}.{name} = {value}"))
    return True


def without_grouping_frames(patches: Patches, job: JobFacts) -> JobFacts:
    """Return the job with its `fit` where the user calls it, and not inside `group_steps`."""
    if not job.fit:
        return job
    stack = tuple(site for site in job.fit.stack if patches.function_at(site) != GROUP_STEPS)
    return replace(job, fit=replace(job.fit, stack=stack))


def _compiled_with(job: JobFacts, name: str, default: Any) -> Any:
    return job.compile.arguments.get(name, default) if job.compile else default


def _grouping(patches: Patches, job: JobFacts) -> ast.Call | None:
    """Return the call of `group_steps` that stands ahead of this `fit`, with no other between."""
    for at, site in enumerate(job.fit.stack if job.fit else ()):
        if not (node := patches.find(site, "" if at else "fit")):
            continue
        if callee(model := getattr(node.func, "value", None)) == GROUP_STEPS:
            return model
        source = patches.of(node).source
        block = source.block(statement := source.statement(node))
        for earlier in reversed(block[: block.index(statement)]):
            if isinstance(earlier, ast.Expr) and callee(earlier.value) == GROUP_STEPS:
                return earlier.value  # type: ignore[return-value]
            if any(callee(each) in ("fit", "fit_on_features") for each in ast.walk(earlier)):
                break
    return None


def _assignment(patches: Patches, job: JobFacts, name: str) -> ast.Assign | None:
    """Return the statement that sets an attribute of the model after this `compile`."""
    node = patches.find(job.compile.site, "compile") if job.compile else None
    if not (node and isinstance(node.func, ast.Attribute)):
        return None
    model = "self" if callee(node.func.value) == "super" else ast.unparse(node.func.value)
    source = patches.of(node).source
    block = source.block(statement := source.statement(node))
    for later in block[block.index(statement) + 1 :]:
        if isinstance(later, ast.Assign) and ast.unparse(later.targets[0]) == f"{model}.{name}":
            return later
        if any(callee(each) in ("compile", "fit", "fit_on_features") for each in ast.walk(later)):
            break
    return None
