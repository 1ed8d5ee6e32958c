"""Follows what a script does with a call's result, where an edit gives it another form."""

import ast
from collections.abc import Iterator
from typing import Any

from workbench.edit.parsed import callee
from workbench.edit.patch import Patches
from workbench.outline.code import Obstacle
from workbench.outline.dialect import FITS

_HISTORY = "This reads the History that fit returns. Read the logs of train_on_batch by hand."
_LABELS = "This may need the labels one-hot. Change it by hand to take class numbers."


def adapt(patches: Patches, call: ast.Call, result: str) -> dict[str, Any]:
    """Check or edit the uses that `CallEdit.result` is about. Returns arguments that it needs."""
    uses = list(_uses(patches, call)) if result else []
    if result in ("logs", "unused"):
        model = ast.unparse(getattr(call.func, "value", call)).rpartition(".")[2]
        for source in patches.names.files:
            for node in (x for x in source.nodes if getattr(x, "attr", "") == "history"):
                if ast.unparse(node.value).rpartition(".")[2] == model:  # the model's own
                    raise Obstacle(_HISTORY, source.site(node))
    for use in uses:
        is_met = _is_given_as_labels(patches, use) if result == "labels" else False
        if not (is_met or (result == "logs" and _read_as_logs(patches, use))):
            advice = _LABELS if result == "labels" else _HISTORY
            raise Obstacle(advice, patches.of(use).source.site(use))
    return {"return_dict": True} if uses and result == "logs" else {}


def _uses(patches: Patches, call: ast.Call) -> Iterator[Any]:
    """Yield the expressions that read the result: the call itself, or the name that it is given."""
    names, source = patches.names, patches.of(call).source
    parent = names.parent(call)
    targets = parent.targets if isinstance(parent, ast.Assign) else []
    if len(targets) == 1 and isinstance(targets[0], ast.Name):
        in_loop = source.outside_loops(call) is not parent
        for use in names.references(targets[0]):
            is_here = names.file_of(use) is source and source.scope(use) is source.scope(call)
            if in_loop or not is_here or source.span(use)[0] >= source.span(parent)[1]:
                yield use
    elif not isinstance(parent, ast.Expr):
        yield call


def _read_as_logs(patches: Patches, use: Any) -> bool:
    """Turn `use.history[key][0]` into `use[key]`. Tell whether it has that form."""
    names, patch = patches.names, patches.of(use)
    if isinstance(use, ast.Name) and len(names.bindings(use)) > 1:
        return False
    history = names.parent(use)
    if getattr(history, "attr", "") != "history":
        return False
    series = names.parent(history)
    item = names.parent(series)
    is_indexed = all(isinstance(each, ast.Subscript) for each in (series, item))
    if not (is_indexed and ast.unparse(item.slice) in ("0", "-1")):
        return False
    span = patch.source.span
    patch.replace((span(use)[1], span(history)[1]), "")
    patch.replace((span(series)[1], span(item)[1]), "")
    return True


def _is_given_as_labels(patches: Patches, use: Any) -> bool:
    """Tell whether it goes to fit or evaluate, whole or as some of its rows."""
    parent = patches.names.parent(use)
    while isinstance(parent, ast.Tuple | ast.keyword) or (
        isinstance(parent, ast.Subscript)
        and parent.value is use
        and not isinstance(parent.slice, ast.Tuple)
    ):
        use, parent = parent, patches.names.parent(parent)
    return isinstance(parent, ast.Call) and callee(parent) in (*FITS, "evaluate", "len")
