"""Reads the outline of a script as it is written, from its text and from what a worker saw."""

import ast
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from workbench.edit import records
from workbench.edit.environment import settings_in
from workbench.edit.grouping import without_grouping_frames
from workbench.edit.names import Names
from workbench.edit.patch import Patches
from workbench.edit.settings import attributes, stated_settings
from workbench.outline.code import Call, Opaque, Site
from workbench.outline.job import JobFacts, PipelineFacts, SourceFacts
from workbench.outline.outline import Optimizer, Outline, Storage
from workbench.outline.stages import Stage


def read_outline(
    patches: Patches, job: JobFacts, wrappers: Iterable[Stage], variables: Iterable[str]
) -> Outline:
    """Return the outline, given the knobs' wrapping stages and their environment variables."""
    job = without_grouping_frames(patches, job)
    by_name = {stage.name: stage for stage in wrappers}
    train, validation = (_folded(patches, each, by_name) for each in (job.train, job.validation))
    job = replace(job, train=train, validation=validation, source=_source_facts(patches, job))
    compiled = attributes(job)
    if job.step and not job.step.on_batch:
        compiled = {"jit_compile": job.step.jit_compile, "run_eagerly": job.step.traced is None}
    else:
        given = job.compile.arguments if job.compile else {}
        compiled |= {name: value for name, value in given.items() if value is not None}
        compiled |= stated_settings(patches, job)
    if compiled["jit_compile"] == "auto" and not job.hardware.gpu:
        compiled["jit_compile"] = False
    return Outline(
        job,
        train.stages,
        validation.stages,
        data_options=train.options,
        compile=compiled,
        fit=job.fit.arguments if job.fit else {},
        policy=job.model.policy,
        environment={k: v for k, v in job.source.environment.items() if k in variables},
        batch_size=train.batch_size,
        storage=Storage(sharded=bool(patches.names.calls(*records.HELPERS))),
        optimizer=Optimizer(rate=job.model.learning_rate),
    )


def _source_facts(patches: Patches, job: JobFacts) -> SourceFacts:
    names, calls, functions, environment = patches.names, [], [], {}
    own = patches.find(job.fit.site, job.fit.name) if job.fit else None
    for file in names.files:
        for node in (each for each in file.calls if each is not own):
            arguments = {each.arg: _value(names, each.value) for each in node.keywords if each.arg}
            ends = node.end_lineno or 0, node.end_col_offset or 0
            site = Site(file.file, node.lineno, node.col_offset, *ends)
            calls.append(Call(names.called(node), (site,), arguments))
        for made in (each for each in file.nodes if isinstance(each, ast.FunctionDef)):
            functions.append((made.name, replace(file.site(made), end_line=made.end_lineno or 0)))
        for _, name, node in settings_in(names, file.nodes):
            if isinstance(name, str) and isinstance(value := _value(names, node), str):
                environment[name] = value
    return SourceFacts(tuple(calls), tuple(functions), environment)


def _value(names: Names, node: Any) -> Any:
    node = names.value(node)
    return node.value if isinstance(node, ast.Constant) else Opaque(names.called(node))


def _folded(patches: Patches, data: PipelineFacts, wrappers: dict[str, Stage]) -> PipelineFacts:
    """Replace the stages that one of our own functions made by the one that it stands for."""
    stages: list[Stage] = []
    for stage in data.stages:
        call, function = stage.call, patches.function_at(stage.call.site)
        if function in records.HELPERS:
            if not stages:  # it stands in for the user's list_files
                site = next(x for x in call.stack if patches.function_at(x) not in records.HELPERS)
                stages.append(replace(stage, kind="list_files", random=True, site=site))
            continue
        if function in wrappers:
            if stage.kind != wrappers[function].kind:
                continue
            call = Call(function, call.stack[1:])
        if wrapper := wrappers.get(call.name):
            given = {name: value for name, value in stage.arguments.items() if value}
            stage = replace(wrapper, arguments=given, site=call.site, call=call, role="")
        stages.append(stage)
    return replace(data, stages=tuple(stages))
