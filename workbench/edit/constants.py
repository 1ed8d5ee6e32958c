"""Follows an argument back to the number that the user wrote for it."""

import ast
from collections.abc import Iterator
from typing import Any

from workbench.edit.arguments import written
from workbench.edit.parsed import ParsedFile, callee
from workbench.edit.patch import Patch, Patches
from workbench.outline.captured import Call
from workbench.outline.outline import Site

_ROUNDING = ("int", "ceil", "floor", "round", "max")


def origin(
    patches: Patches, stack: tuple[Site, ...], node: Any, value: Any, argv: tuple[str, ...]
) -> tuple[Patch, ast.Constant] | None:
    """The one literal behind `node`, which stands in the first frame of `stack`."""
    patch = patches[stack[0].file]
    if isinstance(node, ast.Constant):
        return (patch, node) if node.value == value else None
    scope = patch.source.scope(node)
    if isinstance(node, ast.Name) and scope is not patch.source.tree:
        positional = [each.arg for each in (*scope.args.posonlyargs, *scope.args.args)]
        defaults = dict(zip(positional[::-1], scope.args.defaults[::-1], strict=False))
        if node.id in positional and stack[1:]:
            caller = patches[stack[1].file].source.call_at(stack[1], getattr(scope, "name", ""))
            if caller is None:
                return None
            parameters = tuple(name for name in positional if name not in ("self", "cls"))
            if given := written(caller, Call("", parameters=parameters), node.id):
                return origin(patches, stack[1:], given, value, argv)
            if node.id in defaults and all(each.arg for each in caller.keywords):
                return origin(patches, stack[:1], defaults[node.id], value, argv)
            return None
    key, seen = key_of(node), set()
    while key and key not in seen:
        seen.add(key)
        given = [(each, x) for each in patches for x in _definitions(each.source, key, argv)]
        found = [(each, x) for each, x in given if isinstance(x, ast.Constant) and x.value == value]
        if len(found) == 1:
            return found[0]
        key = key_of(given[0][1]) if len(given) == 1 else None  # as in `size = args.batch_size`
    return None


def depends_on(patches: Patches, node: Any, key: str | None) -> bool:
    """Whether an expression is worked out from that name, or from a loader's `.batch_size`."""
    waiting, seen = [node], set()
    while waiting:
        for part in ast.walk(waiting.pop()):
            name = key_of(part)
            if name is None or name in seen:
                continue
            if name == key or (isinstance(part, ast.Attribute) and name == "batch_size"):
                return True
            seen.add(name)
            found = (x for each in patches for x in _definitions(each.source, name, ()))
            waiting += [x for x in found if isinstance(x, ast.BinOp) or callee(x) in _ROUNDING]
    return False


def key_of(node: Any) -> str | None:
    """`size` for `size`, `args.size` and `config["size"]`."""
    if isinstance(node, ast.Subscript):
        node = node.slice
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, str) else None
    return getattr(node, "id", None) or getattr(node, "attr", None)


def _definitions(source: ParsedFile, key: str | None, argv: tuple[str, ...]) -> Iterator[Any]:
    for node in source.nodes:
        pairs: Any = ()
        if isinstance(node, ast.Assign):
            pairs = [(target, node.value) for target in node.targets]
            if isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple):
                pairs = zip(node.targets[0].elts, node.value.elts, strict=False)
        elif isinstance(node, ast.AnnAssign):
            pairs = [(node.target, node.value)]
        elif isinstance(node, ast.Dict):
            pairs = zip(node.keys, node.values, strict=True)
        elif callee(node) == "DEFINE_integer" and node.args[1:]:  # absl's
            if not any(word.split("=")[0].lstrip("-") == key for word in argv):
                pairs = [(node.args[0], node.args[1])]
        elif callee(node) == "add_argument":
            flags = [str(x.value) for x in node.args if isinstance(x, ast.Constant)]
            given = any(word.split("=")[0] in flags for word in argv)
            if not given and key in [flag.lstrip("-").replace("-", "_") for flag in flags]:
                yield from (each.value for each in node.keywords if each.arg == "default")
        yield from (value for target, value in pairs if key_of(target) == key)
