"""Picks, from the cells that a kernel has run, those that the last one depends on.

The cells are read in order, as if run on stand-in values. Where it is unsure whether a call changes
an object, it takes the cell: one too many costs time, and one too few measures another job.
"""

import ast
import builtins
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from workbench.edit.sources.magics import CellCode, RefusedMagic

# Calls that only look at what they are given.
_LOOKS = re.compile(
    r"print|display|len|type|help|isinstance|show\w*|plot\w*|imshow|summary|evaluate|predict\w*"
    r"|count_params|get_(config|weights|layer)|save\w*|export|head|tail|describe|info|keys|values"
    r"|items|get|copy|numpy|transform|inverse_transform|format|join|range|enumerate|zip"
)
_DRAWING_MODULES = ("matplotlib", "seaborn", "plotly", "IPython")
_PROCESS_WIDE = re.compile(
    r"\w*seed\w*|(set|enable|disable|register)_\w+|\w*_enable_\w+|clear_session|chdir|putenv"
    r"|run_functions_eagerly|load_dotenv"
)
_SETTINGS = ("environ", "path")
# Arrays and tables change only through these, or with inplace=True.
_IN_PLACE = {"sort", "fill", "resize", "put", "pop", "insert", "update", "shuffle", "partition"}
_UNCHANGING = {"str", "bytes", "int", "float", "bool", "PurePath", "DatasetV2", "EagerTensor"}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass(frozen=True)
class Slice:
    cells: list[int]  # in order, ending with the last one
    undefined: set[str]  # names that they read and that no cell gives


@dataclass(eq=False)
class _Value:
    """What one assignment bound to a name."""

    cells: set[int]  # that made or changed it
    holds: list["_Value"] = field(default_factory=list)  # what it was made from
    part_of: "_Value | None" = None  # as `layer` is of `model` in `for layer in model.layers`
    code: ast.AST | None = None  # of a function or class, which reads globals when it is called
    module: str | None = None  # where it was imported from


def needed_cells(cells: Sequence[str], live: Mapping[str, Any], keys: Sequence[str] = ()) -> Slice:
    """`live` is the kernel's namespace. Cells with the same key are runs of the same cell."""
    history, keys = _History(live), keys or cells
    for source in cells:
        history.run(source)
    last = len(cells) - 1
    needed, repeated = {last}, set[str]()
    for index in range(last, -1, -1):
        if index in history.process_wide and keys[index] not in repeated:
            needed.add(index)
        if index in needed:
            needed |= history.needs[index]
            # A setting that is made again, before anything that is needed, need not be made twice.
            repeated = repeated | {keys[index]} if index in history.process_wide else set()
    undefined = {name for index in needed for name in history.undefined[index]}
    return Slice(sorted(needed), set() if history.binds_unknown_names else undefined)


def assigned_names(source: str) -> set[str]:
    history = _History({})
    history.run(source)
    return set(history.values)


class _History:
    def __init__(self, live: Mapping[str, Any]) -> None:
        self._live = live
        self.values: dict[str, _Value] = {}
        self.needs: list[set[int]] = []
        self.undefined: list[set[str]] = []
        self.process_wide: set[int] = set()
        self.binds_unknown_names = False
        self._calling: list[ast.AST] = []

    def run(self, source: str) -> None:
        self._cell = len(self.needs)
        self.needs.append(set())
        self.undefined.append(set())
        try:
            code = CellCode(source)
            statements = ast.parse("\n".join(code.lines)).body
        except (RefusedMagic, SyntaxError, ValueError):
            return  # what it defines is reported as undefined
        for statement in statements:
            self._statement(statement, certain=True)

    def _statement(self, node: ast.AST, certain: bool) -> None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            self._import(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            holds = [value for part in _run_at_definition(node) for value in self._evaluate(part)]
            self._bind(node.name, _Value({self._cell}, holds, code=node), certain)
        elif isinstance(node, ast.Assign):
            self._assign(node.targets, node.value, certain)
        elif isinstance(node, ast.AnnAssign | ast.AugAssign) and node.value:
            if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
                old = self._read(node.target.id)
                holds = [*self._evaluate(node.value), *filter(None, [old])]
                self._change(node.target.id)
                self.values[node.target.id] = _Value({self._cell}, holds, part_of=old)
            else:
                self._evaluate(getattr(node, "annotation", ast.Constant(None)))
                self._assign([node.target], node.value, certain)
        elif isinstance(node, ast.For):
            self._assign([node.target], node.iter, certain)
            for child in node.body + node.orelse:
                self._statement(child, certain)
        elif isinstance(node, ast.withitem):
            self._assign(list(filter(None, [node.optional_vars])), node.context_expr, certain)
        elif isinstance(node, ast.Delete):
            for target in node.targets:
                self._evaluate(target)
                if not isinstance(target, ast.Name):
                    self._change(_root(target))
        elif isinstance(node, ast.expr):
            self._evaluate(node)
        else:
            if isinstance(node, ast.ExceptHandler) and node.name:
                self._bind(node.name, _Value({self._cell}), True)
            if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                self._call_for_its_effect(node.value)
            for part in ast.iter_child_nodes(node):
                self._statement(part, certain and isinstance(node, ast.With))

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            module = getattr(node, "module", None) or alias.name
            name = alias.asname or alias.name.partition(".")[0]
            if name == "*":
                self._bind_unknown_names()
            elif isinstance(node, ast.Import) and not alias.asname and self._is_module(name, name):
                # `import a.b` adds to `a`, and a later `import a` takes nothing away.
                if "." in alias.name or "." in (self.values[name].module or ""):
                    self.values[name].cells.add(self._cell)
                    self.values[name].module = f"{name}."
                else:
                    self.values[name] = _Value({self._cell}, module=module)
            else:
                self.values[name] = _Value({self._cell}, module=module)

    def _assign(self, targets: list[ast.expr], value: ast.expr, certain: bool) -> None:
        holds = self._evaluate(value)
        whole = self.values.get(_viewed(value))
        for target in (leaf for each in targets for leaf in _leaves(each)):
            if isinstance(target, ast.Name):
                code = value if isinstance(value, ast.Lambda) else None
                self._bind(target.id, _Value({self._cell}, list(holds), whole, code), certain)
            else:
                self._evaluate(target)
                self._set_part(target)
                self._hold(_root(target), holds)

    def _set_part(self, target: ast.expr) -> None:
        name = _root(target)
        if not self._is_module(name):
            self._change(name)
        elif not self._is_module(name, *_DRAWING_MODULES):
            self.process_wide.add(self._cell)  # such as os.environ["X"] = "1"

    def _bind(self, name: str, value: _Value, certain: bool) -> None:
        if not certain and name in self.values:  # the branch may not have been taken
            value.holds.append(self.values[name])
        self.values[name] = value

    def _bind_unknown_names(self) -> None:
        self.binds_unknown_names = True
        self.process_wide.add(self._cell)

    def _evaluate(self, node: ast.AST) -> list[_Value]:
        """Note what an expression reads and changes, and return the values that it reads."""
        read = [value for name in _free_names(node) if (value := self._read(name))]
        for part in ast.walk(node):
            if isinstance(part, ast.Call):
                self._call(part)
            elif isinstance(part, ast.NamedExpr):
                self._bind(part.target.id, _Value({self._cell}, list(read)), certain=False)
        return read

    def _read(self, name: str) -> _Value | None:
        if name not in self.values:
            if not hasattr(builtins, name):
                self.undefined[-1].add(name)
            return None
        seen, waiting = set(), [self.values[name]]
        while waiting:
            if (value := waiting.pop()) not in seen:
                seen.add(value)
                self.needs[-1] |= value.cells
                waiting += value.holds
                if value.code:
                    waiting += filter(None, map(self.values.get, _free_names(value.code)))
        return self.values[name]

    def _call(self, call: ast.Call, local: frozenset[str] = frozenset()) -> None:
        root, names = _root(call.func), _dotted(call.func)
        if root in local:
            return
        if root == "globals":
            self._bind_unknown_names()
        elif root == "__import__" or self._is_module(root):
            changes = names[-1] in ("append", "insert", "extend", "update", "setdefault", "pop")
            setting = names[-2] if changes and len(names) > 1 else names[-1]
            is_setting = _PROCESS_WIDE.fullmatch(setting) or (changes and setting in _SETTINGS)
            if is_setting and not self._is_module(root, *_DRAWING_MODULES):
                self.process_wide.add(self._cell)
        elif isinstance(call.func, ast.Attribute):
            if self._may_change(root, call):
                self._change(root)
                if not names[-1].startswith(("fit", "adapt", "train_on")):
                    self._hold(root, self._arguments(call))  # as in model.add(layer)
        elif root == "next" and call.args:
            self._change(_root(call.args[0]))
        elif (function := self.values.get(root)) and function.code:
            self._call_own(function.code, call)

    def _call_own(self, code: ast.AST, call: ast.Call) -> None:
        """Apply what a function of the notebook does to globals, and to its arguments."""
        if code in self._calling or isinstance(code, ast.ClassDef):
            return
        self._calling.append(code)
        local = frozenset(_bound_names(code))
        changes_locals = False
        for part in ast.walk(code):
            if isinstance(part, ast.Global):
                for name in part.names:
                    self._bind(name, _Value({self._cell}), certain=False)
            elif isinstance(part, ast.Call):
                self._call(part, local)
                if isinstance(part.func, ast.Attribute) and _root(part.func) in local:
                    changes_locals |= not _LOOKS.fullmatch(part.func.attr)
            elif isinstance(part, ast.Attribute | ast.Subscript) and _is_stored(part):
                if _root(part) in local:
                    changes_locals = True
                else:
                    self._set_part(part)
        self._calling.pop()
        if changes_locals:
            self._change_arguments(call)

    def _call_for_its_effect(self, call: ast.Call) -> None:
        """A call whose result is dropped, such as `random.shuffle(files)`."""
        root, name = _root(call.func), _dotted(call.func)[-1]
        is_library = self._is_module(root) and not self._is_module(root, *_DRAWING_MODULES)
        if (is_library or root == "setattr") and not _LOOKS.fullmatch(name):
            self._change_arguments(call, in_place=name in _IN_PLACE or name == "copyto")
        elif name == "shuffle" or name.startswith("apply"):  # by a generator, or an optimizer
            self._change_arguments(call, in_place=True)

    def _change_arguments(self, call: ast.Call, in_place: bool = True) -> None:
        for argument in [*call.args, *(keyword.value for keyword in call.keywords)]:
            name = _viewed(argument)
            if in_place or not self._kinds(name) & {"ndarray", "NDFrame"}:
                self._change(name)

    def _may_change(self, name: str, call: ast.Call) -> bool:
        method = _dotted(call.func)[-1]
        if self._kinds(name) & {"ndarray", "NDFrame"}:
            return method in _IN_PLACE or any(k.arg == "inplace" for k in call.keywords)
        return not _LOOKS.fullmatch(method)

    def _change(self, name: str) -> None:
        value = self.values.get(name)
        if value and not self._kinds(name) & _UNCHANGING:
            while value and not value.module:
                value.cells.add(self._cell)
                value = value.part_of

    def _hold(self, name: str, values: list[_Value]) -> None:
        if name in self.values and not self._is_module(name):
            self.values[name].holds += values

    def _arguments(self, call: ast.Call) -> list[_Value]:
        return list(filter(None, map(self.values.get, _free_names(call))))

    def _kinds(self, name: str) -> set[str]:
        return {kind.__name__ for kind in type(self._live.get(name)).__mro__}

    def _is_module(self, name: str, *packages: str) -> bool:
        module = self.values[name].module if name in self.values else None
        return bool(module and (not packages or module.partition(".")[0] in packages))


def _root(node: ast.AST) -> str:
    """`model` in `model.layers[0].build()`."""
    return _dotted(node)[0]


def _dotted(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Attribute):
        return [*_dotted(node.value), node.attr]
    if isinstance(node, ast.Subscript | ast.Starred):
        return _dotted(node.value)
    if isinstance(node, ast.Call):
        return _dotted(node.func)
    return [node.id if isinstance(node, ast.Name) else ""]


def _viewed(node: ast.AST) -> str:
    """The name of the object that this expression is, or is a part of."""
    if isinstance(node, ast.Call):
        if _root(node) in ("enumerate", "reversed", "list", "zip") and node.args:
            return _viewed(node.args[0])
        return _root(node) if _dotted(node)[-1] in ("get_layer", "get", "values", "items") else ""
    if isinstance(node, ast.Attribute | ast.Subscript):
        return _viewed(node.value)
    return _root(node)


def _leaves(target: ast.expr) -> Iterator[ast.expr]:
    if isinstance(target, ast.Tuple | ast.List):
        for element in target.elts:
            yield from _leaves(element)
    else:
        yield target.value if isinstance(target, ast.Starred) else target


def _is_stored(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store)


def _run_at_definition(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> list[Any]:
    if isinstance(node, ast.ClassDef):
        parts: list[Any] = [*node.decorator_list, *node.bases, *node.keywords]
        for part in node.body:
            parts += _run_at_definition(part) if isinstance(part, ast.FunctionDef) else [part]
        return parts
    return [*node.decorator_list, node.args, *filter(None, [node.returns])]


def _bound_names(scope: ast.AST) -> set[str]:
    names, shared, waiting = set(), set(), list(ast.iter_child_nodes(scope))
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Global):
            shared.update(node.names)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.Name) and _is_stored(node):
            names.add(node.id)
        elif not isinstance(node, _SCOPES + _COMPREHENSIONS):
            waiting += ast.iter_child_nodes(node)
    return names - shared


def _free_names(node: ast.AST) -> set[str]:
    """The names that this code reads from outside itself."""
    if isinstance(node, ast.Name):
        return set() if _is_stored(node) else {node.id}
    names = {name for child in ast.iter_child_nodes(node) for name in _free_names(child)}
    if isinstance(node, _COMPREHENSIONS):
        return names - _bound_names(node) | _free_names(node.generators[0].iter)
    if isinstance(node, ast.Lambda):
        return names - _bound_names(node) | _free_names(node.args)
    return names - _bound_names(node) if isinstance(node, _SCOPES[:2]) else names
