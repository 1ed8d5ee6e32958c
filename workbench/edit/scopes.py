"""Tells which variable each name in a file stands for, by Python's rules of scope."""

import ast
import collections
from collections.abc import Iterator
from typing import Any

Variable = tuple[ast.AST, str]  # the scope that owns it, and its name

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, *COMPREHENSIONS)


class Scopes:
    """The variables of a file, each with the nodes that bind it. Control flow is not followed."""

    def __init__(self, tree: ast.Module) -> None:
        self._chains: dict[ast.AST, tuple[ast.AST, ...]] = {tree: (tree,)}  # outermost first
        self._declared: dict[Variable, type] = {}
        for node in ast.walk(tree):  # which reaches a parent ahead of its children
            chain = self._chains[node]
            for child in ast.iter_child_nodes(node):
                self._chains.setdefault(
                    child, (*chain, node) if isinstance(node, _SCOPES) else chain
                )
            self._chains.update(dict.fromkeys(_evaluated_outside(node), chain))
            if isinstance(node, ast.NamedExpr):
                outer = (scope for scope in chain if not isinstance(scope, COMPREHENSIONS))
                self._chains[node.target] = tuple(outer)
            if isinstance(node, ast.Global | ast.Nonlocal):
                self._declared |= {(chain[-1], name): type(node) for name in node.names}
        binders = [node for node in self._chains if bound_name(node)]
        self._local = {(self._chains[node][-1], bound_name(node)) for node in binders}
        self.bindings: dict[Variable, list[Any]] = collections.defaultdict(list)
        for node in binders:
            self.bindings[self.variable(node)].append(node)

    def variable(self, node: Any, name: str = "") -> Variable:
        """Return the variable that a node reads or binds, or that `name` would be there."""
        name, chain = name or bound_name(node) or node.id, self._chains[node]
        for scope in reversed(chain):
            declared = self._declared.get((scope, name))
            if isinstance(scope, ast.ClassDef) and scope is not chain[-1]:
                continue
            if declared is ast.Global:
                break
            if not declared and (scope, name) in self._local:
                return scope, name
        return chain[0], name


def bound_name(node: Any) -> str:
    """Return the name that a node binds, if it binds one."""
    if isinstance(node, ast.Name):
        return "" if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.arg):
        return node.arg
    name = getattr(node, "name", None) or getattr(node, "rest", None)  # def, class, except, case
    return name if isinstance(name, str) else ""


def _evaluated_outside(node: Any) -> Iterator[ast.AST]:
    """Yield the parts of a function, class or comprehension that belong to the scope around it."""
    if isinstance(node, COMPREHENSIONS):
        yield node.generators[0].iter
    elif isinstance(node, ast.ClassDef):
        yield from (*node.decorator_list, *node.bases, *node.keywords)
    elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        given = node.args
        parameters = (x for x in ast.iter_child_nodes(given) if isinstance(x, ast.arg))
        hints = [getattr(node, "returns", None), *(each.annotation for each in parameters)]
        yield from filter(None, [*given.defaults, *given.kw_defaults, *hints])
        yield from getattr(node, "decorator_list", ())
