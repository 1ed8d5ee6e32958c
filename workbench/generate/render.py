"""Prints an outline as a whole TensorFlow module. The templates are the frame around it."""

import functools
import re
import symtable
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.generate.job import JobParts
from workbench.generate.named_models import Application, ResNet
from workbench.generate.pipeline_text import PipelineText
from workbench.generate.pixels import Pixels
from workbench.generate.saved_model import SavedModel
from workbench.generate.standalone import Standalone
from workbench.generate.text import call, filled, import_block, listed, literal
from workbench.generate.user_code import UserCode
from workbench.knobs.input import data_defaults
from workbench.knobs.step.multiple_of_8 import round_up_to_8
from workbench.knobs.threads import data_threads
from workbench.outline.hardware import Hardware
from workbench.outline.job import ModelFacts, PipelineFacts
from workbench.outline.outline import Outline, Statement
from workbench.outline.script import Script
from workbench.outline.snippets import Snippet, shared_snippet
from workbench.outline.stages import Stage

if TYPE_CHECKING:
    import jinja2

HERE = Path(__file__).parent
# Measuring runs these too, so that an export prepares its data alike.
DATA_SNIPPETS = {
    name: Snippet(str(HERE.parent / "data" / f"{name}.py")) for name in ("presized", "hold_out")
}
OWN_SOURCE = "'''\nyour code\n'''"  # a placeholder that no literal can contain
MODULES = "argparse functools gc json keras os random sys tempfile time"


@dataclass(frozen=True)
class DatasetEdits:
    """What knobs have changed in the user's dataset function, as source text."""

    helpers: tuple[str, ...] = ()
    function: str | None = None  # the definition of `edited_dataset`
    use: str | None = None  # an expression of `dataset`, which is what it returned


@dataclass(frozen=True)
class JobSpec:
    """Everything but the knobs that goes into a script."""

    job: JobParts
    hardware: Hardware
    input_shape: tuple[int | None, ...] | None
    num_classes: int | None
    pixels: Pixels
    model: ModelFacts
    pipeline: PipelineFacts | None = None
    train: Any = None  # splits of the data layer, where the job has no pipeline of its own
    validation: Any = None
    total_train: int | None = None  # examples in the whole set
    data_stamp: str = ""
    standalone: Standalone | None = None  # set for an export
    inside: Any = None  # the editor of the user's dataset function, once that has been looked at
    edits: DatasetEdits = field(default_factory=DatasetEdits)
    free_memory: int | None = None  # bytes
    free_disk: int | None = None


class _Parts:
    """Hands the outline's statements and snippets to the frame, and notes what they import."""

    def __init__(self, outline: Outline) -> None:
        self._statements = outline.statements
        self.imports = {"import tensorflow as tf"}

    def at(self, *moments: str) -> list[Statement]:
        return [each for when in moments for each in self._statements if each.when == when]

    def lines(self, when: str, indent: int = 4, early: bool | None = None) -> str:
        """Return the statements of one moment, each ending in a newline."""
        chosen = [each for each in self.at(when) if early in (None, each.early)]
        self.imports.update(line for each in chosen for line in each.imports)
        optimizer = "optimizer" if when == "optimizer" else "model.optimizer"
        text = "".join(f"{each.text}\n" for each in chosen)
        return textwrap.indent(
            filled(text, {"model": "model", "optimizer": optimizer}), " " * indent
        )

    def snippets(self, users: Iterable[Statement | Stage]) -> str:
        """Return their snippets, each once, between blank lines."""
        snippets = dict.fromkeys(snippet for user in users for snippet in user.snippets)
        return "".join(f"\n\n{self.piece(snippet)}\n\n\n" for snippet in snippets)

    def piece(self, snippet: Snippet | str) -> str:
        snippet = shared_snippet(snippet) if isinstance(snippet, str) else snippet
        self.imports.update(snippet.imports)
        return snippet.text


def render(spec: JobSpec, outline: Outline) -> Script:
    parts = _Parts(outline)
    context = {
        **_context(spec, outline),
        **{name: getattr(parts, name) for name in ("at", "lines", "snippets", "piece")},
    }
    data = "own_data" if spec.job.dataset else "image_data"
    names = {"setup": "setup", "data": data, "model": "model", "training": "training"}
    sections = {
        section: _tidy(templates().get_template(f"{name}.py.jinja").render(context))
        for section, name in names.items()
    }
    sections["training"] = sections["training"].rstrip("\n") + "\n"
    imports = parts.imports | _imports_used("".join(sections.values()))
    if spec.standalone:  # last, so that it stays exactly as the user wrote it
        sections["setup"] = sections["setup"].replace(OWN_SOURCE, spec.standalone.own_source)
    head = '"""Train the model. With --benchmark SECONDS, report its speed instead."""\n\n'
    head += import_block(imports, outline.environment)
    stamp, environment = spec.job.stamp + spec.data_stamp, tuple(outline.environment.items())
    setup, data, model, training = sections.values()
    tasks, spread = outline.strategy.tasks, bool(outline.strategy.kind)
    return Script(
        head, setup, data, model, training, stamp, environment, tasks, may_use_every_gpu=spread
    )


def inherited_options(pipeline: PipelineFacts | None) -> dict[str, Any]:
    """Return the options that hold unless the script sets them: the user's, or else tf.data's."""
    own = pipeline.options if pipeline else {}
    return {
        **dict.fromkeys(data_defaults.OPTIONS, own.get(data_defaults.OPTIONS[0], True)),
        data_threads.OPTION: own.get(data_threads.OPTION, 0),
        "deterministic": own.get("deterministic", True),
    }


def _context(spec: JobSpec, outline: Outline) -> dict[str, Any]:
    job, strategy = spec.job, outline.strategy
    kinds = {ResNet: "resnet", Application: "application", SavedModel: "saved", UserCode: "own"}
    outputs = spec.num_classes
    if outputs and outline.padded_outputs:
        outputs = round_up_to_8(outputs)
    arguments = functools.partial(_arguments, spec, outline)
    source_arguments = arguments("dataset", job.dataset) if job.dataset else []
    return {
        **vars(spec),
        "outline": outline,
        "converted": bool(spec.pipeline and not spec.pipeline.is_tf_data),
        "strategy": strategy,
        "storage": outline.storage,
        "dataset": PipelineText(outline, inherited_options(spec.pipeline), source_arguments),
        "facts": spec.model,
        "model": job.model,
        "kind": kinds[type(job.model)],
        "half_type": outline.policy.partition("mixed_")[2] or None,
        "outputs": outputs,
        "stages": [
            max(1, round(filters * outline.model_arguments["width"]))
            for filters in getattr(job.model, "stages", ())
        ],
        "sums_gradients": strategy.sums_gradients,
        "sharded": strategy.sharded,
        "arguments": arguments,
        "own_source": OWN_SOURCE,
        **DATA_SNIPPETS,
    }


def _arguments(spec: JobSpec, outline: Outline, owner: str, code: UserCode) -> list[str]:
    """Return the keyword arguments with which the script calls one of the user's functions."""
    supplied = {"input_shape": "INPUT_SHAPE", "num_classes": "NUM_CLASSES"}
    values = outline.model_arguments
    if owner != "model":
        values = outline.dataset_arguments
        supplied = {"batch_size": "BATCH_SIZE", "image_size": repr(spec.job.image_size)}
    arguments = []
    for name in code.parameters:
        if name in supplied:
            known = spec.num_classes if name == "num_classes" else spec.input_shape
            if supplied[name] != "None" and (owner != "model" or known):
                arguments.append(f"{name}={supplied[name]}")
        elif name in values and _shares_default(spec.job, code, name):
            arguments.append(f"{name}={literal(values[name])}")
    return arguments


def _shares_default(job: JobParts, code: UserCode, name: str) -> bool:
    """Tell whether a knob sets this parameter. A validation function keeps its own default."""
    if code is not job.validation or not job.dataset:
        return True
    return repr(code.parameters[name]) == repr(job.dataset.parameters[name])


@functools.cache
def templates() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters["py"] = literal
    environment.filters["call"] = call
    environment.filters["listed"] = listed
    return environment


def _imports_used(source: str) -> set[str]:
    # Not by ast.parse, which in Python 3.11 can break a parse on the notebook's own thread.
    used = set(_names_in(symtable.symtable(source, "train.py", "exec")))
    imports = {f"import {module}" for module in MODULES.split() if module in used}
    return imports | ({"from pathlib import Path"} if "Path" in used else set())


def _names_in(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from scope.get_identifiers()
    for inner in scope.get_children():
        yield from _names_in(inner)


def _tidy(section: str) -> str:
    return re.sub(r"\n{4,}", "\n\n\n", section.strip("\n")) + "\n\n\n"
