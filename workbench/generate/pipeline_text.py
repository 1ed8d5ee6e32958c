"""The stages of an outline, as the functions of a generated script."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from workbench.generate.text import call, filled, literal
from workbench.outline.outline import Outline
from workbench.outline.stages import AUTOTUNE, Pipeline, Stage

# These call the function of their `name`. Any other kind is a method of the dataset before it.
SOURCES = ("function", "list_files", "shard_names", "records", "generator", "passes")
POSITIONAL = (
    "files", "tensors", "filenames", "compression_type", "generator", "buffer_size", "count",
    "batch_size", "filename", "num_shards", "index",
)  # fmt: skip
SHARD_ROLES = ("shuffle shards", "evict shards")
OPTION_ORDER = ("experimental_optimization", "deterministic", "threading", "autotune")
NO_REWRITES = "# Left alone, tf.data would prefetch, parallelise and fuse without being asked."


class PipelineText:
    def __init__(
        self, outline: Outline, inherited: Mapping[str, Any], source_arguments: Sequence[str]
    ) -> None:
        """Leave out the `inherited` options. The arguments go to the user's function."""
        self._outline, self._source_arguments = outline, list(source_arguments)
        self._options = {
            path: value
            for path, value in outline.data_options.items()
            if path not in inherited or value != inherited[path]
        }

    def definitions(self) -> Iterator[str]:
        """Yield the definitions of the functions that the stages run."""
        stages = self._outline.train
        for number, stage in enumerate(stages):
            if stage.transform:
                yield self._transform(stage, number)
            elif stage.definition and stage.kind != "passes":
                yield stage.definition
        for number, stage in enumerate(stages):
            if stage.kind == "passes":
                body = self._statements(stages[:number])
                yield f"{stage.definition}\n{_indented([*body, 'return dataset'])}"

    def body(self) -> str:
        """Return the body of make_dataset."""
        outline = self._outline
        start = max((n for n, s in enumerate(outline.train) if s.kind == "passes"), default=0)
        on_host = outline.without("to device").train[start:]
        lines = [*self._statements(on_host), *self._option_lines()]
        if last := outline.stage("to device"):
            if not outline.endless:
                lines.append(
                    "dataset = dataset.repeat()  # here, since no stage may follow the next"
                )
            lines += self._statements((last,))
        return _indented([*lines, "return dataset"])

    def in_step(self) -> str | None:
        """Return the line that augments a batch in the training step."""
        transforms = (stage.transform for stage in self._outline.in_step if stage.transform)
        if transform := next(transforms, None):
            return "image = " + filled(
                transform.expression, {"image": "image", "seed": "[SEED, step]"}
            )
        return None

    def _transform(self, stage: Stage, number: int) -> str:
        assert stage.transform
        transform, stages = stage.transform, self._outline.train
        batched = any(earlier.role == "batch" for earlier in stages[:number])
        image, expression = "image", transform.expression
        if transform.takes_batches and not batched:
            image, expression = "image[None]", f"{expression}[0]"
        scales = self._outline.stage("scale")
        lines = [
            "image, label = example",
            transform.first_line,
            "image = " + filled(expression, {"image": image, "seed": "[SEED, index]"}),
            "return to_inputs(image, label)" if scales else "return image, label",
        ]
        parameters = ", ".join([*transform.parameters, "index", "example"])
        return f"def {stage.name}({parameters}):\n{_indented([line for line in lines if line])}"

    def _statements(self, stages: Pipeline) -> list[str]:
        if any(stage.transform for stage in stages):  # it scales too, which saves a stage
            stages = tuple(stage for stage in stages if stage.role != "scale")
        lines, variable, expression = [], "dataset", ""
        for stage, following in zip(stages, (*stages[1:], None), strict=True):
            if stage.before:
                settings = {name: literal(value) for name, value in stage.settings.items()}
                lines.append(filled(stage.before, settings))
            opening = (
                stage.name if stage.kind in SOURCES else f"{expression or variable}.{stage.kind}"
            )
            arguments = self._arguments(stage)
            if following and following.chained:
                expression = f"{opening}({', '.join(arguments)})"
                continue
            on_shards = stage.kind == "shard_names" or stage.role in SHARD_ROLES
            variable, expression = "shards" if on_shards else "dataset", ""
            line = call(arguments, f"{variable} = {opening}").replace("\n    ", "\n")
            lines.append(f"{line}  # {stage.comment}" if stage.comment else line)
            if stage.after:
                lines.append(stage.after)
        return lines

    def _arguments(self, stage: Stage) -> list[str]:
        if stage.kind == "function":
            return self._source_arguments
        arguments = []
        if stage.transform and stage.transform.parameters:
            arguments.append(
                f"functools.partial({', '.join([stage.name, *stage.transform.parameters])})"
            )
        elif stage.name and stage.kind not in SOURCES:
            arguments.append(stage.name)
        for name, value in stage.arguments.items():
            text = "tf.data.AUTOTUNE" if value == AUTOTUNE else literal(value)
            arguments.append(text if name in POSITIONAL else f"{name}={text}")
        return arguments

    def _option_lines(self) -> Iterator[str]:
        if not self._options:
            return
        yield "options = tf.data.Options()"
        for path in sorted(self._options, key=lambda path: _rank(path.partition(".")[0])):
            if path.endswith("apply_default_optimizations") and not self._options[path]:
                yield NO_REWRITES
            yield f"options.{path} = {literal(self._options[path])}"
        yield "dataset = dataset.with_options(options)"


def _rank(section: str) -> int:
    return OPTION_ORDER.index(section) if section in OPTION_ORDER else len(OPTION_ORDER)


def _indented(lines: Sequence[str]) -> str:
    return textwrap.indent("\n".join(lines), "    ")
