"""Finds what would make code act otherwise under tf.function than it does eagerly."""

import ast
from collections.abc import Iterator
from typing import Any

from workbench.edit.parsed import LOOPS, ParsedFile, Unplaceable, callee, names_in
from workbench.edit.patch import Patches
from workbench.outline.captured import Captured

_READS_VALUES = ("numpy", "item", "tolist", "predict", "train_on_batch")
_CONVERTS = ("float", "int", "bool", "str")
_ACTS = ("print", "open", "input", "next")
_MUTATES = ("append", "extend", "insert", "pop", "write", "info", "debug", "warning", "log")
_MUTATES_TOO = ("update", "add", "set_postfix", "set_description")
_VARIABLES = ("learning_rate", "lr")  # setting these assigns to a variable
_TENSOR_MODULES = ("tensorflow", "keras")
_PYTHON_MODULES = ("random", "time", "datetime", "logging", "wandb", "matplotlib", "os", "sys")


def check_traceable(
    patches: Patches, source: ParsedFile, body: list[Any], own: tuple[str, ...]
) -> None:
    """Raises with the first such line in `body`, in what it calls, or in the `own` layers."""
    for where, statements in _reached(patches, source, body, own):
        for node, why in _obstacles(where, statements):
            raise Unplaceable(f"{why} Move it out of the step.", where.site(node))


def check_unchanging(
    patches: Patches, source: ParsedFile, body: list[Any], captured: Captured
) -> None:
    """Raises where the loops change a Python value that the step reads, which tracing would fix."""
    assert captured.step
    reached = list(_reached(patches, source, body, captured.model.own_classes))
    inside = {x for _, statements in reached for each in statements for x in ast.walk(each)}
    attributes = {x.attr for x in inside if isinstance(x, ast.Attribute)} | {"trainable"}
    indexed = {ast.unparse(x.value) for x in inside if isinstance(x, ast.Subscript)}
    for site in filter(None, (captured.step.loop, captured.step.epoch_loop)):
        where = patches[site.file].source
        loops = [x for x in where.nodes if isinstance(x, LOOPS) and x.lineno == site.line]
        for node in (x for loop in loops for x in ast.walk(loop) if x not in inside):
            if not isinstance(getattr(node, "ctx", None), ast.Store):
                continue
            if isinstance(node, ast.Attribute):
                read = node.attr in attributes and node.attr not in _VARIABLES
            elif isinstance(node, ast.Subscript):
                read = ast.unparse(node.value) in indexed
            else:
                helpers = (x for owner, x in reached[1:] if owner is where)
                read = isinstance(node, ast.Name) and any(_sees(where, x, node) for x in helpers)
            if read:
                advice = (
                    f"A traced step would not see this change of {where.code(node)}. Keep the "
                    "value in a tf.Variable, or trace the step anew after each change."
                )
                raise Unplaceable(advice, where.site(node))


def _sees(source: ParsedFile, body: list[Any], stored: ast.Name) -> bool:
    """Whether the function with this body reads that very variable."""
    function = source.parent(body[0])
    own = {x.arg for x in ast.walk(function.args) if isinstance(x, ast.arg)}
    free = set(names_in(*body)) - own - set(names_in(*body, context=ast.Store))
    return stored.id in free and source.scope(stored) in (source.tree, *source.ancestors(function))


def _reached(
    patches: Patches, source: ParsedFile, body: list[Any], own: tuple[str, ...]
) -> Iterator[tuple[ParsedFile, list[Any]]]:
    """`body` first, and then the bodies of the user's layers and functions that it runs."""
    definitions = [
        (patch.source, node)
        for patch in patches
        for node in patch.source.nodes
        if isinstance(node, ast.FunctionDef)
    ]
    layers = [
        (where, node.body)
        for where, node in definitions
        if node.name == "call" and getattr(where.parent(node), "name", "") in own
    ]
    waiting, seen = [(source, body), *layers], set[str]()
    while waiting:
        source, body = waiting.pop(0)
        yield source, body
        called = {callee(x) for each in body for x in ast.walk(each) if _is_own_call(source, x)}
        waiting += [(where, x.body) for where, x in definitions if x.name in called - seen]
        seen |= called


def _obstacles(source: ParsedFile, body: list[Any]) -> Iterator[tuple[ast.AST, str]]:
    local = set(names_in(*body, context=ast.Store))
    for node in (x for statement in body for x in ast.walk(statement)):
        once = "would run only once, while the step is traced."
        if isinstance(node, ast.Global | ast.Nonlocal):
            yield node, f"Changing {node.names[0]} {once}"
        elif isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
            if _root(node) not in local:
                yield node, f"Setting {source.code(node)} {once}"
        elif isinstance(node, ast.Call):
            name, code = callee(node), source.code(node.func)
            module = _module(source, _root(node.func))
            is_method = isinstance(node.func, ast.Attribute)
            constant = not any(names_in(each) for each in node.args)
            if module in _TENSOR_MODULES:
                continue
            if is_method and name in _READS_VALUES:
                yield node, f".{name}() needs a value, which a tensor in a graph does not have."
            elif (
                not is_method
                and name in _CONVERTS
                and not constant
                and "shape" not in source.code(node)
            ):
                yield node, f"{name}() needs a value, which a tensor in a graph does not have."
            elif module in _PYTHON_MODULES or (module == "numpy" and "random" in code):
                yield node, f"{code}() {once}"
            elif module in ("numpy", "scipy", "sklearn") and not constant:
                yield node, f"{code}() cannot take a tensor in a graph."
            elif not is_method and name in _ACTS:
                yield node, f"{name}() {once}"
            elif is_method and not module and _root(node.func) not in local:
                draws = _root(node.func) in ("rng", "random_state") or ".rng." in code
                if draws or name in _MUTATES or name in _MUTATES_TOO:
                    yield node, f"{code}() {once}"


def _is_own_call(source: ParsedFile, node: Any) -> bool:
    if not isinstance(node, ast.Call):
        return False
    return _module(source, _root(node.func)) not in (*_TENSOR_MODULES, "numpy")


def _root(node: Any) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return getattr(node, "id", "")


def _module(source: ParsedFile, name: str) -> str:
    """The package that a name was imported from."""
    for node in source.nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                if name == (alias.asname or alias.name.split(".")[0]):
                    return (getattr(node, "module", None) or alias.name).split(".")[0]
    return ""
