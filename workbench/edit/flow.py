"""Follows a value through the user's code: back to where it is set, and on to all that uses it.

It passes through variables, imports, parameters, returns, dicts, classes and command-line flags.
Within a container, `keys` is the way to it, as in `config["train"]["size"]`.
"""

import ast
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from workbench.edit.arguments import given_arguments, parameters_of
from workbench.edit.names import Names
from workbench.edit.parsed import callee
from workbench.outline.code import Site

Keys = tuple[str, ...]

ABSL_FLAGS = "absl.flags.FLAGS"
OUTSIDE = (ABSL_FLAGS, "os.environ", "os.getenv", "sys.argv")  # which hold values from outside
_PARSERS = (".parse_args", ".parse_known_args")
_CASTS = ("builtins.int", "builtins.float", "builtins.vars", "builtins.dict", "copy.deepcopy")
_ARITHMETIC = (
    *(f"builtins.{name}" for name in ("round", "max", "min", "divmod")),
    *(f"{module}.{name}" for module in ("math", "numpy") for name in ("ceil", "floor")),
)
_MUTATORS = ("update", "setdefault", "pop", "clear", "__dict__", "__setattr__", "set_default")


@dataclass(frozen=True)
class Use:
    """A place where a value ends up."""

    node: ast.AST
    call: ast.Call | None  # that it is an argument of
    parameter: str  # where its name is known
    divides: bool  # something was divided by it on the way, as examples are to count steps


@dataclass
class Uses:
    ends: list[Use] = field(default_factory=list)
    reached: set[ast.AST] = field(default_factory=set)  # the expressions that depend on it
    overwritten: bool = False  # whether a container on the way may be given another value


def sources(names: Names, node: Any, stack: tuple[Site, ...]) -> list[tuple[Any, Keys]]:
    """Return the expressions that a value comes through, `node` first.

    `stack` holds the frames that were running, and tells which caller gave a parameter.
    """
    chain: list[tuple[Any, Keys]] = []
    keys: Keys = ()
    while node is not None and (node, keys) not in chain and len(chain) < 99:
        chain.append((node, keys))
        binding = names.definition(node)
        if names.qualified(node) in OUTSIDE or names.called(node) in _PARSERS:
            flag = flag_for(names, node, keys)
            node, keys = flag and _default(flag), ()
        elif isinstance(binding, ast.arg):
            node, stack = _given(names, binding, stack)
        elif isinstance(binding, ast.ClassDef) and keys:
            members = names.file_of(binding).scopes.bindings.get((binding, keys[0]), [None])
            node, keys = None if members[1:] else names.assigned(members[0]), keys[1:]
        elif binding:
            node = names.assigned(binding) or _known_arguments(names, binding)
        elif access := _access(names, node):
            node, keys = access[0], (access[1], *keys)
        elif isinstance(node, ast.Dict) and keys and None not in node.keys:
            entries = dict(zip(map(_text, node.keys), node.values, strict=True))
            node, keys = entries.get(keys[0]), keys[1:]
        else:
            node, stack = _result(names, node), () if names.called(node) not in _CASTS else stack
    return chain


def flag_for(names: Names, root: Any, keys: Keys) -> ast.Call | None:
    """Return the call that defines the flag which `root` holds under these keys."""
    parsed = names.called(root) in _PARSERS or names.qualified(root) == ABSL_FLAGS
    calls = (call for file in names.files for call in file.calls if parsed)
    found = [call for call in calls if (_flag_name(names, call),) == keys]
    return found[0] if len(found) == 1 else None


def uses(names: Names, start: Any, keys: Keys = ()) -> Uses:
    """Find all that an expression's value, or what it holds under `keys`, is used for."""
    found, seen, waiting = Uses(), set(), [(start, keys, False)]
    while waiting:
        node, keys, divides = state = waiting.pop()
        if state in seen or len(keys) > 9:
            continue
        seen.add(state)
        if not keys:
            found.reached.add(node)
        parent = names.parent(node)
        found.overwritten |= _overwrites(names, node, keys)
        if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Div | ast.FloorDiv):
            divides = divides or node is parent.right
        call, parameter = _argument_of(names, node)
        if isinstance(parent, ast.keyword) and parent.arg is None and len(keys) == 1:
            parameter, keys = keys[0], ()  # as in f(**settings)
        onward = _onward(names, node, keys, call, parameter)
        if onward is not None:
            waiting += [(each, inner, divides) for each, inner in onward]
        elif not keys:
            found.ends.append(Use(node, call, parameter, divides))
    return found


def _onward(
    names: Names, node: Any, keys: Keys, call: Any, parameter: str
) -> list[tuple[Any, Keys]] | None:
    """Return the expressions that take a value over from this one. None is where it ends."""
    file, parent = names.file_of(node), names.parent(node)

    def readers(binding: Any) -> list[tuple[Any, Keys]]:
        found = [(each, keys) for each in names.references(binding)]
        if isinstance(owner := file.scopes.variable(binding)[0], ast.ClassDef):
            found += [(each, (binding.id, *keys)) for each in names.references(owner)]
        return found

    for outer in (parent, names.parent(parent) if isinstance(parent, ast.Attribute) else None):
        if keys and (access := _access(names, outer)) and access[0] is node:
            return [(outer, keys[1:])] if access[1] == keys[0] else []
    if targets := _targets(names, node):
        return [each for target in targets for each in readers(target)]
    if isinstance(parent, ast.arguments):
        return readers(next(k for k, v in parameters_of(names.parent(parent)).items() if v is node))
    if isinstance(parent, ast.Dict) and node in parent.values:
        key = parent.keys[parent.values.index(node)]
        return [(parent, (_text(key), *keys) if key else keys)]
    if isinstance(parent, ast.Return) and (callers := names.references(file.scope(node))):
        return [(names.parent(each), keys) for each in callers]
    if call and _flag_name(names, call) and node is _default(call):
        roots = names.calls(*_PARSERS) if callee(call) == "add_argument" else _absl_flags(names)
        return [(root, (_flag_name(names, call),)) for root in roots]
    if call and (function := names.function(call.func)):
        taken = [each for each in parameters_of(function) if each.arg == parameter]
        return [(each, keys) for each in names.references(taken[0])] if taken else None
    converts = names.called(call) in (_CASTS if keys else (*_CASTS, *_ARITHMETIC))
    makes_instance = keys and isinstance(parent, ast.Call) and node is parent.func
    if converts or makes_instance or isinstance(parent, ast.BinOp | ast.UnaryOp | ast.IfExp):
        return [(call or parent, keys)]
    return None


def _overwrites(names: Names, node: Any, keys: Keys) -> bool:
    """Tell whether this use of a variable or a container may give the value another."""
    parent = names.parent(node)
    if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
        return True
    if not keys:
        return False
    if names.called(node) in _PARSERS:
        return bool(names.calls(".set_defaults") or node.args or node.keywords)
    if isinstance(parent, ast.Subscript):
        return not isinstance(parent.ctx, ast.Load) and not _text(parent.slice)
    if isinstance(parent, ast.Call) and node is parent.func:  # a class, whose instance may differ
        given = {each.arg for each in parent.keywords}
        return bool(parent.args or given & {None, keys[0]})
    sets = names.called(parent) == "builtins.setattr" and node is parent.args[0]
    return sets or (isinstance(parent, ast.Attribute) and parent.attr in _MUTATORS)


def _access(names: Names, node: Any) -> tuple[Any, str] | None:
    """Return the container and the key in `x.key`, `x["key"]` or `x.get("key")`."""
    if isinstance(node, ast.Attribute):
        return None if node.attr == "get" else (node.value, node.attr)
    if isinstance(node, ast.Subscript):
        known = isinstance(node.slice, ast.Constant)
        return (node.value, str(node.slice.value)) if known else None  # type: ignore[attr-defined]
    if names.called(node) == "os.getenv" and node.args:
        return node.func, _text(node.args[0])
    gets = callee(node) in ("get", "getint", "getfloat") and isinstance(node.func, ast.Attribute)
    return (node.func.value, _text(node.args[0])) if gets and node.args else None


def _given(names: Names, parameter: ast.arg, stack: tuple[Site, ...]) -> tuple[Any, Any]:
    """Return what the running caller gave for a parameter, and the stack from that caller on."""
    function = names.parent(names.parent(parameter))
    for at, site in enumerate(stack[1:], 1):
        files = (file for file in names.files if file.file == site.file)
        call = next((file.call_at(site, getattr(function, "name", "")) for file in files), None)
        if call and names.function(call.func) is function:
            given = given_arguments(call, [each.arg for each in parameters_of(function)])
            default = None if None in given else parameters_of(function).get(parameter)
            return given.get(parameter.arg, default), stack[at:]
    return None, ()


def _result(names: Names, call: Any) -> Any:
    """Return the expression whose value a call gives, where that is plain."""
    if not isinstance(call, ast.Call):
        return None
    if names.called(call) in _CASTS:
        return call.args[0] if len(call.args) == 1 and not call.keywords else None
    if isinstance(names.definition(call.func), ast.ClassDef):
        return call.func
    function = names.function(call.func)
    returns = [x for x in ast.walk(function) if isinstance(x, ast.Return)] if function else []
    return returns[0].value if len(returns) == 1 else None


def _targets(names: Names, node: Any) -> list[ast.Name]:
    """Return the variables that an assignment gives this expression to."""
    statement = names.file_of(node).statement(node)
    stored = (x for x in ast.walk(statement) if isinstance(x, ast.Name))
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return []
    return [
        x
        for x in stored
        if node in (names.assigned(x), _known_arguments(names, x)) and x is not node
    ]


def _known_arguments(names: Names, target: Any) -> ast.Call | None:
    """Return the call in `target, _ = parser.parse_known_args()`."""
    pair = names.parent(target)
    value = getattr(names.parent(pair), "value", None) if isinstance(pair, ast.Tuple) else None
    return value if names.called(value) in _PARSERS and pair.elts[0] is target else None


def _argument_of(names: Names, node: Any) -> tuple[ast.Call | None, str]:
    """Return the call that a node is an argument of, and its parameter's name if that is known."""
    parent = names.parent(node)
    if isinstance(parent, ast.keyword) and isinstance(names.parent(parent), ast.Call):
        return names.parent(parent), parent.arg or ""
    if not isinstance(parent, ast.Call) or node is parent.func:
        return None, ""
    function, skipped = names.function(parent.func), 0
    if isinstance(owner := names.definition(parent.func), ast.ClassDef):
        methods = names.file_of(owner).scopes.bindings.get((owner, "__init__"), [None])
        function, skipped = methods[0], 1
    with contextlib.suppress(AttributeError, IndexError):
        return parent, list(parameters_of(function))[skipped + parent.args.index(node)].arg
    return parent, ""


def _flag_name(names: Names, call: Any) -> str:
    """Return the attribute under which a call of argparse or absl stores its flag."""
    if callee(call) == "add_argument":
        given = [_text(x.value) for x in call.keywords if x.arg == "dest"]
        spellings = sorted(map(_text, call.args), key=lambda flag: not flag.startswith("--"))
        return next(iter([*given, *spellings]), "").lstrip("-").replace("-", "_")
    defines = callee(call).startswith("DEFINE_") and names.called(call).startswith("absl.")
    return _text(call.args[0]) if defines and call.args else ""


def _default(flag: ast.Call) -> Any:
    order = () if callee(flag) == "add_argument" else ("name", "default")
    return given_arguments(flag, order).get("default")


def _absl_flags(names: Names) -> Iterator[ast.AST]:
    nodes = (x for file in names.files for x in file.nodes)
    reads = (x for x in nodes if isinstance(getattr(x, "ctx", None), ast.Load))
    return (x for x in reads if names.qualified(x) == ABSL_FLAGS)


def _text(node: Any) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
