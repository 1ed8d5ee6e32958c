"""Compares two outlines, and edits the user's source wherever they differ."""

import ast
from collections.abc import Iterator, Mapping
from typing import Any

from workbench.edit import model
from workbench.edit.arguments import set_arguments
from workbench.edit.batch_size import set_batch_size
from workbench.edit.calls import edit_call
from workbench.edit.environment import settings_in
from workbench.edit.feeding import edit_fed_data
from workbench.edit.grouping import set_steps_per_execution
from workbench.edit.parsed import callee
from workbench.edit.patch import Patches
from workbench.edit.records import set_records
from workbench.edit.reordering import as_reordered, reorder
from workbench.edit.settings import attributes, set_attribute
from workbench.edit.splitting import split_functions
from workbench.edit.stages import PipelineEditor, cut_link, same
from workbench.edit.step import set_tracing
from workbench.edit.tracing import check_functions
from workbench.outline.code import Call, Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.stages import Stage

# The parts of an outline that only a generated script can state.
GENERATED_ONLY = ("strategy", "in_step", "model_arguments", "dataset_arguments", "ramps")


def edited(texts: Mapping[str, str], *loops: tuple[Outline, Outline]) -> dict[str, str]:
    """Return the texts of the files that must change. Raises an Obstacle where it cannot.

    Each loop is given by its outlines before and after. An edit that several want is made once.
    """
    patches = Patches(texts, loops[0][0].job)
    for before, after in loops:
        _edit_loop(patches, before, after)
    return patches.changed()


def _edit_loop(patches: Patches, before: Outline, after: Outline) -> None:
    job = before.job
    for part in GENERATED_ONLY:
        if getattr(before, part) != getattr(after, part):
            raise Obstacle(
                "This knob changes a part of the job that cannot be changed by editing your script."
            )
    patches.unused.extend(after.unused)
    if after.storage.sharded != before.storage.sharded:
        set_records(patches, job, after.storage.sharded)
    split_functions(patches, after)
    _edit_batch_size(patches, before, after)
    _edit_pipelines(patches, job, before, after)
    as_code = edit_fed_data(patches, job, before, after)
    _give(patches, job, job.fit, _changes(before.fit, after.fit) | as_code)
    if after.optimizer.rate != before.optimizer.rate and after.optimizer.rate is not None:
        model.set_learning_rate(patches, job, after.optimizer.rate)
    for statement in (*after.removed, *after.statements):
        model.remove_calls(patches, statement)
    if job.runs_functions_eagerly and not after.runs_functions_eagerly:
        check_functions(patches, job)
    for statement in after.statements:
        model.add_statement(patches, job, statement)
    if after.policy != before.policy:
        model.set_policy(patches, job, before.policy, after.policy)
    for name, value in _changes(before.environment, after.environment).items():
        _set_variable(patches, name, value)
    if changes := _changes(before.compile, after.compile):
        if job.step and not job.step.on_batch:
            compiles = after.compile["jit_compile"] is True
            set_tracing(patches, job, compiles or not after.compile["run_eagerly"], compiles)
        else:
            _edit_compile(patches, after, changes)
    for edit in after.call_edits:  # last, since these take along what the others made of arguments
        edit_call(patches, edit)


def _edit_compile(patches: Patches, after: Outline, changes: dict[str, Any]) -> None:
    job, count = after.job, changes.get("steps_per_execution")
    if count and set_steps_per_execution(patches, after, count):
        del changes["steps_per_execution"]
    for name in attributes(job):
        if name in changes and set_attribute(patches, job, name, changes[name]):
            del changes[name]
    _give(patches, job, job.compile, _without_defaults(changes, job))


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    return {name: new.get(name) for name in {**old, **new} if old.get(name) != new.get(name)}


def _without_defaults(changes: dict[str, Any], job: JobFacts) -> dict[str, Any]:
    """Return the changes, with None for an argument that returns to Keras's default."""
    defaults = {**attributes(job), "steps_per_execution": 1}
    if not job.hardware.gpu and changes.get("jit_compile") is False:
        defaults["jit_compile"] = False  # which is what "auto" comes to on a CPU
    return {k: None if k in defaults and v == defaults[k] else v for k, v in changes.items()}


def _give(patches: Patches, job: JobFacts, call: Call | None, changes: Mapping[str, Any]) -> None:
    """Set the arguments of a captured call, but for its batch size."""
    if not (changes := {name: value for name, value in changes.items() if name != "batch_size"}):
        return
    listed = ", ".join(f"{name}={value!r}" for name, value in changes.items() if value is not None)
    if call is None:
        raise Obstacle(f"Compile the model in your script, with {listed}.", job.loop_site)
    patch, node = patches.call(call.site, call.name, f"Give this call {listed}.")
    set_arguments(patch, node, call, changes)


def _changed_stages(before: Outline, after: Outline) -> Iterator[tuple[Stage, dict[str, Any]]]:
    """Yield each of the user's stages whose arguments change, with those changes."""
    for old, new in ((before.train, after.train), (before.validation, after.validation)):
        for stage in old:
            now = next((each for each in new if same(stage, each)), stage)
            changes = _changes(stage.arguments, now.arguments)
            changes.pop("workers", None)  # set where `fit` gets the data
            if changes:
                yield now, changes


def _edit_batch_size(patches: Patches, before: Outline, after: Outline) -> None:
    changed = [(stage.call, changes) for stage, changes in _changed_stages(before, after)]
    if fit := before.job.fit:
        changed.append((fit, _changes(before.fit, after.fit)))
    if sizes := [(call, each["batch_size"]) for call, each in changed if "batch_size" in each]:
        set_batch_size(patches, before.job, sizes)


def _edit_pipelines(patches: Patches, job: JobFacts, before: Outline, after: Outline) -> None:
    pairs = [(before.train, after.train), (before.validation, after.validation)]
    for stage, changes in _changed_stages(before, after):
        patch = patches.call(stage.site, stage.call.name, "Change this call by hand.")[0]
        _give(patches, job, stage.call, {k: patch.tunable(v) for k, v in changes.items()})
        for snippet in stage.snippets:
            patch.define(snippet)
    rest = [(as_reordered(old, new), tuple(x for x in new if not x.at_use)) for old, new in pairs]
    editors = [PipelineEditor(patches, job, training, rest) for training in (True, False)]
    options = _changes(before.data_options, after.data_options)
    ending = ""
    if options and job.train.is_tf_data:
        ending = _set_options(patches, editors[0], options, after.usual_options)
    editors[0].edit(ending)
    editors[1].edit()
    reorder(patches, pairs)


def _set_options(
    patches: Patches, editor: PipelineEditor, options: dict[str, Any], usual: Mapping[str, Any]
) -> str:
    """Change the options that the script sets. Return the call that applies the others."""
    new, dead = {}, []
    for path, value in options.items():
        found = list(_assignments(patches, path))
        for node in found:
            if value == usual.get(path):
                dead.append(node)
            else:
                patches.replace(node.value, repr(value))
        if not found:
            new[path] = value
    _remove_options(patches, dead)
    if not new:
        return ""
    patch, node = editor.use()
    name = patch.source.fresh_name("options")
    lines = [f"{name} = tf.data.Options()", *(f"{name}.{k} = {v!r}" for k, v in new.items())]
    patch.before(patch.source.outside_loops(node), patch.styled("\n".join(lines)))
    return f".with_options({name})"


def _assignments(patches: Patches, path: str) -> Iterator[ast.Assign]:
    """Yield the statements that set this option on an object made by tf.data.Options()."""
    names = patches.names
    for made in names.calls("tensorflow.data.Options"):
        for variable in getattr(names.parent(made), "targets", ()):
            for node in map(names.file_of(made).statement, names.references(variable)):
                target = ast.unparse(node.targets[0]) if isinstance(node, ast.Assign) else ""
                if target == f"{ast.unparse(variable)}.{path}":
                    yield node


def _remove_options(patches: Patches, dead: list[ast.Assign]) -> None:
    """Remove these settings. With its last one an Options object goes too, and its use."""
    names = patches.names
    for node in dead:
        patch = patches.of(node)
        name = next(x for x in ast.walk(node.targets[0]) if isinstance(x, ast.Name))
        made = names.definition(name)
        rest = [x for x in names.references(made) if patch.source.statement(x) not in dead]
        if made and all(callee(names.parent(x)) == "with_options" for x in rest):
            patch.remove(names.parent(made))
            for each in rest:
                cut_link(patches.of(each), names.parent(each))
        patch.remove(node)


def _set_variable(patches: Patches, name: str, value: str | None) -> None:
    """Set an environment variable ahead of TensorFlow's import, and nowhere else."""
    main, placed = patches.main, value is None
    for patch in patches:
        for statement, variable, given in settings_in(patches.names, patch.source.nodes):
            early = patch is main and statement.lineno < main.header.loading_line
            if variable == name and early and value and isinstance(statement, ast.Assign):
                patch.replace(patch.source.span(given), patch.literal(value))
                placed = placed or statement in patch.source.tree.body
            elif variable == name:
                patch.remove(statement)
    if not placed:
        module = main.header.name_for("import os", above=main.header.loading_line)
        main.header.variables.append(main.styled(f'{module}.environ["{name}"] = "{value}"'))
