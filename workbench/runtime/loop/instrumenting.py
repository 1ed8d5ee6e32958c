"""Compiles the user's source with a hook on each loop that could train. Needs no TensorFlow.

    for batch in data:          for _ in HOOK.passes(site):
        ...              ->         for batch in HOOK.items(site, data, ...):
                                        ...

A comprehension gets a hook too, since it may repeat a `fit` or a `predict`.
Positions are kept, so tracebacks and AutoGraph, which read the text, see no difference.
"""

import ast
import copy
import itertools
import types
from collections.abc import Callable, Iterator

HOOK = "__workbench_loops__"
PASS = "__workbench_pass__"
SIZED = "__workbench_sized_{}__"
KEEP_THE_LENGTH = ("enumerate", "zip", "tqdm")
COMPILE_BYTECODE = ("jit", "njit", "vectorize", "guvectorize")  # Numba's, which knows no hooks
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp


def compile_with_hooks(
    text: str,
    file: str,
    allow_await: bool = False,
    prepare: Callable[[ast.Module], None] = lambda _: None,
) -> types.CodeType:
    """`prepare` may change the tree first."""
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if allow_await else 0
    prepare(tree := ast.parse(text, file))
    tree = _Hooks(file).visit(tree)
    return compile(ast.fix_missing_locations(tree), file, "exec", flags, dont_inherit=True)


class _Hooks(ast.NodeTransformer):
    def __init__(self, file: str) -> None:
        self._file = file

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        # A generator's loops stay open while their caller runs, and only ever make data.
        if any(isinstance(each, ast.Yield | ast.YieldFrom) for each in _inside(node, SCOPES)):
            return node
        decorators = (ast.unparse(getattr(each, "func", each)) for each in node.decorator_list)
        if any(each.rpartition(".")[2] in COMPILE_BYTECODE for each in decorators):
            return node
        return self.generic_visit(node)

    def visit_For(self, node: ast.For) -> ast.AST:
        if not _could_train(node):
            return node
        sized = ast.Tuple(list(_sized_parts(node.iter, itertools.count())), ast.Load())
        may_break = ast.Constant(_breaks(node))
        self.generic_visit(node)
        node.iter = self._call("items", node, node.iter, sized, may_break)
        return self._in_passes(node)

    def visit_While(self, node: ast.While) -> ast.AST:
        if not _could_train(node):
            return node
        self.generic_visit(node)
        if node.orelse:
            return node
        ended = ast.UnaryOp(ast.Not(), self._call("holds", node, node.test))
        leave = ast.copy_location(ast.If(ended, [ast.Break()], []), node)
        loop = ast.For(_store(PASS), self._call("turns", node), [leave, *node.body], [])
        return self._in_passes(ast.copy_location(loop, node))

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        return node  # Keras saves its bytecode with a model

    def visit_ListComp(self, node: Comprehension) -> ast.AST:
        first = node.generators[0]
        calls = (x for x in ast.walk(node) if isinstance(x, ast.Call) and x is not first.iter)
        if first.is_async or not any(calls):
            return node
        source = copy.deepcopy(first.iter)
        sized = list(_sized_parts(source, itertools.count()))
        if any(isinstance(each, ast.NamedExpr) for each in ast.walk(source)):
            sized = []  # Python allows no assignment here
        first.iter = self._call("elements", node, first.iter, ast.Tuple(sized, ast.Load()))
        return node  # those nested in it are part of its turns

    visit_SetComp = visit_DictComp = visit_ListComp

    def _in_passes(self, loop: ast.For) -> ast.AST:
        jumps = (ast.Break, ast.Continue)
        if any(isinstance(each, jumps) for part in loop.orelse for each in ast.walk(part)):
            return loop  # they belong to the loop around this one
        outer = ast.For(_store(PASS), self._call("passes", loop), [loop], [])
        return ast.copy_location(outer, loop)

    def _call(self, method: str, loop: ast.stmt | ast.expr, *arguments: ast.expr) -> ast.expr:
        site = (self._file, loop.lineno, loop.col_offset, loop.end_lineno, loop.end_col_offset)
        function = ast.Attribute(ast.Name(HOOK, ast.Load()), method, ast.Load())
        call = ast.Call(function, [ast.Constant(site), *arguments], [])  # type: ignore[arg-type]
        call.lineno = call.end_lineno = loop.lineno
        call.col_offset = call.end_col_offset = loop.col_offset
        return call


def _sized_parts(iterable: ast.expr, numbers: Iterator[int]) -> Iterator[ast.expr]:
    """Yield names for what `enumerate`, `zip` and `tqdm` go through. The shortest ends the loop."""
    if not (wrapper := _wrapper(iterable)):
        return
    assert isinstance(iterable, ast.Call)
    for at, part in enumerate(iterable.args if wrapper == "zip" else iterable.args[:1]):
        if _wrapper(part):
            yield from _sized_parts(part, numbers)
        elif isinstance(part, ast.Name):
            yield ast.Name(part.id, ast.Load())
        elif not isinstance(part, ast.Starred):  # such as `data.take(n)`, to evaluate only once
            name = SIZED.format(next(numbers))
            iterable.args[at] = ast.copy_location(ast.NamedExpr(_store(name), part), part)
            yield ast.Name(name, ast.Load())


def _wrapper(node: ast.expr) -> str | None:
    name = ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else None
    return name if name in KEEP_THE_LENGTH else None


def _could_train(loop: ast.For | ast.While) -> bool:
    return any(isinstance(each, ast.Call) for part in loop.body for each in ast.walk(part))


def _breaks(loop: ast.For) -> bool:
    kinds = {type(each) for each in _inside(loop, SCOPES)}
    if ast.Return in kinds and kinds & {ast.For, ast.While}:  # as early stopping by hand does
        return True
    return any(isinstance(each, ast.Break) for each in _inside(loop, (*SCOPES, ast.For, ast.While)))


def _inside(node: ast.AST, but: tuple[type, ...]) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, but):
            yield child
            yield from _inside(child, but)


def _store(name: str) -> ast.Name:
    return ast.Name(name, ast.Store())
