"""Finds code that this run did not reach, and that might draw at random in another.

A flag, a later epoch or other data may take such a branch, so an edit must not freeze it.
"""

import ast
import enum
import functools
import inspect
import io
import pathlib
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from workbench.outline.code import Site
from workbench.runtime.adapter import adapter, keras
from workbench.runtime.capture import randomness, scopes
from workbench.runtime.capture.scopes import UNRESOLVED, Scope

_RANDOM_NAME = re.compile(
    r"(?i)random|\brand|rng|\brvs|shuffle|permutation|choice|\bsample|dropout|noise|jitter"
)
_RANDOM_LAYER = re.compile(r"Rand|Noise|Mix")
# Libraries in which only the functions with such a name draw.
_PLAIN_LIBRARIES = (
    "builtins", "collections", "csv", "cv2", "functools", "glob", "gzip", "h5py", "imageio", "io",
    "_io", "itertools", "json", "keras", "librosa", "logging", "math", "nibabel", "numpy",
    "operator", "os", "pandas", "pathlib", "pickle", "PIL", "posixpath", "pydicom", "re", "scipy",
    "skimage", "soundfile", "sys", "tensorflow", "tf_keras", "tifffile", "time", "warnings",
)  # fmt: skip
_DATA_TYPES = (np.ndarray, tf.Tensor, str, bytes, list, dict, set, pathlib.Path, io.BytesIO)
_PLAIN_METHODS = {name for each in _DATA_TYPES for name in dir(each)} | {
    "convert", "crop", "getchannel", "numpy", "paste", "rotate", "thumbnail", "to_numpy",
    "to_tensor",
}  # fmt: skip
_ADDS = ("append", "extend", "insert", "add")
_JUMPS = (ast.Return, ast.Continue, ast.Break)
_FEW = 32  # a longer list holds data, and no functions


class Reach(enum.IntEnum):
    """How much is known of whether a piece of code has run."""

    RAN = 0  # so its draws would have shown
    LIKELY = 1  # only a call that is known to draw counts
    UNSEEN = 2  # a call of something unknown counts too


class Branches:
    """Searches the code of one job, its training data first."""

    def __init__(self, is_own: Callable[[str], bool]) -> None:
        self._is_own = is_own
        self._varying: set[Any] = set()

    def seen_to_vary(self, *functions: Any) -> None:
        """Leave these out from now on: validation skips their random branches on purpose."""
        for function in functions:
            own = randomness.own_functions(function, self._is_own)
            self._varying |= {each.__code__ for each, _ in own}

    def in_functions(self, *functions: Any) -> Site | None:
        """Return the first such line in functions that have run, or in what they use."""
        search = _Search(self._is_own, self._varying)
        return next((x for each in functions for x in search.value(each, Reach.RAN)), None)

    def in_code(
        self, nodes: Iterable[ast.AST], file: str, scope: Scope, reach: Reach = Reach.RAN
    ) -> Site | None:
        search = _Search(self._is_own, self._varying)
        return next(search.block(nodes, file, scope, reach), None)


class _Search:
    def __init__(self, is_own: Callable[[str], bool], varying: set[Any]) -> None:
        self._is_own, self._varying = is_own, varying
        self._visited: set[tuple[Any, Reach]] = set()

    def block(
        self, nodes: Iterable[ast.AST], file: str, scope: Scope, reach: Reach
    ) -> Iterator[Site]:
        for node in nodes:
            yield from self._node(node, file, scope, reach)
            if isinstance(node, ast.If) and _may_leave(node, scope):
                reach = Reach.UNSEEN

    def value(self, value: Any, reach: Reach) -> Iterator[Site]:
        """Search a function of the user's, or those that an object runs or holds."""
        if isinstance(value, functools.partial):
            for each in (value.func, *value.args, *value.keywords.values()):
                yield from self.value(each, reach)
        elif isinstance(value, dict | list | tuple):
            for each in _functions_in(value):  # a flag may pick another of them
                yield from self.value(each, max(reach, Reach.LIKELY))
        elif isinstance(value, keras.layers.Layer):
            for layer in adapter.all_layers(value):
                yield from self.value(layer.call, reach)
        elif inspect.isroutine(value) or hasattr(type(value), "python_function"):
            yield from self._function(value, reach)
        elif value is not UNRESOLVED and not inspect.ismodule(value):
            owner = value if inspect.isclass(value) else type(value)
            for name in ("__call__", "__iter__", "__next__", "__getitem__"):
                if inspect.isfunction(inspect.getattr_static(owner, name, None)):
                    yield from self._function(getattr(value, name), reach)

    def _function(self, function: Any, reach: Reach) -> Iterator[Site]:
        function, definition = randomness.own_definition(function, self._is_own)
        if not definition or (function.__code__ in self._varying and reach < Reach.UNSEEN):
            return
        scope = scopes.with_inner_functions(definition, scopes.of_function(function))
        yield from self._body(definition, function.__code__.co_filename, scope, reach)

    def _body(self, definition: Any, file: str, scope: Scope, reach: Reach) -> Iterator[Site]:
        if (definition, reach) not in self._visited:
            self._visited.add((definition, reach))
            yield from self.block(_listed(definition.body), file, scope, reach)

    def _node(self, node: Any, file: str, scope: Scope, reach: Reach) -> Iterator[Site]:
        if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Raise | ast.Assert):
            return
        if isinstance(node, ast.Lambda):
            yield from self._body(node, file, scopes.inside(node, scope), reach)
            return
        if isinstance(node, ast.Call):
            if self._may_draw(node, scope, reach):
                yield Site(file, node.lineno)
            if any(x.arg == "training" and _is_constant(x.value, False) for x in node.keywords):
                yield from self.block(node.args, file, scope, reach)
                return
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            value = scopes.resolve(node, scope)
            if value is not UNRESOLVED:
                yield from self._reference(node, value, file, scope, reach)
                return
        for part, known in _parts(node, scope):
            yield from self.block(part, file, scope, max(reach, known))

    def _reference(
        self, node: Any, value: Any, file: str, scope: Scope, reach: Reach
    ) -> Iterator[Site]:
        here, held = Site(file, node.lineno), [value, *_functions_in(value)]
        if isinstance(value, ast.FunctionDef):
            found = self._body(value, file, scopes.inside(value, scope), reach)
        else:
            found = self.value(value, reach)
        # The line to name is the one in the branch, and not one deep in what that calls.
        yield from (here if reach is Reach.UNSEEN else site for site in found)
        # A random layer counts wherever it stands: if it drew nothing, a flag has turned it off.
        draws = reach > Reach.RAN and any(self._draws(x, "") for x in held if callable(x))
        if draws or any(map(_is_random_layer, held)):
            yield here
        may_be_chosen = value is None or len(held) > 1 or callable(value) or _is_empty_list(value)
        if may_be_chosen and not inspect.ismodule(
            scopes.resolve(getattr(node, "value", node), scope)
        ):
            for choice in _choices(file, getattr(node, "id", None) or node.attr):
                if (choice, reach) not in self._visited:
                    self._visited.add((choice, reach))
                    yield from self._chosen(choice, file, scope)

    def _chosen(self, choice: ast.AST, file: str, scope: Scope) -> Iterator[Site]:
        """Search a value that a name is given only on some condition."""
        names = (x for x in ast.walk(choice) if isinstance(x, ast.Name | ast.Attribute))
        for node in names:
            if (value := scopes.resolve(node, scope)) is not UNRESOLVED and any(
                self._reference(node, value, file, scope, Reach.LIKELY)
            ):
                yield Site(file, node.lineno)

    def _may_draw(self, call: ast.Call, scope: Scope, reach: Reach) -> bool:
        callee = scopes.resolve(call.func, scope)
        if reach is Reach.RAN or self._is_searched(callee):
            return False
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
        if self._draws(callee, name):
            return True
        if reach is Reach.LIKELY:
            return False
        if callee is UNRESOLVED or callee is None:
            return not (isinstance(call.func, ast.Attribute) and name in _PLAIN_METHODS)
        owner = scopes.resolve(getattr(call.func, "value", call), scope)
        return callee is next or not any(map(_is_of_plain_library, (callee, owner)))

    def _draws(self, callee: Any, name: str) -> bool:
        if self._is_searched(callee):
            return False
        owner = getattr(callee, "__self__", None)
        words = [name, *(getattr(callee, each, "") for each in ("__module__", "__name__"))]
        return bool(_RANDOM_NAME.search(" ".join(map(str, [*words, type(owner).__module__]))))

    def _is_searched(self, callee: Any) -> bool:
        """Tell whether `value` looks inside it, so that its name need not be judged."""
        if isinstance(callee, ast.FunctionDef | keras.layers.Layer):
            return True
        candidates = (callee, inspect.getattr_static(callee, "__call__", None))
        return any(randomness.own_definition(each, self._is_own)[1] for each in candidates)


def _parts(node: Any, scope: Scope) -> Iterator[tuple[list[Any], Reach]]:
    """Yield the parts of a node, each with what is known of whether it has run."""
    if isinstance(node, ast.If | ast.IfExp):
        taken = scopes.holds(node.test, scope)
        yield [node.test], Reach.RAN
        yield _listed(node.body), Reach.RAN if taken else Reach.UNSEEN
        yield _listed(node.orelse), Reach.RAN if taken is False else Reach.UNSEEN
    elif isinstance(node, ast.BoolOp):
        yield node.values[:1], Reach.RAN
        yield node.values[1:], Reach.UNSEEN
    elif isinstance(node, ast.For | ast.While):
        head = node.iter if isinstance(node, ast.For) else node.test
        entered = {True: Reach.RAN, None: Reach.LIKELY, False: Reach.UNSEEN}
        yield [head], Reach.RAN
        yield [*node.body, *node.orelse], entered[scopes.holds(head, scope)]
    elif isinstance(node, ast.match_case):
        yield node.body, Reach.UNSEEN
    elif isinstance(node, ast.ExceptHandler):
        yield node.body, Reach.LIKELY
    else:
        yield list(ast.iter_child_nodes(node)), Reach.RAN


def _may_leave(branch: ast.If, scope: Scope) -> bool:
    """Tell whether the statements that follow an `if` may have been skipped."""
    taken = scopes.holds(branch.test, scope)
    arms = [branch] if taken is None else branch.body if taken else branch.orelse
    return any(isinstance(node, _JUMPS) for each in arms for node in ast.walk(each))


@functools.cache
def _choices(file: str, name: str) -> list[ast.AST]:
    """Return the code that goes into a name only on some condition, anywhere in a file."""
    nodes = list(ast.walk(randomness.tree_of(file)))
    branches = [x for x in nodes if isinstance(x, ast.If | ast.match_case) and not is_main_guard(x)]
    guarded = {node for each in branches for node in ast.walk(each)}
    found: list[ast.AST] = []
    names = [name]
    for wanted in names:  # it grows, as for `layers` in `augment = Sequential(layers)`
        for node in nodes:
            if isinstance(node, ast.FunctionDef) and node.name == wanted != name:
                found += [x for x in ast.walk(node) if isinstance(x, ast.If | ast.IfExp)]
            elif value := _given_to(wanted, node):
                picks = any(isinstance(x, ast.IfExp | ast.BoolOp) for x in ast.walk(value))
                if picks or isinstance(value, ast.Subscript) or node in guarded:
                    found.append(value)
                parts = [value.func, *value.args] if isinstance(value, ast.Call) else [value]
                names += [x.id for x in parts if isinstance(x, ast.Name) and x.id not in names]
    return found


def _given_to(name: str, node: Any) -> ast.expr | None:
    """Return what a node assigns or appends to a variable or an attribute of this name."""
    if isinstance(node, ast.Assign):
        targets, value = node.targets, node.value
    elif isinstance(node, ast.AugAssign):
        targets, value = [node.target], node.value
    elif isinstance(node, ast.Call) and node.args and getattr(node.func, "attr", "") in _ADDS:
        targets, value = [node.func.value], node.args[-1]  # type: ignore[attr-defined]
    else:
        return None
    is_target = any(name in (getattr(x, "id", None), getattr(x, "attr", None)) for x in targets)
    return value if is_target else None


def is_main_guard(branch: Any) -> bool:
    return isinstance(branch, ast.If) and "__name__" in ast.unparse(branch.test)


def _functions_in(value: Any) -> list[Any]:
    if not isinstance(value, dict | list | tuple) or len(value) > _FEW:
        return []
    return list(filter(callable, value.values() if isinstance(value, dict) else value))


def _is_random_layer(value: Any) -> bool:
    layers = adapter.all_layers(value) if isinstance(value, keras.layers.Layer) else ()
    return any(_RANDOM_LAYER.search(type(layer).__name__) for layer in layers)


def _is_of_plain_library(value: Any) -> bool:
    if value is UNRESOLVED:
        return False
    module = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    module = module or type(getattr(value, "__self__", value)).__module__
    return module.partition(".")[0] in _PLAIN_LIBRARIES


def _is_constant(node: ast.AST, value: Any) -> bool:
    return isinstance(node, ast.Constant) and node.value is value


def _is_empty_list(value: Any) -> bool:
    return isinstance(value, list) and not value


def _listed(body: Any) -> list[Any]:
    return body if isinstance(body, list) else [body]
