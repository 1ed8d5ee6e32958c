"""Finds what other flags could change in the calls that make a pipeline."""

import ast
import builtins
import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import tensorflow as tf

from workbench.outline.code import Call, Site
from workbench.outline.stages import UNTAKEN, Stage
from workbench.runtime.capture import randomness, scopes
from workbench.runtime.capture.branches import Branches, Reach, is_main_guard
from workbench.runtime.capture.calls import Calls
from workbench.runtime.capture.scopes import Scope

_CONSUMING = {"as_numpy_iterator", "cardinality", "get_single_element", "options", "reduce", "save"}
_METHODS = {name for name in dir(tf.data.Dataset) if not name.startswith("_")} - _CONSUMING
_READERS = ("TFRecordDataset", "TextLineDataset")
# With a function that draws nothing, these can stand on either side of a cache or a shuffle.
_HARMLESS = (
    "map", "filter", "ignore_errors", "prefetch", "with_options", "cache", "from_tensor_slices",
    "from_tensors", "range", "zip", *_READERS,
)  # fmt: skip
_STEADY = (
    "batch", "padded_batch", "ragged_batch", "rebatch", "unbatch", "window", "flat_map",
    "interleave", "take", "skip", "shard", "enumerate",
)  # fmt: skip
AUGMENTS = (
    "rotation_range",
    "width_shift_range",
    "height_shift_range",
    "shear_range",
    "channel_shift_range",
    "horizontal_flip",
    "vertical_flip",
    "brightness_range",
)
_SCOPES = (ast.FunctionDef, ast.Lambda, ast.Module)


class Untaken(Branches):
    """Searches a script's pipelines. `use` is the stack of the call or loop that reads them."""

    def __init__(self, calls: Calls, use: tuple[Site, ...]) -> None:
        super().__init__(calls.is_own)
        calls.keep_scopes()
        self.use, self._calls = use, calls
        self._varied: set[Site | None] = set()  # calls that validation may share with training
        self._augments = False

    def in_stage(self, call: Call, function: Any, varies: bool) -> Site | None:
        """Search the function of a stage, and those that its call might have been given."""
        if varies:
            self.seen_to_vary(function)
            self._varied.add(call.site)
        if call.site in self._varied:
            return None
        node = _call_at(call.site) if call.site else None
        if (found := self.in_functions(function)) or not (node and call.site):
            return found
        given = [*node.args, *(each.value for each in node.keywords)]
        return self.in_code(given, call.site.file, self._calls.scope_at(call.site))

    def in_image_settings(self, call: Call, augments: bool) -> Site | None:
        """Return a call of ImageDataGenerator that other flags could make augment.

        Once one is seen to augment, the settings are taken to be its own.
        """
        self._augments |= augments
        for site in () if self._augments else call.stack:
            for node in (x for x in _parents(site.file) if isinstance(x, ast.Call)):
                if ast.unparse(node.func).endswith("ImageDataGenerator"):
                    given = [x for x in node.keywords if x.arg in (None, *AUGMENTS, "zoom_range")]
                    varies = any(not isinstance(x.value, ast.Constant) for x in given)
                    if varies or (given and _is_conditional(site.file, node)):
                        return Site(site.file, node.lineno)
        return None

    def shuffle_flag(self, call: Call, shuffles: bool) -> Site | None:
        """Return the site of a source that does not shuffle, but has a variable for that."""
        if shuffles:
            self._varied.add(call.site)
        node = _call_at(call.site) if call.site else None
        if node is None or call.site in self._varied:
            return None
        given = dict(zip(call.parameters, node.args, strict=False))
        given |= {each.arg or "": each.value for each in node.keywords}
        is_fixed = isinstance(given.get("shuffle"), ast.Constant | None)
        return None if is_fixed else call.site

    def stages_after(self, stage: Stage, following: tuple[Site, ...]) -> list[Stage]:
        """Return a stand-in for each stage that could come between it and the following call."""
        ends: dict[tuple[str, Any], list[Any]] = {}
        for side, stack in enumerate((stage.call.stack, following)):
            for site in stack:
                if node := _call_at(site) or _loop_at(site):
                    scope = next(x for x in _ancestors(site.file, node) if isinstance(x, _SCOPES))
                    found = ends.setdefault((site.file, scope), [None, None, site])
                    found[side] = found[side] or node
        stages: list[Stage] = []
        for (file, scope), (start, end, site) in ends.items():
            if start is not end and stage.call.stack:
                names = self._calls.scope_at(site)
                datasets = {name for name in _names(scope) if _is_dataset(names.get(name))}
                given = datasets & _parameters(scope)
                carriers = _targets(_statement(file, start)) if start else given
                calls = _calls_between(file, scope, start, end, carriers, datasets)
                stages += self._stand_ins(calls, file, names, ())
        sizes = {name: getattr(stage, name) for name in ("count", "element_bytes", "file_bytes")}
        return [replace(each, **sizes) for each in stages]

    def _stand_ins(
        self, calls: Iterator[ast.Call], file: str, scope: Scope, callers: tuple[Any, ...]
    ) -> Iterator[Stage]:
        for call in (each for each in calls if not self._made_a_dataset(file, each)):
            kind = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
            callee = scopes.resolve(call.func, scope)
            function, definition = randomness.own_definition(callee, self._is_own)
            if definition:
                if definition not in callers:
                    inner = function.__code__.co_filename
                    names = scopes.with_inner_functions(definition, scopes.of_function(function))
                    carriers = _parameters(definition) | _targets(definition)
                    within = _calls_between(inner, definition, None, None, carriers, set())
                    yield from self._stand_ins(within, inner, names, (*callers, definition))
                continue
            # A library's function that is given a dataset makes one only if it takes its place.
            if kind not in (*_METHODS, *_READERS) and not (
                _is_conditional(file, call) and _replaces(_statement(file, call), scope)
            ):
                continue
            given = [*call.args, *(each.value for each in call.keywords)]
            draws = self.in_code(given, file, scope, Reach.UNSEEN)
            if kind == "map" and call.args and scopes.is_unresolved_name(call.args[0], scope):
                draws = Site(file, call.lineno)
            site = Site(file, call.func.end_lineno or call.lineno)
            if draws or kind not in (*_HARMLESS, *_STEADY):
                yield Stage(UNTAKEN, {}, kind, True, site, varies="branch", branch=site)
            elif kind in _STEADY:
                yield Stage(UNTAKEN, {}, kind, False, site)

    def _made_a_dataset(self, file: str, call: ast.Call) -> bool:
        return any(
            _call_at(site) is call or (not site.end_line and site.line == call.func.end_lineno)
            for site in self._calls.dataset_sites
            if site.file == file
        )


def _calls_between(
    file: str, scope: Any, start: Any, end: Any, carriers: set[str], datasets: set[str]
) -> Iterator[ast.Call]:
    """Yield the calls that could extend a dataset on its way from one node to another.

    At first it is held by one of the `carriers`. Without an `end` it is returned, and then
    so could any of the other `datasets` be.
    """
    statements = [
        node
        for node in ast.walk(scope)
        if isinstance(node, ast.stmt)
        and not hasattr(node, "body")
        and next(x for x in _ancestors(file, node) if isinstance(x, _SCOPES)) is scope
    ]
    statements.sort(key=_position)
    last = _statement(file, end) if end else None
    needed = _names(getattr(last, "iter", last)) if last else set()
    leading = []
    for statement in reversed(statements):
        returns = isinstance(statement, ast.Return) and not last
        ahead = not last or _position(statement) < _position(last)
        if statement is last or returns or (ahead and _targets(statement) & needed):
            needed |= _names(statement)
            leading.append(statement)
    for statement in reversed(leading):
        value = getattr(statement, "value", None)
        returns = isinstance(statement, ast.Return) and not end
        held = carriers | datasets if returns else carriers
        calls = (x for x in ast.walk(statement) if isinstance(x, ast.Call))
        for call in sorted(calls, key=_position):
            # The other arm of an `if` counts as coming after the arm that ran.
            rival = start and _rivals(file, call, start)
            after = not start or rival or returns or _position(call) > _position(start)
            before = not end or (_position(call) < _position(end) and not _rivals(file, call, end))
            replaces = rival and call is value and _targets(statement) & carriers
            if after and before and (replaces or _carries(call, held, any_source=not end)):
                yield call
        if _carries(value, carriers, any_source=False):
            carriers = carriers | _targets(statement)


def _carries(node: Any, carriers: set[str], any_source: bool) -> bool:
    """Tell whether an expression may give a dataset that is made from one of these names."""
    if isinstance(node, ast.IfExp):
        return any(_carries(each, carriers, any_source) for each in (node.body, node.orelse))
    if not isinstance(node, ast.Call):
        return isinstance(node, ast.Name | ast.Attribute) and ast.unparse(node) in carriers
    if isinstance(node.func, ast.Attribute) and node.func.attr in (*_METHODS, *_READERS):
        is_source = ast.unparse(node.func.value).endswith(("Dataset", ".data"))
        return any_source if is_source else _carries(node.func.value, carriers, any_source)
    if hasattr(builtins, getattr(node.func, "id", "")):
        return False
    return any(_carries(each, carriers, any_source) for each in node.args)


def _is_conditional(file: str, node: ast.AST) -> bool:
    branches = (x for x in _ancestors(file, node) if isinstance(x, ast.If | ast.IfExp))
    return not all(map(is_main_guard, branches))


def _replaces(statement: Any, scope: Scope) -> bool:
    return any(_is_dataset(scope.get(name)) for name in _targets(statement))


def _is_dataset(value: Any) -> bool:
    return isinstance(value, tf.data.Dataset)


def _parameters(scope: Any) -> set[str]:
    given = ast.walk(scope.args) if hasattr(scope, "args") else ()
    return {each.arg for each in given if isinstance(each, ast.arg)}


def _rivals(file: str, a: ast.AST, b: ast.AST) -> bool:
    """Tell whether two nodes lie in different arms of one condition."""
    ours, theirs = ([each, *_ancestors(file, each)] for each in (a, b))
    fork = next(each for each in ours if each in theirs)
    if not isinstance(fork, ast.If | ast.IfExp):
        return False
    arms = [path[path.index(fork) - 1] for path in (ours, theirs)]
    body = fork.body if isinstance(fork.body, list) else [fork.body]
    return fork.test not in arms and (arms[0] in body) != (arms[1] in body)


def _targets(statement: Any) -> set[str]:
    stored = (x for x in ast.walk(statement) if isinstance(getattr(x, "ctx", None), ast.Store))
    return {ast.unparse(x) for x in stored if isinstance(x, ast.Name | ast.Attribute)}


def _names(node: Any) -> set[str]:
    read = (x for x in ast.walk(node) if isinstance(getattr(x, "ctx", None), ast.Load))
    return {ast.unparse(x) for x in read if isinstance(x, ast.Name | ast.Attribute)}


def _position(node: Any) -> tuple[int, int]:
    node = getattr(node, "iter", node)
    return node.end_lineno, node.end_col_offset


def _statement(file: str, node: ast.AST) -> Any:
    return next(x for x in (node, *_ancestors(file, node)) if isinstance(x, ast.stmt))


def _ancestors(file: str, node: ast.AST) -> Iterator[Any]:
    parents = _parents(file)
    while node in parents:
        node = parents[node]
        yield node


@functools.cache
def _parents(file: str) -> dict[ast.AST, ast.AST]:
    nodes = ast.walk(randomness.tree_of(file))
    return {child: node for node in nodes for child in ast.iter_child_nodes(node)}


@functools.cache
def _call_at(site: Site) -> ast.Call | None:
    calls = [x for x in _parents(site.file) if isinstance(x, ast.Call)]
    if site.end_line:
        return next((x for x in calls if _position(x) == (site.end_line, site.end_column)), None)
    # Python 3.10 has no columns, so the line's last call stands for all.
    on_line = (x for x in calls if site.line in (x.lineno, x.func.end_lineno))
    return max(on_line, key=_position, default=None)


def _loop_at(site: Site) -> ast.For | None:
    loops = (x for x in _parents(site.file) if isinstance(x, ast.For))
    return next((x for x in loops if x.lineno <= site.line <= _position(x)[0]), None)
