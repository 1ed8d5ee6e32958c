"""Changes a batch size or a learning rate where the user set it, and changes nothing else."""

import ast
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from workbench.edit import flow
from workbench.edit.arguments import set_arguments, written
from workbench.edit.parsed import callee
from workbench.edit.patch import Patches
from workbench.outline.code import Call, Obstacle, Site
from workbench.outline.job import JobFacts

STEP_COUNTS = ("steps_per_epoch", "validation_steps")
_BATCH_METHODS = (".batch", ".padded_batch", ".ragged_batch", ".rebatch", ".shuffle", ".prefetch")
_NUMBER = r"\d+(?:_\d+)*(?:\.\d*)?(?:[eE][-+]?\d+)?"
_SHOWING = ("builtins.print", "builtins.str", ".format", "logging.info", ".info")


def set_batch_size(patches: Patches, job: JobFacts, calls: list[tuple[Call, int]]) -> None:
    """Give each of these calls its size. Refused unless the steps of an epoch follow."""
    names, followers = patches.names, set[ast.AST]()
    layers = {patches.find(each.site, each.name) for each in job.model.layers}

    def follows(use: flow.Use) -> bool:
        if use.call in layers - {None} and use.parameter != "batch_size":
            return False
        is_size = use.parameter in ("batch_size", "validation_batch_size")
        first = use.call and use.node in use.call.args[:1]
        batches = names.called(use.call) in _BATCH_METHODS and (first or use.parameter)
        if not (is_size or batches or use.divides) and _in_step(patches, job, use.node):
            advice = "The step uses the batch's size too. Change it by hand, where both get it."
            raise Obstacle(advice, names.file_of(use.node).site(use.node))
        return bool(is_size or batches or use.divides)

    for call, size in calls:
        followers |= set_number(patches, job, call, "batch_size", size, follows)
        # A loader's result may be asked for its size.
        followers |= flow.uses(names, patches.find(call.site, call.name), ("batch_size",)).reached
    fit = job.fit
    for name in (each for each in STEP_COUNTS if fit and fit.arguments.get(each)):
        assert fit
        advice = f"Change the batch size and {name} together, by hand."
        given = written(patches.call(fit.site, "fit", advice)[1], fit, name)
        origin = given and flow.sources(names, given, fit.stack)[-1][0]
        if given not in followers and names.called(origin) != "builtins.len":
            raise Obstacle(advice, calls[0][0].site)


def set_number(
    patches: Patches,
    job: JobFacts,
    call: Call,
    name: str,
    value: float,
    follows: Callable[[flow.Use], bool] = lambda _: False,
) -> set[ast.AST]:
    """Set a call's argument, at the outermost place that feeds only it and what `follows` it.

    Returns the expressions whose values change with it.
    """
    names, old = patches.names, call.arguments.get(name)
    patch, node = patches.call(call.site, call.name, f"Give this call {name}={value}.")
    given = written(node, call, name)
    if given is None:
        set_arguments(patch, node, call, {name: value})
        return set()

    def harmless(use: flow.Use) -> bool:
        shown = isinstance(names.parent(use.node), ast.FormattedValue)
        return use.node is given or shown or names.called(use.call) in _SHOWING or follows(use)

    chain = flow.sources(names, given, call.stack)
    container = max(reversed(chain), key=lambda link: len(link[1]))  # the outermost
    for source, keys in reversed(chain):
        if keys and (source, keys) != container:
            continue
        uses = flow.uses(names, source, keys)
        if not all(map(harmless, uses.ends)):
            continue
        _check_not_from_outside(patches, job, container, old)
        if keys and _set_in_config(patches, keys, old, value):
            return uses.reached
        is_dead = uses.overwritten or (isinstance(source, ast.Constant) and source.value != old)
        if not keys and (source is given or not is_dead):
            patches.of(source).replace(names.file_of(source).span(source), repr(value))
            return uses.reached
    raise AssertionError("the argument itself can always be replaced")


def _check_not_from_outside(patches: Patches, job: JobFacts, container: Any, old: Any) -> None:
    """Refuse to edit around a value that the command line or the environment gives."""
    names, (root, keys) = patches.names, container
    if not keys:
        return
    site, origin = names.file_of(root).site(root), names.qualified(root)
    where = "in args=, or after -- on the command line"
    if origin.startswith("os."):
        raise Obstacle(f"The value comes from the environment. Set {keys[0]} to another.", site)
    if origin == "sys.argv":
        raise Obstacle(f"The value is the script's argument {keys[0]}. Change it {where}.", site)
    if not (flag := flow.flag_for(names, root, keys)):
        return
    spellings = [str(getattr(each, "value", "")) for each in flag.args]
    if callee(flag) != "add_argument":
        spellings = [f"--{keys[0]}", f"-{keys[0]}"]
    words = [word.partition("=")[0] for word in job.argv if word.strip("-")]
    for spelling in spellings:
        shortened = any(word.startswith("--") and spelling.startswith(word) for word in words)
        if shortened or not spelling.startswith("-") or {spelling, f"{spelling}{old}"} & {*words}:
            advice = f"The value is given as {spelling}. Pass {spelling} another one {where}."
            raise Obstacle(advice, names.file_of(flag).site(flag))


def _set_in_config(patches: Patches, keys: flow.Keys, old: Any, new: float) -> bool:
    """Change the entry that has this key and value, in the config files that the script read."""
    key = re.escape(keys[-1]).replace("_", "[-_]")
    # The first branch passes over comments.
    entry = rf"""[#;].*|(?<![\w-]){key}["']?[ \t]*[:=]\s*["']?({_NUMBER})(?![\w.])"""
    found = []
    for file, text in patches.configs.items():
        same = [x for x in re.finditer(entry, text) if x[1] and float(x[1]) == old]
        section = keys[1:] and re.search(rf"""(?m)(^|["'\[ ]){re.escape(keys[-2])}["'\]:]""", text)
        if same[1:] and section:
            same = [x for x in same if x.start(1) > section.start()][:1]
        found += [(file, x) for x in same]
    if not found:
        return False
    file, match = found[-1]
    if found[1:]:
        places = " and ".join(str(_site(file, each)) for file, each in found)
        advice = f"{keys[-1]} is {old} at {places}. Change the one that counts, by hand."
        raise Obstacle(advice, _site(file, match))
    # Not as 1e-05, which YAML reads as a string.
    patches.config_edits[file][match.span(1)] = format(Decimal(repr(new)), "f")
    return True


def _site(file: str, match: re.Match[str]) -> Site:
    return Site(file, match.string.count("\n", 0, match.start(1)) + 1)


def _in_step(patches: Patches, job: JobFacts, node: Any) -> bool:
    """Tell whether a node stands in a hand-written loop, or in a function that its step ran."""
    if not job.step:
        return False
    file, loop = patches.names.file_of(node), job.step.loop
    functions = {(each.site.file, each.name) for each in job.step.functions}
    in_loop = loop.file == file.file and loop.line < node.lineno <= loop.end_line
    return in_loop or (file.file, getattr(file.scope(node), "name", "")) in functions
