"""A job as plain data. Knobs edit it, and a writer turns it into text.

A knob never knows which writer will follow: one prints a whole script, and the other edits the
user's source where the outline differs from the one that was captured from it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from workbench.outline.situation import Situation

AUTOTUNE = "auto"
SHARED_SNIPPETS = Path(__file__).parents[1] / "generate" / "snippets"

# The roles of the stages that the workbench makes, in the order in which they run.
PIPELINE_ORDER = (
    "source",
    "shuffle shards",
    "evict shards",
    "read shards",
    "own records",  # a worker's share
    "sample",
    "shuffle",  # of files or records, which costs less than that of pictures
    "repeat",
    "evict files",
    "load",
    "rebatch",
    "cache",  # what follows runs anew in every epoch
    "reshuffle",
    "repeat cached",
    "passes",
    "augment",  # these two may be moved behind the batch, or into the step
    "scale",
    "batch",
    "shrink",
    "own batches",  # a replica's share
    "service",
    "prefetch",
    "to device",
)


@dataclass(frozen=True)
class Site:
    """Where a call stands in the user's source. Lines count from 1, and columns from 0."""

    file: str
    line: int
    column: int = 0
    end_line: int = 0
    end_column: int = 0

    def __str__(self) -> str:
        return f"{Path(self.file).name}:{self.line}"


@dataclass(frozen=True)
class Code:
    """An argument that is source text. Any other is written as a literal."""

    text: str


@dataclass(frozen=True)
class Snippet:
    """Definitions that are copied into the script, with the imports that they use.

    They are a whole file below its imports, or the part of it under `# --- Snippet: name ---`.
    """

    file: str
    name: str = ""


def shared_snippet(name: str) -> Snippet:
    """One that workers or several knobs use too."""
    return Snippet(str(SHARED_SNIPPETS / f"{name}.py"))


@dataclass(frozen=True)
class Transform:
    """What a map that the workbench makes does to a picture."""

    expression: str  # of `{image}` and `{seed}`
    takes_batches: bool = False  # and no single picture
    first_line: str = ""
    parameters: tuple[str, ...] = ()  # of the function, ahead of the element


@dataclass(frozen=True)
class MapSplit:
    """Where the function of one of the user's maps goes from decoding to what is random."""

    site: Site  # of the second half's first line
    names: tuple[str, ...]  # the variables that the first half hands on
    name: str  # for the second half
    element_bytes: int | None  # between the halves
    used_once: bool  # whether the map is the function's only user


@dataclass(frozen=True)
class Stage:
    """One step of an input pipeline.

    `kind` is the name of the tf.data method, such as "map", "shuffle" or "batch". A pipeline's
    first stage is its source, and may also be "arrays", "loader" (a `*_from_directory` function),
    "sequence" (a `Sequence`, `PyDataset` or `ImageDataGenerator`) or "generator".
    """

    kind: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""  # of the function that it runs
    random: bool = False  # whether its elements, or their order, differ from epoch to epoch
    site: Site | None = None  # None where a knob or the workbench made it
    snippets: tuple[Snippet, ...] = ()
    # What running the user's own stage showed.
    element_bytes: int | None = field(default=None, compare=False)
    takes_batches: bool = field(default=False, compare=False)  # a map that gives the same on them
    shared_state: tuple[Site | None, str] | None = None  # why it must not run on several threads
    split: MapSplit | None = None
    moved: bool = False  # by a knob, ahead of the maps that now follow it
    # The rest is for stages that a knob or the workbench made.
    at_use: bool = False  # it is added only where `fit` gets the data
    role: str = ""  # in PIPELINE_ORDER
    transform: Transform | None = None
    definition: str = ""  # of the function that it runs
    before: str = ""  # lines ahead of the call, in which `{name}` stands for a setting
    after: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    comment: str = ""  # at the end of the line
    chained: bool = False  # onto the call before it
    runs_python: bool = False

    def with_arguments(self, **arguments: Any) -> "Stage":
        """None takes an argument away."""
        merged = {**self.arguments, **arguments}
        gone = {name for name, value in arguments.items() if value is None}
        return replace(self, arguments={k: v for k, v in merged.items() if k not in gone})

    def follows(self, role: str) -> bool:
        return bool(self.role) and PIPELINE_ORDER.index(self.role) > PIPELINE_ORDER.index(role)


Pipeline = tuple[Stage, ...]


def inserted(stages: Pipeline, new: Stage) -> Pipeline:
    """With the new stage where its role belongs, and behind all of the user's own."""
    ahead = [n + 1 for n, stage in enumerate(stages) if not stage.follows(new.role)]
    place = max(ahead, default=0)
    return (*stages[:place], new, *stages[place:])


def moved_ahead(stages: Pipeline, at: int, to: int) -> Pipeline:
    return (*stages[:to], replace(stages[at], moved=True), *stages[to:at], *stages[at + 1 :])


Moment = Literal[
    "process", "servers", "data", "decode", "helpers", "before_model", "built", "optimizer",
    "compiled", "distributed", "callbacks", "fit", "exit",
]  # fmt: skip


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
        """Whether each process reads its own share of the data."""
        return self.kind == "multi_worker"

    @property
    def tasks(self) -> tuple[str, ...]:
        """The job of each process, where it runs as a cluster."""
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
    situation: Situation  # what a knob may know, and cannot change
    train: tuple[Stage, ...] = ()
    validation: tuple[Stage, ...] = ()
    data_options: Mapping[str, Any] = field(default_factory=dict)  # by path in tf.data.Options
    # Keras's own arguments. For a hand-written step, run_eagerly and jit_compile describe it.
    compile: Mapping[str, Any] = field(default_factory=dict)
    fit: Mapping[str, Any] = field(default_factory=dict)
    policy: str = "float32"  # Keras's name for the model's precision
    environment: Mapping[str, str] = field(default_factory=dict)  # set ahead of the imports
    statements: tuple[Statement, ...] = ()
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
        return self.situation.endless or any(stage.kind == "repeat" for stage in self.train)

    def stage(self, role: str) -> Stage | None:
        """The last training stage with this role."""
        return next((stage for stage in reversed(self.train) if stage.role == role), None)

    def with_stages(self, *stages: Stage) -> "Outline":
        """Each goes into the training pipeline where its role belongs."""
        train = self.train
        for stage in stages:
            train = inserted(train, stage)
        return replace(self, train=train)

    def without(self, *roles: str) -> "Outline":
        return replace(self, train=tuple(s for s in self.train if s.role not in roles))

    def with_pipelines(self, change: Callable[[Pipeline], Pipeline]) -> "Outline":
        """Changes the training pipeline, and the validation one where there is one."""
        train, validation = (change(each) if each else () for each in (self.train, self.validation))
        return replace(self, train=train, validation=validation)

    def with_own_order(self, reorder: Callable[[Pipeline], Pipeline]) -> "Outline":
        """Moves the user's stages. A call that makes both pipelines moves as training needs."""
        train, validation = reorder(self.train), reorder(self.validation)
        shared = {stage.site for stage in self.train}
        if any(stage.moved and stage.site in shared for stage in validation):
            validation = self.validation
        return replace(self, train=train, validation=validation)

    def with_each(self, which: str, change: Callable[[Stage], Stage]) -> "Outline":
        """Changes every stage of this kind or role."""
        return self.with_pipelines(
            lambda stages: tuple(change(s) if which in (s.kind, s.role) else s for s in stages)
        )

    def moved_into_step(self, *roles: str) -> "Outline":
        moved = tuple(stage for stage in self.train if stage.role in roles)
        return replace(self.without(*roles), in_step=(*moved, *self.in_step))

    def repeated(self) -> "Outline":
        return self if self.endless else self.with_stages(Stage("repeat", role="repeat cached"))

    def with_batch_size(self, size: int) -> "Outline":
        """Set wherever the job states one. A pipeline that states none is batched again."""

        def resized(stage: Stage) -> Stage:
            stated = isinstance(stage.arguments.get("batch_size"), int)
            return stage.with_arguments(batch_size=size) if stated else stage

        outline = replace(self.without("rebatch"), batch_size=size)
        outline = outline.with_pipelines(lambda stages: tuple(map(resized, stages)))
        if any("batch_size" in stage.arguments for stage in outline.train):
            return outline
        if "batch_size" in self.fit or (self.train and self.train[0].kind == "arrays"):
            return replace(outline, fit={**self.fit, "batch_size": size})
        if size == self.situation.batch_size:
            return outline
        stated = Code("BATCH_SIZE") if self.stage("source") else size  # a generated script names it
        return outline.with_stages(Stage("rebatch", {"batch_size": stated}, role="rebatch"))

    def with_options(self, options: Mapping[str, Any]) -> "Outline":
        return replace(self, data_options={**self.data_options, **options})

    def with_compile(self, **arguments: Any) -> "Outline":
        return replace(self, compile={**self.compile, **arguments})

    def with_optimizer(self, **fields: Any) -> "Outline":
        return replace(self, optimizer=replace(self.optimizer, **fields))

    def with_strategy(self, **fields: Any) -> "Outline":
        return replace(self, strategy=replace(self.strategy, **fields))

    def with_storage(self, **fields: Any) -> "Outline":
        return replace(self, storage=replace(self.storage, **fields))

    def with_statement(self, new: Statement) -> "Outline":
        old = self.statements
        if new.key and any(each.key == new.key for each in old):
            return replace(self, statements=tuple(new if s.key == new.key else s for s in old))
        return replace(self, statements=(new, *old) if new.early else (*old, new))

    def with_note(self, note: str) -> "Outline":
        return replace(self, notes=(*self.notes, note))
