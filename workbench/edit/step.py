"""Puts a hand-written step under tf.function, or takes it out again."""

import ast
import contextlib
import textwrap
from typing import Any

from workbench.edit.arguments import set_arguments
from workbench.edit.parsed import LOOPS, ParsedFile, callee, names_in
from workbench.edit.patch import Patch, Patches
from workbench.edit.tracing import check_traceable, check_unchanging
from workbench.outline.code import Call, Code, Obstacle
from workbench.outline.job import CustomLoop, JobFacts, StepFunction

_UPDATES = ("apply_gradients", "apply", "minimize", "assign_sub", "assign_add", "assign")
_JUMPS = (ast.Break, ast.Continue, ast.Return, ast.Yield)


def set_tracing(patches: Patches, job: JobFacts, traced: bool, jit_compile: bool) -> None:
    step = job.step
    assert step
    jit = _jit_argument(job) if jit_compile else None
    if step.traced:
        _change(patches, step.traced, traced, jit)
        return
    if not traced:
        return
    if not step.stack:
        raise Obstacle("No step of this loop was seen to take gradients.", step.loop)
    options = {"jit_compile": jit, "reduce_retracing": job.train.varying_shapes}
    given = ", ".join(f"{name}={value}" for name, value in options.items() if value)
    decorator = f"@tf.function({given})" if given else "@tf.function"
    if step.functions and not _updates(patches, step.functions[0]):
        # It only gives the gradients, and the update beside it costs as much.
        with contextlib.suppress(Obstacle):
            _lift(patches, job, step, decorator)
            return
    refusals = []
    for function in step.functions:
        try:
            _decorate(patches, job, function, decorator)
            return
        except Obstacle as refusal:
            refusals.append(refusal)
    if refusals:
        raise refusals[-1]
    _lift(patches, job, step, decorator)


def _jit_argument(job: JobFacts) -> str:
    """Return the code that turns XLA on. On a GPU it cannot compile cuDNN's recurrent kernels."""
    # The step may also run other models than the one that was described.
    made = {call.name.rpartition(".")[2] for call in job.source.calls}
    if job.model.suits_cudnn or (not job.model.without_cudnn and made & {"LSTM", "GRU"}):
        return 'not tf.config.list_physical_devices("GPU")'
    return "True"


def _definition(patches: Patches, function: StepFunction) -> tuple[Patch, ast.FunctionDef]:
    patch = patches[function.site.file]
    for node in patch.source.nodes:
        if isinstance(node, ast.FunctionDef):
            lines = (node.lineno, *(each.lineno for each in node.decorator_list))
            if node.name == function.name and function.site.line in lines:
                return patch, node
    raise Obstacle("Make the step a function of its own, with def.", function.site)


def _updates(patches: Patches, function: StepFunction) -> bool:
    return any(callee(x) in _UPDATES for x in ast.walk(_definition(patches, function)[1]))


def _change(patches: Patches, function: StepFunction, traced: bool, jit: str | None) -> None:
    patch, node = _definition(patches, function)
    source = patch.source
    functions = {getattr(each, "func", each): each for each in node.decorator_list}
    found = [x for f, x in functions.items() if patches.names.qualified(f) == "tensorflow.function"]
    if not found:
        raise Obstacle("Change the tf.function around this step by hand.", function.site)
    decorator = found[0]
    if not traced:
        patch.replace(source.whole_lines(decorator), "")
    elif not isinstance(decorator, ast.Call):
        patch.insert(source.span(decorator)[1], patch.styled(f"(jit_compile={jit})") if jit else "")
    elif not jit and [each.arg for each in decorator.keywords] == ["jit_compile"]:
        patch.replace((source.span(decorator.func)[1], source.span(decorator)[1]), "")
    else:
        set_arguments(patch, decorator, Call("function"), {"jit_compile": jit and Code(jit)})


def _decorate(patches: Patches, job: JobFacts, function: StepFunction, decorator: str) -> None:
    assert job.step
    patch, node = _definition(patches, function)
    source = patch.source
    if function.varying:
        advice = (
            f"{function.varying[0]} gets a new Python value in each step, and each would trace "
            "the step again. Pass it as a tensor."
        )
        raise Obstacle(advice, function.site)
    check_traceable(patches, source, node.body, job.model.own_classes)
    own = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    outer = set(names_in(*node.body)) - own - set(names_in(*node.body, context=ast.Store))
    loops = [x for x in source.nodes if isinstance(x, LOOPS)]
    for loop in (x for x in loops if source.scope(x) in (source.tree, source.scope(node))):
        if node not in ast.walk(loop) and {*patches.names.references(node)} & {*ast.walk(loop)}:
            _check_constant(source, node.body, outer & set(names_in(loop, context=ast.Store)))
    check_unchanging(patches, source, node.body, job)
    _check_one_model(patches, node)
    line = source.whole_lines(node)[0] if not node.decorator_list else None
    start = source.line_around(source.span(node)[0])[0] if line is None else line
    patch.insert(start, f"{source.margin(node)}{patch.styled(decorator)}\n")


def _check_constant(source: ParsedFile, body: list[Any], changing: set[str]) -> None:
    for node in (x for statement in body for x in ast.walk(statement)):
        if isinstance(node, ast.Name) and node.id in changing:
            advice = (
                f"{node.id} changes as training goes on, and a traced step would keep its first "
                "value. Make it a tf.Variable, or pass it as a tensor."
            )
            raise Obstacle(advice, source.site(node))


def _check_one_model(patches: Patches, function: ast.FunctionDef) -> None:
    """Refuse a step with several optimizers: only its first trace may make variables."""
    names = [each.arg for each in function.args.args]
    position = next((at for at, name in enumerate(names) if name.startswith("opt")), None)
    calls = [
        (patches.of(x).source, x) for x in patches.names.calls(function.name, f".{function.name}")
    ]
    given = {
        source.code(call.args[position]): source.site(call)
        for source, call in calls
        if position is not None and position < len(call.args)
    }
    if len(given) > 1:
        advice = "This step serves several optimizers. Wrap it in a tf.function for each of them."
        raise Obstacle(advice, list(given.values())[-1])


def _lift(patches: Patches, job: JobFacts, step: CustomLoop, decorator: str) -> None:
    """Move the statements from the tape to the update into a function ahead of the loops."""
    advice = "Move the step into a function, and put @tf.function on that."
    called = step.functions[0].name if step.functions else "gradient"
    patch, gradient = patches.call(step.stack[len(step.functions)], called, advice)
    source = patch.source
    loop = next((x for x in source.ancestors(gradient) if isinstance(x, LOOPS)), None)
    body = loop.body if loop else []

    def calling(*names: str) -> list[int]:
        calls = {x for x in source.calls if {callee(x), patches.names.called(x)} & {*names}}
        return [at for at, x in enumerate(body) if calls & {*ast.walk(x)}]

    tapes, updates = calling("tensorflow.GradientTape", called), calling(*_UPDATES)
    if not tapes or not updates or updates[-1] < tapes[0]:
        raise Obstacle(advice, step.stack[0])
    last = updates[-1]
    while last + 1 in calling("update_state") and isinstance(body[last + 1], ast.Expr):
        last += 1
    lifted = body[tapes[0] : last + 1]
    inside = [x for statement in lifted for x in ast.walk(statement)]
    if jump := next((x for x in inside if isinstance(x, _JUMPS)), None):
        raise Obstacle(f"This line exits the training step early. {advice}", source.site(jump))
    check_traceable(patches, source, lifted, job.model.own_classes)

    outermost = source.outside_loops(gradient)
    assigned = names_in(*lifted, context=ast.Store)
    changing = set(names_in(outermost, context=ast.Store))
    inputs = [name for name in _read_first(lifted) if name in changing]
    carried = {name for name in inputs if name in assigned}
    _check_constant(source, lifted, {x for x in inputs if x not in step.tensors} | carried)
    check_unchanging(patches, source, lifted, job)
    others = [x for x in ast.walk(source.scope(gradient)) if isinstance(x, ast.Name)]
    scopes = (source.scope(gradient),)
    read = {
        x.id
        for x in set(others) - set(inside)
        if isinstance(x.ctx, ast.Load)
        and source.scope(x) in scopes
        and x.lineno >= outermost.lineno
    }
    outputs = [name for name in assigned if name in read and name in step.tensors]
    later = {name for name in assigned if name in read and name not in outputs}
    tapes_made = [
        x.optional_vars for x in inside if isinstance(x, ast.withitem) and x.optional_vars
    ]
    outputs += [
        x for x in assigned if x in later and x not in names_in(*tapes_made, context=ast.Store)
    ]

    name = patch.source.fresh_name("train_step")
    call = f"{name}({', '.join(inputs)})"
    span = source.whole_lines(lifted[0], lifted[-1])
    margin = source.margin(lifted[0])
    lines = patch.cut(span).rstrip().splitlines()
    code = textwrap.indent("\n".join(x.removeprefix(margin) for x in lines), source.indent)
    if outputs:
        code += f"\n{source.indent}return {', '.join(outputs)}"
    patch.before(outermost, f"{patch.styled(decorator)}\ndef {call}:\n{code}\n")
    result = f"{', '.join(outputs)} = " if outputs else ""
    patch.insert(span[0], f"{margin}{result}{call}\n")


def _read_first(body: list[Any]) -> list[str]:
    """Return the names whose values come from outside these statements."""
    found: dict[str, None] = {}
    assigned: set[str] = set()

    def visit(node: ast.AST) -> None:
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Name):
            if isinstance(node.ctx, ast.Store):
                assigned.add(node.id)
            elif node.id not in assigned:
                found[node.id] = None
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            children = [ast.Name(node.target.id, ast.Load()), node.value]
        elif isinstance(node, ast.Assign):
            children = [node.value, *node.targets]
        elif isinstance(node, ast.ListComp | ast.GeneratorExp):
            children = [*node.generators, node.elt]
        for child in children:
            visit(child)

    for statement in body:
        visit(statement)
    return list(found)
