"""Settings of `compile` that are made by a statement, since Keras saves that call's arguments."""

import ast
from typing import Any

from workbench.edit.grouping import stated_count
from workbench.edit.model import add_statement
from workbench.edit.parsed import callee
from workbench.edit.patch import Patches
from workbench.outline.dialect import FITS
from workbench.outline.job import JobFacts
from workbench.outline.outline import Statement


def attributes(job: JobFacts) -> dict[str, Any]:
    """Return the arguments of `compile` that can also be assigned, with Keras's defaults."""
    return {"jit_compile": job.dialect.usual_jit, "run_eagerly": False}


def stated_settings(patches: Patches, job: JobFacts) -> dict[str, Any]:
    """Return the settings whose statements override the arguments of `compile`."""
    nodes = {"steps_per_execution": stated_count(patches, job)}
    for name in attributes(job):
        if assignment := _assignment(patches, job, name):
            nodes[name] = assignment.value
    values = {name: patches.names.value(node) for name, node in nodes.items()}
    return {name: node.value for name, node in values.items() if isinstance(node, ast.Constant)}


def set_attribute(patches: Patches, job: JobFacts, name: str, value: bool | str) -> bool:
    """Assign to the model's attribute where it may be saved. Tell whether that settles it."""
    written = (job.compile.arguments if job.compile else {}).get(name)
    written = attributes(job)[name] if written is None else written
    as_compiled = value == written or (written, value, job.hardware.gpu) == ("auto", False, None)
    if assignment := _assignment(patches, job, name):
        if as_compiled or value == "auto":  # which only `compile` understands
            patches.of(assignment).remove(assignment)
            return as_compiled
        patches.replace(assignment.value, repr(value))
        return True
    if value == "auto" or not job.compile or not job.saves_model:
        return False
    if name == "jit_compile" and not job.dialect.assigns_jit:  # nor does it save the argument
        return False
    add_statement(patches, job, Statement("compiled", f"{{model}}.{name} = {value}"))
    return True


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
        if any(callee(each) in ("compile", *FITS, "fit_on_features") for each in ast.walk(later)):
            break
    return None
