"""Makes the edits that knobs ask for in single calls."""

import ast
import re
from typing import Any

from workbench.edit import results
from workbench.edit.arguments import given_arguments, set_arguments
from workbench.edit.feeding import CONDITIONAL
from workbench.edit.patch import Patch, Patches
from workbench.edit.tracing import check_traced_once
from workbench.outline.code import CallEdit, Code, Obstacle, Site

_FIELD = re.compile(r"\{(\*?)(\w+)(?:\[(\d)\])?\}(?=(.?))")
_ATOMS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.Constant, ast.List, ast.Tuple)


def edit_call(patches: Patches, edit: CallEdit) -> None:
    name = edit.call.name.rpartition(".")[2]
    patch, node = patches.call(edit.call.site, name, f"Change this call of {name} by hand.")
    if (node, repr(edit)) in patches.edited_calls:  # for another loop
        return
    patches.edited_calls.add((node, repr(edit)))
    source, given = patch.source, given_arguments(node, edit.call.parameters)
    _check(patch, node, edit, given)
    if edit.traces_once:
        check_traced_once(patches, node, name)
    more = results.adapt(patches, node, edit.result)
    code = _Fields(patch, given, [variable for variable, _ in edit.ahead], source.site(node))
    lines = [f"# {edit.comment}"] if edit.comment else []
    lines += [f"{code.names[variable]} = {code.filled(text)}" for variable, text in edit.ahead]
    arguments = {
        key: Code(code.filled(value.text)) if isinstance(value, Code) else value
        for key, value in (*edit.arguments.items(), *more.items())
    }
    if lines:
        statement = source.statement(node)
        patch.before(statement, "\n".join(lines).replace(f"\n{source.margin(statement)}", "\n"))
    set_arguments(patch, node, edit.call, arguments, styled=True)
    _change_callee(patch, node, edit)
    for snippet in edit.snippets:
        patch.define(snippet)


def _check(patch: Patch, node: ast.Call, edit: CallEdit, given: dict[str | None, Any]) -> None:
    source = patch.source
    if None in given:
        raise Obstacle("Write this call's arguments out, without * or **.", source.site(node))
    for name in edit.literals:
        if name in given and not isinstance(given[name], ast.Constant):
            advice = (
                f"{name} may have another value in another run. If it never does, write the value "
                "in this call."
            )
            raise Obstacle(advice, source.site(node))
    around = list(source.ancestors(node))
    inside = around[: around.index(source.statement(node)) + 1]
    if edit.ahead and any(isinstance(each, (*CONDITIONAL, ast.While)) for each in inside):
        raise Obstacle("Give this call a statement of its own.", source.site(node))
    if edit.method and not isinstance(node.func, ast.Attribute):
        raise Obstacle(f"Call the model's {edit.method} here.", source.site(node))
    if edit.unwraps and not node.args:
        raise Obstacle("Pass this call's first argument by position.", source.site(node))


def _change_callee(patch: Patch, node: ast.Call, edit: CallEdit) -> None:
    start, end = patch.source.span(node.func)
    if edit.method and isinstance(node.func, ast.Attribute):
        patch.replace((end - len(node.func.attr), end), edit.method)
    if edit.function:
        patch.replace((start, end), patch.styled(edit.function))
    if edit.wrapper:
        patch.insert(start, f"{edit.wrapper}(")
        patch.insert(patch.source.span(node)[1], ")")
    if edit.unwraps:
        _unwrap(patch, node)


def _unwrap(patch: Patch, call: ast.Call) -> None:
    source, inner, parent = patch.source, call.args[0], patch.source.parent(call)
    if [ast.unparse(x) for x in getattr(parent, "targets", ())] == [ast.unparse(inner)]:
        patch.remove(parent)  # it would assign a name to itself
    elif isinstance(parent, ast.Subscript):
        patch.replace(source.span(call), _bracketed(inner, source.code(inner)))
    else:
        patch.unwrap(call)


class _Fields:
    """Fills a knob's code with the user's own expressions, as other edits have left them."""

    def __init__(
        self, patch: Patch, given: dict[str | None, Any], variables: list[str], site: Site
    ) -> None:
        self._patch, self._given, self._site = patch, given, site
        self.names = {each: patch.source.fresh_name(each) for each in variables}
        self._texts: dict[ast.AST, str] = {}

    def filled(self, code: str) -> str:
        return _FIELD.sub(self._field, self._patch.styled(code))

    def _field(self, found: re.Match[str]) -> str:
        spread, name, item, following = found.groups()
        if name in self.names:
            return self.names[name]
        if name not in self._given:
            raise Obstacle(f"Pass {name} in this call itself.", self._site)
        node, suffix = self._given[name], f"[{item}]" if item else ""
        if item and isinstance(node, ast.Tuple | ast.List):
            node, suffix = node.elts[int(item)], ""
        if node not in self._texts:
            self._texts[node] = self._patch.lift(self._patch.source.span(node))
        elif suffix and any(isinstance(each, ast.Call) for each in ast.walk(node)):
            advice = f"Assign {name} to a variable before this call."  # or it would be made twice
            raise Obstacle(advice, self._patch.source.site(node))
        text = self._texts[node]
        if spread:
            has_items = isinstance(node, ast.List) and node.elts and "#" not in text
            return text[1:-1].strip().rstrip(",") if has_items else f"*{_bracketed(node, text)}"
        is_listed = found.string[: found.start()].endswith(("(", ", ")) and following in (",", ")")
        return text if is_listed and not suffix else _bracketed(node, text) + suffix


def _bracketed(node: ast.AST, text: str) -> str:
    return text if isinstance(node, _ATOMS) else f"({text})"
