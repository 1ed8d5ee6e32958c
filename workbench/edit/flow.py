"""Follows a value through the user's code: back to where it is set, and on to all that uses it.

It passes through variables, imports, parameters, returns, dicts, classes and command-line flags.
Within a container, `keys` is the way to it, as in `config["train"]["size"]`.
"""

import ast
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.edit import classes
from workbench.edit.arguments import given_arguments, parameters_of
from workbench.edit.names import Names
from workbench.edit.parsed import callee
from workbench.edit.scopes import bound_name
from workbench.outline.code import Site

Keys = tuple[str, ...]

ABSL_FLAGS = "absl.flags.FLAGS"
OUTSIDE = (ABSL_FLAGS, "os.environ", "os.getenv", "sys.argv")  # which hold values from outside
_PARSERS = (".parse_args", ".parse_known_args")
_CASTS = ("builtins.int", "builtins.float", "builtins.vars", "builtins.dict", "copy.deepcopy")
_ARITHMETIC = (
    *(f"builtins.{name}" for name in ("round", "max", "min", "divmod")),
    *(
        f"{module}.{name}"
        for module in ("math", "numpy", "tensorflow.math")
        for name in ("ceil", "floor")
    ),
)
_CARRIERS = (ast.BinOp, ast.UnaryOp, ast.IfExp, ast.FormattedValue, ast.JoinedStr, ast.Tuple)
_MUTATORS = ("update", "setdefault", "pop", "clear", "__dict__", "__setattr__", "set_default")


@dataclass(frozen=True)
class Use:
    """A place where a value ends up."""

    node: ast.AST
    call: ast.Call | None  # that it is an argument of
    parameter: str  # where its name is known
    operand: ast.AST  # the last expression on the way that has the value itself
    divides: bool = False  # something was divided by it, as examples are to count steps


@dataclass
class Uses:
    ends: list[Use] = field(default_factory=list)
    reached: set[ast.AST] = field(default_factory=set)  # the expressions that depend on it
    overwritten: bool = False  # whether a container on the way may be given another value


def sources(
    names: Names, node: Any, stack: tuple[Site, ...] = (), value: object = None
) -> list[tuple[Any, Keys]]:
    """Return the expressions that a value comes through, `node` first.

    `stack` holds the frames that were running, and tells which caller gave a parameter. Where a
    variable is given several constants, the `value` that it had tells which one counts.
    """
    chain: list[tuple[Any, Keys]] = []
    keys: Keys = ()
    while node is not None and (node, keys) not in chain and len(chain) < 99:
        chain.append((node, keys))
        binding = names.definition(node)
        owner = binding if isinstance(binding, ast.ClassDef) else classes.owner_of(names, binding)
        if names.qualified(node) in OUTSIDE or names.called(node) in _PARSERS:
            flag = flag_for(names, node, keys)
            node, keys = flag and _default(flag), ()
        elif owner and keys:
            node, keys = _assigned(names, classes.members(names, owner, keys[0]), value), keys[1:]
        elif isinstance(binding, ast.arg):
            node, stack = _given(names, binding, stack)
        elif bindings := names.bindings(node):
            node = _assigned(names, bindings, value)
        elif access := _access(names, node):
            node, keys = access[0], (access[1], *keys)
        elif isinstance(node, ast.Dict) and keys and None not in node.keys:
            entries = dict(zip(map(_text, node.keys), node.values, strict=True))
            node, keys = entries.get(keys[0]), keys[1:]
        else:
            node, stack = _result(names, node), stack if names.called(node) in _CASTS else ()
    return chain


def lookalikes(names: Names, chain: list[tuple[Any, Keys]]) -> list[Any]:
    """Return the expressions that may read the same value, where that cannot be followed.

    They read the variable at which the chain ends, or the same keys of an unknown container.
    """
    last, keys = chain[-1][0], max((keys for _, keys in chain), key=len)
    if not keys:
        return [each for binding in names.bindings(last) for each in names.references(binding)]
    found = []
    for node in (x for file in names.files for x in file.nodes):
        if (access := _access(names, node)) and access[1] == keys[-1]:
            _, theirs = sources(names, node)[-1]
            found += [node] if theirs and end_alike(theirs, keys) else []
    return found


def end_alike(one: Keys, other: Keys) -> bool:
    """Tell whether the shorter of two ways through a container is the end of the longer."""
    return all(map(str.__eq__, one[::-1], other[::-1]))


def flag_for(names: Names, root: Any, keys: Keys) -> ast.Call | None:
    """Return the call that defines the flag which `root` holds under these keys."""
    parsed = names.called(root) in _PARSERS or names.qualified(root) == ABSL_FLAGS
    calls = (call for file in names.files for call in file.calls if parsed)
    found = [call for call in calls if (_flag_name(names, call),) == keys]
    return found[0] if len(found) == 1 else None


def uses(
    names: Names,
    starts: Iterable[Any],
    keys: Keys = (),
    stops: Callable[[ast.Call, str], bool] = lambda *_: False,
) -> Uses:
    """Find all that these expressions' value, or what they hold under `keys`, is used for.

    It is not followed into a call and parameter that `stops` accepts.
    """
    found, seen, divided = Uses(), set(), set()
    waiting = [(start, keys, None, False) for start in starts]
    while waiting:
        node, keys, operand, divides = state = waiting.pop()
        if state in seen or len(keys) > 9:
            continue
        seen.add(state)
        if not keys:
            found.reached.add(node)
        parent = names.parent(node)
        found.overwritten |= _overwrites(names, node, keys)
        if isinstance(parent, ast.BinOp):
            operand = operand or node
            divides |= isinstance(parent.op, ast.Div | ast.FloorDiv) and node is parent.right
        call, parameter = _argument_of(names, node)
        if isinstance(parent, ast.keyword) and parent.arg is None and len(keys) == 1:
            parameter, keys = keys[0], ()  # as in f(**settings)
        stopped = call and not keys and stops(call, parameter)
        if not stopped and (onward := _onward(names, node, keys, call, parameter)) is not None:
            waiting += [(each, inner, operand, divides) for each, inner in onward]
        elif not keys:
            found.ends.append(Use(node, call, parameter, operand or node))
            divided |= {node} if divides else set()
    # So that in (n + size - 1) // size both count steps.
    found.ends = [replace(use, divides=use.node in divided) for use in found.ends]
    return found


def _onward(
    names: Names, node: Any, keys: Keys, call: Any, parameter: str
) -> list[tuple[Any, Keys]] | None:
    """Return the expressions that take a value over from this one. None is where it ends."""
    parent = names.parent(node)
    for outer in (parent, names.parent(parent) if isinstance(parent, ast.Attribute) else None):
        if keys and (access := _access(names, outer)) and access[0] is node:
            return [(outer, keys[1:])] if access[1] == keys[0] else []
    if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        return []
    if targets := _targets(names, node):
        return [each for target in targets for each in _readers(names, target, keys)]
    if isinstance(parent, ast.arguments):
        defaults = parameters_of(names.parent(parent)).items()
        return _readers(names, next(name for name, value in defaults if value is node), keys)
    if isinstance(parent, ast.Dict) and node in parent.values:
        key = parent.keys[parent.values.index(node)]
        return [(parent, (_text(key), *keys) if key else keys)]
    if isinstance(parent, ast.Return) and (
        callers := _callers(names, names.file_of(node).scope(node))
    ):
        return [(each, keys) for each in callers]
    if call and _flag_name(names, call) and node is _default(call):
        roots = names.calls(*_PARSERS) if callee(call) == "add_argument" else _absl_flags(names)
        return [(root, (_flag_name(names, call),)) for root in roots]
    for taken in classes.signature(names, call) if call else ():
        if taken.arg == parameter:
            return _readers(names, taken, keys)
    converts = names.called(call) in (_CASTS if keys else (*_CASTS, *_ARITHMETIC))
    makes_instance = keys and isinstance(parent, ast.Call) and node is parent.func
    if converts or makes_instance or isinstance(parent, _CARRIERS):
        return [(call or parent, keys)]
    return None


def _readers(names: Names, binding: Any, keys: Keys) -> list[tuple[Any, Keys]]:
    """Return what reads a variable, or an attribute of one of the user's classes."""
    owner: Any
    if isinstance(binding, ast.Attribute):
        owner, name = classes.owner_of(names, names.definition(binding.value)), binding.attr
    else:
        owner, name = names.file_of(binding).scopes.variable(binding)
    holders = classes.holders(names, owner) if isinstance(owner, ast.ClassDef) else []
    return [*((x, keys) for x in names.references(binding)), *((x, (name, *keys)) for x in holders)]


def _callers(names: Names, function: Any) -> list[ast.Call]:
    """Return the calls that run one of the user's functions or methods."""
    name, owner = getattr(function, "name", ""), names.parent(function)
    if name == "__init__" and isinstance(owner, ast.ClassDef):
        name = owner.name
    named = names.calls(name, f".{name}") if name else []
    is_method = isinstance(owner, ast.ClassDef)
    return [call for call in named if is_method or names.function(call.func) is function]


def _assigned(names: Names, bindings: list[Any], value: object) -> Any:
    """Return the expression that a variable with these bindings got this value from."""
    given: list[Any] = [names.assigned(each) or _known_arguments(names, each) for each in bindings]
    if given[1:] and all(isinstance(each, ast.Constant) for each in given):
        given = [each for each in given if each.value == value]
    return given[0] if len(given) == 1 else None


def _overwrites(names: Names, node: Any, keys: Keys) -> bool:
    """Tell whether this use of a variable or a container may give the value another."""
    parent = names.parent(node)
    if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
        return not classes.stores_on_self(names, node)  # which `sources` has weighed
    if not keys:
        return False
    if names.called(node) in _PARSERS:
        given = given_arguments(node, ("args", "namespace"))
        words = getattr(names.value(given.get("args")), "elts", None)
        return bool(names.calls(".set_defaults") or words or "namespace" in given)
    if isinstance(parent, ast.Subscript):
        return not isinstance(parent.ctx, ast.Load) and not _text(parent.slice)
    if isinstance(parent, ast.Call) and node is parent.func:  # a class, whose instance may differ
        keywords = {each.arg for each in parent.keywords}
        return not classes.signature(names, parent) and bool(
            parent.args or keywords & {None, keys[0]}
        )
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
    """Return what the running or the only caller gave for a parameter, and the stack from there."""
    function = names.parent(names.parent(parameter))
    callers = [x for x in _callers(names, function) if parameter in classes.signature(names, x)]
    for at, site in enumerate(stack[1:], 1):
        running = [x for x in callers if names.file_of(x).file == site.file]
        if running := [x for x in running if names.file_of(x).call_at(site, callee(x)) is x]:
            callers, stack = running, stack[at:]
            break
    if len(callers) != 1:
        return None, ()
    defaults = classes.signature(names, callers[0])
    given = given_arguments(callers[0], [each.arg for each in defaults])
    return given.get(parameter.arg, None if None in given else defaults[parameter]), stack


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


def _targets(names: Names, node: Any) -> list[Any]:
    """Return the variables, and attributes of `self`, that an assignment gives this value to."""
    statement = names.file_of(node).statement(node)
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return []
    stored = (x for x in ast.walk(statement) if bound_name(x) or classes.stores_on_self(names, x))
    return [x for x in stored if node in (names.assigned(x), _known_arguments(names, x))]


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
    parameters = [each.arg for each in classes.signature(names, parent)]
    return parent, dict(zip(parent.args, parameters, strict=False)).get(node, "")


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
