"""Lets knobs edit the inside of the user's dataset function, with the editor that scripts have.

The editor is shown a small script: the function, on its own lines, and a call of `fit`.
"""

import ast
import textwrap
from dataclasses import replace
from typing import Any

from workbench.common import syntax
from workbench.generate.render import DatasetEdits
from workbench.jobs.script.editable import EditableScript
from workbench.knobs.checklist import names_with
from workbench.knobs.knob import Config, Trait
from workbench.knobs.values import same
from workbench.outline.code import Call, Site
from workbench.outline.job import FunctionSource, JobFacts
from workbench.outline.stages import Pipeline

FIT = "model.fit(dataset)"
NO_FILE = "dataset.py"


class DatasetInside:
    def __init__(self, job: JobFacts) -> None:
        self._function = function = job.train.function
        self._file = function.file if function else NO_FILE
        self._text = _script_around(function)
        line = self._text.count("\n")
        fit = Call("fit", (Site(self._file, line, 0, line, len(FIT)),), {}, ("x",))
        job = replace(job, kind="script", fit=fit)
        self._editable = EditableScript(job, {self._file: self._text}, self._place)
        names = names_with(Trait.EDITS_STAGES)
        # A cache goes behind the function where it can, and a cache that is there stays.
        varies = any(stage.random for stage in job.train.stages)
        if job.has_cache or (job.train.is_tf_data and not (varies or job.train.endless)):
            names -= {"cache"}
        self.written = {k: v for k, v in self._editable.as_written().items() if k in names}

    def unavailable(self, name: str) -> str | None:
        return self._editable.unavailable(name)

    def changes(self, config: Config) -> dict[str, Any]:
        return {k: config[k] for k, value in self.written.items() if not same(config[k], value)}

    def stages(self, changes: Config) -> Pipeline:
        return self._editable.outline(changes).train

    def edits(self, changes: Config) -> DatasetEdits:
        text = self._editable.texts(changes).get(self._file) if changes else None
        if text is None:
            return DatasetEdits()
        *statements, fit = syntax.parse(text).body
        function = statements.pop() if self._function else None
        lines = text.splitlines(keepends=True)
        helpers = [
            "".join(lines[node.lineno - 1 : node.end_lineno]).rstrip()
            for node in statements
            if ast.unparse(node) not in ("import tensorflow as tf", "import keras")
        ]
        edited = None
        if function and ast.dump(function) != ast.dump(syntax.parse(self._text).body[-2]):
            edited = _renamed(function.body[0] if isinstance(function, ast.If) else function, lines)
        use = ast.unparse(fit.value.args[0])  # type: ignore[attr-defined]
        return DatasetEdits(tuple(helpers), edited, None if use == "dataset" else use)

    def _place(self, site: Site) -> str:
        return "Your dataset" if site.file == NO_FILE else str(site)


def _script_around(source: FunctionSource | None) -> str:
    """Return the small script. The function keeps its lines and columns, which name its stages."""
    if not source:
        return f"{FIT}\n"
    ahead = ["\n"] * (source.line - 1)
    if source.text[0].isspace():
        ahead[-1] = "if True:\n"
    return f"{''.join(ahead)}{source.text.rstrip()}\n{FIT}\n"


def _renamed(function: Any, lines: list[str]) -> str:
    """Return it as `edited_dataset`, without defaults and annotations, whose names may be gone."""
    parameters, first = function.args, function.body[0]
    parameters.defaults, parameters.kw_defaults = [], [None] * len(parameters.kwonlyargs)
    for node in ast.walk(parameters):
        if isinstance(node, ast.arg):
            node.annotation = None
    start = min(node.lineno for node in (first, *getattr(first, "decorator_list", ())))
    body = "".join(lines[start - 1 : function.end_lineno])
    if start == function.lineno or any(_spans_lines(node) for node in ast.walk(function)):
        body = "\n".join(map(ast.unparse, function.body))  # whose text survives a new margin
    body = textwrap.indent(textwrap.dedent(body).rstrip(), "    ")
    return f"def edited_dataset({ast.unparse(parameters)}):\n{body}"


def _spans_lines(node: Any) -> bool:
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str | bytes)
    return is_text and node.lineno != node.end_lineno
