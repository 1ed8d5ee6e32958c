"""A job as plain data. Knobs edit it, and a writer turns it into text.

A knob never knows which writer will follow: one prints a whole script, and the other edits the
user's source where the outline differs from the one that was captured from it.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from workbench.outline.code import CallEdit, Code
from workbench.outline.job import JobFacts
from workbench.outline.snippets import Snippet
from workbench.outline.stages import JOINS, Pipeline, Stage, has_stage, inserted

Moment = Literal[
    "process", "servers", "data", "decode", "helpers", "before_model", "built", "optimizer",
    "compiled", "distributed", "callbacks", "fit", "exit",
]  # fmt: skip
EAGER_SWITCHES = tuple(f"tensorflow.config.{x}run_functions_eagerly" for x in ("", "experimental_"))


@dataclass(frozen=True)
class Statement:
    """Code that a knob adds, in which `{model}` and `{optimizer}` stand for the job's own.

    It runs at "process", after the imports and before TensorFlow starts; at "before_model";
    at "built", once the model is whole; or at "compiled". "data" is ahead of the pipelines, and
    at "callbacks" the text is an expression for a list of more callbacks. At "fit" it names a
    function that is called in place of a script's `model.fit`. The other moments exist only in a
    generated script.
    """

    when: Moment
    text: str
    snippets: tuple[Snippet, ...] = ()
    imports: tuple[str, ...] = ()  # whole lines, for what the text uses beyond `tf` and `keras`
    early: bool = False  # it goes ahead of the others of its moment, and of a change of policy
    key: str = ""  # it takes the place of an earlier statement with this key

    @property
    def function(self) -> str:
        """Return the name of the function that it calls, as `SourceFacts` would have it."""
        return re.sub(r"^tf\.", "tensorflow.", self.text.partition("(")[0])


@dataclass(frozen=True)
class Optimizer:
    name: str = "SGD"  # in keras.optimizers
    arguments: tuple[str, ...] = ("momentum=0.9",)  # after the rate
    rate: float | None = 0.01  # None for the user's own schedule
    comment: str = ""  # on the rate
    scaling: str = "none"
    target: float | None = None  # the rate that it warms up to
    warm_up_steps: int = 0


@dataclass(frozen=True)
class Strategy:
    kind: str = ""  # "mirrored", "multi_worker" or "parameter_server"; "" for one device
    replicas: int = 2
    all_reduce: str = "auto"
    pack_bytes: int = 0
    gradient_type: str | None = None

    @property
    def sums_gradients(self) -> bool:
        return self.kind in ("mirrored", "multi_worker")

    @property
    def sharded(self) -> bool:
        """Tell whether each process reads its own share of the data."""
        return self.kind == "multi_worker"

    @property
    def tasks(self) -> tuple[str, ...]:
        """Return the job of each process, where it runs as a cluster."""
        workers = ("worker",) * self.replicas
        if self.kind == "parameter_server":
            return ("chief", "ps", *workers)
        return workers if self.sharded else ()


@dataclass(frozen=True)
class Storage:
    """The copy of the training images that is made ahead of training, if any."""

    resized: bool = False
    sharded: bool = False
    shard_mb: float = 100.0


@dataclass(frozen=True)
class Outline:
    job: JobFacts  # as written, which no knob changes
    train: tuple[Stage, ...] = ()
    validation: tuple[Stage, ...] = ()
    data_options: Mapping[str, Any] = field(default_factory=dict)  # by path in tf.data.Options
    usual_options: Mapping[str, Any] = field(default_factory=dict)  # tf.data's own, where known
    # Keras's own arguments. For a hand-written step, run_eagerly and jit_compile describe it.
    compile: Mapping[str, Any] = field(default_factory=dict)
    fit: Mapping[str, Any] = field(default_factory=dict)
    policy: str = "float32"  # Keras's name for the model's precision
    environment: Mapping[str, str] = field(default_factory=dict)  # set ahead of the imports
    statements: tuple[Statement, ...] = ()  # to add. Each replaces a script's call of its function
    removed: tuple[Statement, ...] = ()  # from a script
    unused: tuple[Snippet, ...] = ()  # to take out of a script, if nothing calls them any more
    call_edits: tuple[CallEdit, ...] = ()  # of a script
    batch_size: int | None = None
    optimizer: Optimizer = Optimizer()
    strategy: Strategy = Strategy()
    storage: Storage = Storage()
    in_step: Pipeline = ()  # stages that were moved out of the pipeline, onto the device
    model_arguments: Mapping[str, Any] = field(default_factory=dict)  # of what builds it
    dataset_arguments: Mapping[str, Any] = field(default_factory=dict)
    padded_outputs: bool = False  # to a multiple of 8, where the workbench makes the last layer
    any_image_size: bool = False
    ramps: bool = False  # whether the pipeline changes over its first `ramp_epochs`
    notes: tuple[str, ...] = ()  # for the user, beside the result

    @property
    def endless(self) -> bool:
        return self.job.train.endless or has_stage(self.train, "repeat")

    @property
    def runs_functions_eagerly(self) -> bool:
        is_removed = any(each.function in EAGER_SWITCHES for each in self.removed)
        return self.job.runs_functions_eagerly and not is_removed

    def stage(self, role: str) -> Stage | None:
        """Return the last training stage with this role."""
        return next((stage for stage in reversed(self.train) if stage.role == role), None)

    def with_stages(self, *stages: Stage) -> "Outline":
        """Insert each stage into the training pipeline, where its role belongs."""
        train = self.train
        for stage in stages:
            train = inserted(train, stage)
        return replace(self, train=train)

    def without(self, *roles: str) -> "Outline":
        return replace(self, train=tuple(s for s in self.train if s.role not in roles))

    def with_pipelines(self, change: Callable[[Pipeline], Pipeline]) -> "Outline":
        """Change the training pipeline, and the validation one where there is one."""
        train, validation = (change(each) if each else () for each in (self.train, self.validation))
        return replace(self, train=train, validation=validation)

    def with_own_order(self, reorder: Callable[[Pipeline], Pipeline]) -> "Outline":
        """Move the user's stages. A call that makes both pipelines moves as training needs."""
        train, validation = reorder(self.train), reorder(self.validation)
        shared = {stage.site for stage in self.train}
        if any(stage.moved and stage.site in shared for stage in validation):
            validation = self.validation
        return replace(self, train=train, validation=validation)

    def with_each(self, which: str, change: Callable[[Stage], Stage]) -> "Outline":
        """Change every stage of this kind or role."""
        return self.with_pipelines(
            lambda stages: tuple(change(s) if which in (s.kind, s.role) else s for s in stages)
        )

    def moved_into_step(self, *roles: str) -> "Outline":
        moved = tuple(stage for stage in self.train if stage.role in roles)
        return replace(self.without(*roles), in_step=(*moved, *self.in_step))

    def repeated(self) -> "Outline":
        return self if self.endless else self.with_stages(Stage("repeat", role="repeat cached"))

    def with_batch_size(self, size: int) -> "Outline":
        """Set the batch size wherever the job states one, or else batch the pipeline again."""

        def resized(stages: Pipeline) -> Pipeline:
            stated = [n for n, s in enumerate(stages) if type(s.arguments.get("batch_size")) is int]
            # An earlier batch makes windows, unless it is that of another branch.
            if stated and not has_stage(stages[stated[-1] :], *JOINS):
                stated = stated[-1:]
            return tuple(
                stage.with_arguments(batch_size=size) if n in stated else stage
                for n, stage in enumerate(stages)
            )

        outline = replace(self.without("rebatch"), batch_size=size).with_pipelines(resized)
        if any("batch_size" in stage.arguments for stage in outline.train):
            return outline
        if "batch_size" in self.fit or (self.train and self.train[0].kind == "arrays"):
            return replace(outline, fit={**self.fit, "batch_size": size})
        if size == self.job.train.batch_size:
            return outline
        stated = Code("BATCH_SIZE") if self.stage("source") else size  # a generated script names it
        return outline.with_stages(Stage("rebatch", {"batch_size": stated}, role="rebatch"))

    def with_options(self, options: Mapping[str, Any], usual: Any = None) -> "Outline":
        """Set options of tf.data. A script's line that would set the `usual` value is taken out."""
        usual_options = {**self.usual_options, **dict.fromkeys(options, usual)}
        merged = {**self.data_options, **options}
        return replace(self, data_options=merged, usual_options=usual_options)

    def with_fit(self, **arguments: Any) -> "Outline":
        return replace(self, fit={**self.fit, **arguments})

    def with_variable(self, name: str, value: str | None) -> "Outline":
        """Set an environment variable ahead of the imports. None takes it away."""
        others = {key: text for key, text in self.environment.items() if key != name}
        return replace(self, environment=others if value is None else {**others, name: value})

    def with_compile(self, **arguments: Any) -> "Outline":
        return replace(self, compile={**self.compile, **arguments})

    def with_optimizer(self, **fields: Any) -> "Outline":
        return replace(self, optimizer=replace(self.optimizer, **fields))

    def with_strategy(self, **fields: Any) -> "Outline":
        return replace(self, strategy=replace(self.strategy, **fields))

    def with_storage(self, **fields: Any) -> "Outline":
        return replace(self, storage=replace(self.storage, **fields))

    def has_statement(self, statement: Statement) -> bool:
        """Tell whether the script, as written, calls that statement's function."""
        return bool(self.job.calls_of(statement.function))

    def with_statement(self, new: Statement, wanted: object = True) -> "Outline":
        """Add a statement, or take it out of the script where it is not `wanted`."""
        old = self.statements
        if not wanted:
            return replace(self, removed=(*self.removed, new))
        if new.key and any(each.key == new.key for each in old):
            return replace(self, statements=tuple(new if s.key == new.key else s for s in old))
        return replace(self, statements=(new, *old) if new.early else (*old, new))

    def with_call_edits(self, *edits: CallEdit) -> "Outline":
        return replace(self, call_edits=(*self.call_edits, *edits))

    def with_note(self, note: str) -> "Outline":
        return replace(self, notes=(*self.notes, note))
