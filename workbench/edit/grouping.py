"""Sets steps_per_execution, by the shortest edit that changes nothing but one `fit`.

Given to `compile`, the number is saved with the model, and `predict` unrolls so many steps. With
`steps_per_epoch`, or a callback on each batch, what is safe is known only as the script runs.
"""

import ast
import re
from dataclasses import replace
from typing import Any

from workbench.edit.arguments import given_arguments, set_arguments
from workbench.edit.feeding import CONDITIONAL
from workbench.edit.model import MODELS
from workbench.edit.parsed import callee
from workbench.edit.patch import Patches
from workbench.outline.code import Call, Obstacle
from workbench.outline.dialect import FITS
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.snippets import shared_snippet

NAME, GROUP_STEPS = "steps_per_execution", "group_steps"
COMMENT = "  # for this fit alone"
_SNIPPET = shared_snippet(GROUP_STEPS)
_PARAMETERS = ("model", NAME)
_STEPS = {"steps_per_epoch", "validation_steps"}
_EACH_BATCH = re.compile(r"on_\w*batch_|save_freq|update_freq|profile_batch|Callback$|Logger$")


def stated_count(patches: Patches, job: JobFacts) -> Any:
    """Return the expression that gives this `fit` another number than `compile` did, if any."""
    stated = _stated(patches, job)
    if isinstance(stated, ast.Call):
        return given_arguments(stated, _PARAMETERS).get(NAME)
    return stated and stated.value


def set_steps_per_execution(patches: Patches, after: Outline, count: int) -> bool:
    """Make, change or remove the statement ahead of `fit`. False leaves it to `compile`."""
    job = after.job
    compiled = job.compile.arguments.get(NAME, 1) if job.compile else 1
    if stated := _stated(patches, job):
        _restate(patches, stated, None if count == compiled else count)
        return True
    advice = f"Give compile {NAME}={count} by hand, since this fit is not Keras's own."
    patch, fit = patches.fit(job, advice)
    source, model = patch.source, getattr(fit.func, "value", None)
    if model is None or callee(model) == "super" or patches.names.qualified(model) in MODELS:
        raise Obstacle(advice, source.site(fit))
    is_safe = _is_safe_on_any_data(after) and not any(each.arg is None for each in fit.keywords)
    if is_safe and job.compile and _is_only_fitted(job):
        return False
    statement, name = source.statement(fit), ast.unparse(model)
    is_named = not any(isinstance(each, ast.Call) for each in ast.walk(model))
    is_plain = is_named and not any(isinstance(x, CONDITIONAL) for x in source.ancestors(fit))
    goes_on = isinstance(statement, ast.Expr | ast.Assign)
    if is_safe and is_plain and goes_on and compiled == 1 and job.dialect.regroups:
        patch.before(statement, f"{name}.{NAME} = {count}{COMMENT}")
        patch.after(statement, f"{name}.{NAME} = 1")
        return True
    if is_plain:
        patch.before(statement, f"{GROUP_STEPS}({name}, {NAME}={count})")
    else:
        patch.insert(source.span(model)[0], f"{GROUP_STEPS}(")
        patch.insert(source.span(model)[1], f", {NAME}={count})")
    patch.define(_SNIPPET)
    return True


def without_grouping_frames(patches: Patches, job: JobFacts) -> JobFacts:
    """Return the job with its `fit` where the user calls it, and not inside `group_steps`."""
    if not job.fit:
        return job
    stack = tuple(site for site in job.fit.stack if patches.function_at(site) != GROUP_STEPS)
    return replace(job, fit=replace(job.fit, stack=stack))


def _is_safe_on_any_data(after: Outline) -> bool:
    """Tell whether nothing in the script, run or not, counts steps or acts on each batch."""
    job = after.job
    calls = [x for x in job.source.calls if x.name != "keras.callbacks.CSVLogger"]
    words = [name for name, _ in job.source.functions]
    words += [word for call in calls for word in (call.name, *call.arguments)]
    sources = {each.stages[0].kind for each in (job.train, job.validation) if each.stages}
    is_sized = sources <= {"arrays", "sequence"} and not any("_on_batch" in x for x in words)
    return (
        (job.dialect.groups_any_data or (job.dialect.groups_sized_data and is_sized))
        and not _STEPS & after.fit.keys()
        and not any(each.is_own for each in job.callbacks)
        and not any(each.when == "fit" for each in after.statements)
        and not any(".distribute." in word or _EACH_BATCH.search(word) for word in words)
    )


def _is_only_fitted(job: JobFacts) -> bool:
    """Tell whether the model is never saved, and runs only here and in a whole evaluation."""
    others: tuple[str, ...] = (
        ".fit",
        ".predict",
        "fit_on_features",
        ".fit_generator",
        ".predict_generator",
    )
    if not job.dialect.groups_any_data:  # and an evaluation's data may not tell its length
        others += (".evaluate", ".evaluate_generator")
    counts = any(call.name in others or "steps" in call.arguments for call in job.source.calls)
    return not (counts or job.saves_model)


def _restate(patches: Patches, stated: Any, count: int | None) -> None:
    patch = patches.of(stated)
    if isinstance(stated, ast.Call):
        if count:
            set_arguments(patch, stated, Call(GROUP_STEPS, parameters=_PARAMETERS), {NAME: count})
            return
        if isinstance(parent := patch.source.parent(stated), ast.Expr):
            patch.remove(parent)
        else:
            patch.unwrap(stated)
        patches.unused.append(_SNIPPET)
    elif count:
        patches.replace(stated.value, str(count))
    else:
        block = patch.source.block(stated)
        for each in [x for x in block[block.index(stated) :] if _assigns(x)][:2]:
            patch.remove(each)


def _assigns(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and getattr(statement.targets[0], "attr", "") == NAME


def _stated(patches: Patches, job: JobFacts) -> Any:
    """Return the call of `group_steps`, or the assignment, between this `fit` and any before it."""
    for at, site in enumerate(job.fit.stack if job.fit else ()):
        if not (node := patches.find(site, "" if at or not job.fit else job.fit.name)):
            continue
        if callee(model := getattr(node.func, "value", None)) == GROUP_STEPS:
            return model
        source = patches.of(node).source
        block = source.block(statement := source.statement(node))
        for earlier in reversed(block[: block.index(statement)]):
            if isinstance(earlier, ast.Expr) and callee(earlier.value) == GROUP_STEPS:
                return earlier.value
            if _assigns(earlier):  # unless it ends the grouping of an earlier fit
                return None if ast.unparse(earlier.value) == "1" else earlier
            if any(callee(each) in (*FITS, "fit_on_features") for each in ast.walk(earlier)):
                break
    return None
