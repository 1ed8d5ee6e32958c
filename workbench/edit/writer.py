"""Compares two outlines, and edits the user's source wherever they differ."""

import ast
from collections.abc import Mapping
from typing import Any

from workbench.edit import model
from workbench.edit.arguments import set_arguments, written
from workbench.edit.constants import depends_on, key_of, origin
from workbench.edit.feeding import edit_fed_data
from workbench.edit.parsed import Unplaceable, callee, names_in
from workbench.edit.patch import Patch, Patches
from workbench.edit.records import set_records
from workbench.edit.reordering import as_reordered, reorder
from workbench.edit.splitting import split_functions
from workbench.edit.stages import NOT_TF_DATA, PipelineEditor, cut_link, same
from workbench.edit.step import set_tracing
from workbench.outline.captured import Call, Captured
from workbench.outline.outline import Outline

# An argument that returns to Keras's default is taken out.
DEFAULTS = {"jit_compile": "auto", "run_eagerly": False, "steps_per_execution": 1}
# And so is an option of tf.data.
OPTION_DEFAULTS = {
    **dict.fromkeys(
        ("apply_default_optimizations", "inject_prefetch", "map_parallelization"), True
    ),
    **dict.fromkeys(("map_fusion", "filter_fusion", "map_and_filter_fusion"), False),
    "map_and_batch_fusion": False,  # as data_fusion reads a script that does not set it
    "deterministic": True,
    "private_threadpool_size": 0,
}


def edited(
    texts: Mapping[str, str], captured: Captured, before: Outline, after: Outline
) -> dict[str, str]:
    """The texts of the files that must change. Raises Unplaceable where an edit cannot be made."""
    patches = Patches(texts)
    if after.storage.sharded != before.storage.sharded:
        set_records(patches, captured, after.storage.sharded)
    split_functions(patches, after)
    _edit_pipelines(patches, captured, before, after)
    as_code = edit_fed_data(patches, captured, before, after)
    if changes := _changes(before.fit, after.fit) | as_code:
        _give(patches, captured, captured.fit, changes)
    if after.optimizer.rate != before.optimizer.rate and after.optimizer.rate is not None:
        model.set_learning_rate(patches, captured, after.optimizer.rate)
    for statement in before.statements:
        if statement not in after.statements:
            model.remove_statement(patches, statement)
    for statement in after.statements:
        if statement not in before.statements:
            model.add_statement(patches, captured, statement)
    if after.policy != before.policy:
        model.set_policy(patches, captured, before.policy, after.policy)
    for name, value in _changes(before.environment, after.environment).items():
        _set_variable(patches, name, value)
    if changes := _changes(before.compile, after.compile):
        if captured.step and not captured.step.on_batch:
            traced = not after.compile["run_eagerly"]
            set_tracing(patches, captured, traced, after.compile["jit_compile"] is True)
        else:
            _give(patches, captured, captured.compile, _without_defaults(changes, captured, after))
    return patches.changed()


def assignments(patches: Patches, ending: str) -> list[tuple[Patch, ast.Assign]]:
    """Those whose target ends so, as `ast.unparse` writes it."""
    return [
        (patch, node)
        for patch in patches
        for node in patch.source.nodes
        if isinstance(node, ast.Assign)
        and not isinstance(node.targets[0], ast.Name)
        and ast.unparse(node.targets[0]).endswith(ending)
    ]


def _changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    return {name: new.get(name) for name in {**old, **new} if old.get(name) != new.get(name)}


def _without_defaults(
    changes: dict[str, Any], captured: Captured, after: Outline
) -> dict[str, Any]:
    defaults = dict(DEFAULTS)
    if not after.situation.hardware.gpu and changes.get("jit_compile") is False:
        defaults["jit_compile"] = False  # which is what "auto" comes to on a CPU
    return {k: None if k in defaults and v == defaults[k] else v for k, v in changes.items()}


def _give(
    patches: Patches, captured: Captured, call: Call | None, changes: Mapping[str, Any]
) -> None:
    listed = ", ".join(f"{name}={value!r}" for name, value in changes.items() if value is not None)
    if call is None:
        site = captured.fit.site if captured.fit else captured.step and captured.step.loop
        raise Unplaceable(f"Compile the model in your script, with {listed}.", site or None)
    patch, node = patches.call(call.site, call.name, f"Give this call {listed}.")
    changes = dict(changes)
    if "batch_size" in changes and (given := written(node, call, "batch_size")):
        # The same name often gives steps_per_epoch, which must follow.
        old = call.arguments.get("batch_size")
        found = origin(patches, call.stack, given, old, captured.argv)
        _check_step_counts(patches, captured, call, key_of(given) if found else None)
        if found:
            found[0].replace(found[0].source.span(found[1]), repr(changes.pop("batch_size")))
    elif "batch_size" in changes:
        _check_step_counts(patches, captured, call, None)
    if changes:
        set_arguments(patch, node, call, changes)


def _check_step_counts(patches: Patches, captured: Captured, call: Call, key: str | None) -> None:
    """An epoch must keep its examples. `key` is the name whose definition gets the new size."""
    fit = captured.fit
    for name in ("steps_per_epoch", "validation_steps"):
        if not fit or not fit.arguments.get(name):
            continue
        advice = f"Change the batch size and {name} together, by hand."
        _, node = patches.call(fit.site, "fit", advice)
        given = written(node, fit, name)
        if callee(given) != "len" and not (given and depends_on(patches, given, key)):
            raise Unplaceable(advice, call.site)


def _edit_pipelines(patches: Patches, captured: Captured, before: Outline, after: Outline) -> None:
    pairs = [(before.train, after.train), (before.validation, after.validation)]
    for pipeline, (old, new) in zip((captured.train, captured.validation), pairs, strict=True):
        for stage, facts in zip(old, pipeline.facts, strict=True):
            now = next((each for each in new if same(stage, each)), stage)
            changes = _changes(stage.arguments, now.arguments)
            changes.pop("workers", None)  # set where `fit` gets the data
            if changes:
                assert stage.site
                patch = patches[stage.site.file]
                tuned = {name: patch.tunable(value) for name, value in changes.items()}
                _give(patches, captured, facts.call, tuned)
                patch.unused.extend(stage.snippets)
                for snippet in now.snippets:
                    patch.define(snippet)
    rest = [(as_reordered(old, new), tuple(x for x in new if not x.at_use)) for old, new in pairs]
    editors = [PipelineEditor(patches, captured, training, rest) for training in (True, False)]
    options = _changes(before.data_options, after.data_options)
    ending = ""
    if options and before.train[0].kind not in NOT_TF_DATA:
        ending = _set_options(patches, editors[0], options)
    editors[0].edit(ending)
    editors[1].edit()
    reorder(patches, pairs)


def _set_options(patches: Patches, editor: PipelineEditor, options: dict[str, Any]) -> str:
    """Changes those that the script sets. For the rest, gives the call that applies them."""
    new, dead = {}, []
    for path, value in options.items():
        found = assignments(patches, f".{path}")
        for patch, node in found:
            if value == OPTION_DEFAULTS.get(path.rpartition(".")[2]):
                dead.append((patch, node))
            else:
                patch.replace(patch.source.span(node.value), repr(value))
        if not found:
            new[path] = value
    _remove_options(dead)
    if not new:
        return ""
    patch, node = editor.use()
    name = patch.fresh_name("options")
    lines = [f"{name} = tf.data.Options()", *(f"{name}.{k} = {v!r}" for k, v in new.items())]
    patch.before(patch.source.outside_loops(node), patch.styled("\n".join(lines)))
    return f".with_options({name})"


def _remove_options(dead: list[tuple[Patch, ast.Assign]]) -> None:
    """With the last of its settings, an Options object goes too, and the call that applies it."""
    for patch, node in dead:
        source, (name, *_) = patch.source, names_in(node.targets[0])
        gone = [each for _, each in dead]
        uses = [x for x in ast.walk(source.scope(node)) if getattr(x, "id", None) == name]
        rest = [source.parent(x) for x in uses if source.statement(x) not in gone]
        made = [x for x in rest if isinstance(x, ast.Assign) and callee(x.value) == "Options"]
        applied = [x for x in rest if callee(x) == "with_options"]
        if made and len(made) + len(applied) == len(rest):
            patch.remove(made[0])
            for call in applied:
                cut_link(patch, call)
        patch.remove(node)


def _set_variable(patches: Patches, name: str, value: str | None) -> None:
    found = assignments(patches, f"environ[{name!r}]")
    first_import = min(
        (
            node.lineno
            for node in patches.main.source.tree.body
            if isinstance(node, ast.Import | ast.ImportFrom)
            and any(word in ast.unparse(node) for word in ("tensorflow", "keras"))
        ),
        default=0,
    )
    for patch, node in found:
        if value is not None and patch is patches.main and node.lineno < first_import:
            patch.replace(patch.source.span(node.value), patch.literal(value))
            return
        patch.remove(node)
    if value is not None:
        patch = patches.main
        patch.ahead_of_imports.append(patch.styled(f'os.environ["{name}"] = "{value}"'))
