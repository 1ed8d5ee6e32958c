"""Finds what would make code act otherwise under tf.function than it does eagerly."""

import ast
from collections.abc import Iterator
from typing import Any

from workbench.edit.names import Names
from workbench.edit.parsed import LOOPS, ParsedFile, callee, names_in
from workbench.edit.patch import Patches
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts

Bodies = list[tuple[ParsedFile, list[Any]]]
_READS_VALUES = ("numpy", "item", "tolist", "predict", "train_on_batch")
_CONVERTS = ("float", "int", "bool", "str")
_ACTS = ("print", "open", "input", "next")
_MUTATES = ("append", "extend", "insert", "pop", "write", "info", "debug", "warning", "log")
_MUTATES_TOO = ("update", "add", "set_postfix", "set_description")
_DRAWS = ("random", "rand", "randn", "randint", "integers", "choice", "permutation", "beta")
_VARIABLES = ("learning_rate", "lr")  # setting these assigns to a variable
_TENSOR_MODULES = ("tensorflow", "keras")
_PYTHON_MODULES = ("random", "time", "datetime", "logging", "wandb", "matplotlib", "os", "sys")


def check_functions(patches: Patches, job: JobFacts) -> None:
    """Name the line that needs run_functions_eagerly: in a step of Keras's, or in a tf.function."""
    names = patches.names
    for source in names.files:
        for node in (each for each in source.nodes if isinstance(each, ast.FunctionDef)):
            decorators = (names.qualified(getattr(x, "func", x)) for x in node.decorator_list)
            if node.name in job.model.own_functions or "tensorflow.function" in decorators:
                fix = (
                    "This code needs run_functions_eagerly, until it is rewritten with "
                    "TensorFlow's operations."
                )
                check_traceable(patches, source, node.body, (), fix)


def check_traceable(
    patches: Patches,
    source: ParsedFile,
    body: list[Any],
    own: tuple[str, ...],
    fix: str = "Move it out of the step.",
) -> None:
    """Refuse code that tracing would alter, in `body`, in what it calls or in the `own` layers."""
    for where, statements in _reached(patches, source, body, own):
        for node, why in _obstacles(patches.names, where, statements):
            raise Obstacle(f"{why} {fix}", where.site(node))


def check_traced_once(patches: Patches, call: ast.Call, name: str) -> None:
    """Refuse to end the retracing of a function, if that is how it sees some change."""
    functions = [
        (source, node)
        for source in patches.names.files
        for node in source.nodes
        if isinstance(node, ast.FunctionDef) and node.name == name == callee(call)
    ]
    if not functions:
        raise Obstacle(f"Pass {name} tensors by hand.", patches.of(call).source.site(call))
    run: Bodies = []  # the loops that lead to the call, with the functions that they run
    for source in patches.names.files:
        for loop in (each for each in source.nodes if isinstance(each, LOOPS)):
            bodies = list(_reached(patches, source, [loop], ()))
            if any(call in ast.walk(each) for _, body in bodies for each in body):
                run += bodies
    for source, function in functions:
        check_traceable(patches, source, function.body, ())
        reached = list(_reached(patches, source, function.body, ()))
        _check_unchanged(reached, reached, run)


def check_unchanging(patches: Patches, source: ParsedFile, body: list[Any], job: JobFacts) -> None:
    """Refuse loops that change a Python value which the step reads, and tracing would freeze."""
    assert job.step
    reached, loops = list(_reached(patches, source, body, job.model.own_classes)), []
    for site in filter(None, (job.step.loop, job.step.epoch_loop)):
        where = patches[site.file].source
        loops.append(
            (where, [x for x in where.nodes if isinstance(x, LOOPS) and x.lineno == site.line])
        )
    _check_unchanged(reached, reached[1:], loops)


def _check_unchanged(step: Bodies, readers: Bodies, around: Bodies) -> None:
    """Refuse a store in `around` to what `step` reads. Plain variables count for `readers`."""
    inside = {x for _, statements in step for each in statements for x in ast.walk(each)}
    attributes = {x.attr for x in inside if isinstance(x, ast.Attribute)} | {"trainable"}
    indexed = {ast.unparse(x.value) for x in inside if isinstance(x, ast.Subscript)}
    for where, statements in around:
        for node in (x for each in statements for x in ast.walk(each) if x not in inside):
            if not isinstance(getattr(node, "ctx", None), ast.Store):
                continue
            if isinstance(node, ast.Attribute):
                read = node.attr in attributes and node.attr not in _VARIABLES
            elif isinstance(node, ast.Subscript):
                read = ast.unparse(node.value) in indexed
            else:
                helpers = (x for owner, x in readers if owner is where)
                read = isinstance(node, ast.Name) and any(_sees(where, x, node) for x in helpers)
            if read:
                advice = (
                    f"A traced step would not see this change of {where.code(node)}. Keep the "
                    "value in a tf.Variable, or trace the step anew after each change."
                )
                raise Obstacle(advice, where.site(node))


def _sees(source: ParsedFile, body: list[Any], stored: ast.Name) -> bool:
    """Tell whether the function with this body reads that very variable."""
    read = (x for statement in body for x in ast.walk(statement) if isinstance(x, ast.Name))
    return source.scopes.variable(stored) in map(source.scopes.variable, read)


def _reached(
    patches: Patches, source: ParsedFile, body: list[Any], own: tuple[str, ...]
) -> Iterator[tuple[ParsedFile, list[Any]]]:
    """Yield `body`, and then the bodies of the user's layers and functions that it runs."""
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
    names, waiting, seen = patches.names, [(source, body), *layers], set[ast.AST]()
    while waiting:
        source, body = waiting.pop(0)
        yield source, body
        calls = [x for statement in body for x in ast.walk(statement) if isinstance(x, ast.Call)]
        # Where it is not known which function is meant, as for a method, any of that name may be.
        unknown = {callee(x) for x in calls if names.called(x)[:1] in ("", ".")}
        called = {names.function(x.func) for x in calls}
        found = [(where, x) for where, x in definitions if x in called or x.name in unknown]
        waiting += [(where, x.body) for where, x in found if x not in seen]
        seen |= {x for _, x in found}


def _obstacles(names: Names, source: ParsedFile, body: list[Any]) -> Iterator[tuple[ast.AST, str]]:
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
            full_name, is_method = names.called(node), isinstance(node.func, ast.Attribute)
            module = full_name.partition(".")[0] if "." in full_name else ""
            constant = not any(names_in(each) for each in node.args)
            if module in _TENSOR_MODULES:
                continue
            if is_method and name in _READS_VALUES:
                yield node, f".{name}() needs a value, which a tensor in a graph does not have."
            elif (
                module == "builtins"
                and name in _CONVERTS
                and not constant
                and "shape" not in source.code(node)
            ):
                yield node, f"{name}() needs a value, which a tensor in a graph does not have."
            elif module in _PYTHON_MODULES or (module == "numpy" and "random" in full_name):
                yield node, f"{code}() {once}"
            elif module in ("numpy", "scipy", "sklearn") and not constant:
                yield node, f"{code}() cannot take a tensor in a graph."
            elif module == "builtins" and name in _ACTS:
                yield node, f"{name}() {once}"
            elif is_method and not module and _root(node.func) not in local:
                maker = names.called(names.value(node.func.value))  # type: ignore[attr-defined]
                draws = maker.startswith(("numpy.random.", "random.")) or name in _DRAWS
                if draws or name in _MUTATES or name in _MUTATES_TOO:
                    yield node, f"{code}() {once}"


def _root(node: Any) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return getattr(node, "id", "")
