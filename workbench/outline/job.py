"""What is known of a job as it is written. Workers find it out, and knobs may only read it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.outline.code import Call, Site
from workbench.outline.dialect import Dialect
from workbench.outline.hardware import Hardware
from workbench.outline.stages import NOT_TF_DATA, Pipeline, has_stage

_SAVES = re.compile(r"^\.save$|(save|log)_model$|Checkpoint$|(pickle|joblib|dill)\.dumps?$")

KERAS_BATCH_SIZE = 32  # where a call names none


@dataclass(frozen=True)
class FunctionSource:
    file: str
    line: int
    text: str


@dataclass(frozen=True)
class Padding:
    """The zeros with which a sample of sequences is filled up."""

    length: int
    share: float
    shortest: int  # of the sequences themselves
    usual_longest: int  # without the few that are far longer
    trimmed: float = (
        0.0  # the share of a batch's time steps that no row uses, if the model skips it
    )


@dataclass(frozen=True)
class PipelineFacts:
    """The training or validation data. The branches of a zip stand ahead of it, in turn."""

    stages: Pipeline = ()
    batch_size: int | None = None
    batches: int | None = None  # in one pass; None if unknown or endless
    examples: int | None = None
    endless: bool = False
    varying_shapes: bool = False  # beyond the size of the batch
    zips_sources: bool = False  # also inside a loader
    options: Mapping[str, Any] = field(default_factory=dict)  # by path in tf.data.Options
    loop: Site | None = None  # where a hand-written loop starts to iterate over it
    padding: Padding | None = None
    input_bytes: int = 0  # these three are of arrays
    label_bytes: int = 0
    one_hot: int | None = None  # the number of classes, if the labels are
    # What holds the inputs, the labels and any weights: "array", "arrays" for a list of them,
    # "DataFrame", "Series", or "" for anything else.
    holders: tuple[str, ...] = ()
    # The rest is known only where the workbench writes the script.
    input_shape: tuple[int | None, ...] | None = None  # of one example; None for nested inputs
    batch_bytes: int = 0
    num_classes: int | None = None
    classes_guessed: bool = False
    function: FunctionSource | None = None  # the user's, where its source is at hand

    @property
    def is_tf_data(self) -> bool:
        return not self.stages or self.stages[0].kind not in NOT_TF_DATA

    @property
    def reads_records(self) -> bool:
        return any("record" in stage.kind.lower() for stage in self.stages)


@dataclass(frozen=True)
class FrozenBase:
    """The first layers of a model, as far as they give the same features in every epoch."""

    obstacle: str | None = "The model does not begin with frozen layers."
    share: float = 0.0  # of the model's arithmetic
    feature_bytes: int = 0  # for one example
    any_shape: bool = False  # whether the features' shape follows that of the inputs
    data_reorders: str = ""  # "examples" or "batches", if a Sequence's epochs differ only in those


@dataclass(frozen=True)
class ModelFacts:
    """The model and its optimizer. The defaults stand for one that has not been looked at."""

    made: Call | None = None
    layers: tuple[Call, ...] = ()  # the calls that made its layers, in the order that they ran
    outputs: tuple[Call, ...] = ()  # of its last layers; empty unless the user made them all
    loaded: bool = False  # from a file, so that its layers ignore the global policy
    own_classes: tuple[str, ...] = ()  # of its layers, those that the user defined
    own_functions: tuple[str, ...] = ()  # the names that the user's code in a step may have
    policy: str = "float32"
    # How it trains.
    compiled: bool = False
    optimizer: Call | None = None  # with no site where Keras made it from a name
    learning_rate: float | None = 0.01  # None where it follows a schedule
    takes_lr: bool = False  # whether the optimizer reads `lr=`
    jit_compile: bool = False
    run_eagerly: bool = False
    steps_per_execution: int = 1
    custom_step: bool = False
    scales_loss: bool = True  # False for a custom train_step that does not
    # What its layers allow.
    has_batch_norm: bool = True  # that could be fused
    without_cudnn: tuple[tuple[Call, str], ...] = ()  # each with the arguments at fault
    suits_cudnn: bool = False  # whether a recurrent layer would use its kernel on a GPU
    without_xla: str | None = None  # the name of a layer that XLA cannot compile
    needs_batch_size: str | None = None  # what validation's results may depend on it through
    stateful: bool = False  # whether a layer carries state from batch to batch
    augments: bool = False
    # The work that it repeats.
    convolves: bool = True
    pointwise: float = 0.0  # the share of the arithmetic that is in 1x1 convolutions
    foldable: float = 0.0  # the share of the arithmetic that a frozen batch norm follows
    recurrent_lengths: tuple[int | None, ...] = ()  # 0 where it varies, None where it is unknown
    frozen_layer: Call | None = None  # the largest, where frozen ones hold most of the weights
    largest_table: Call | None = None  # where embeddings hold most of the trainable weights
    frozen_share: float = 0.0  # of the weights
    base: FrozenBase = FrozenBase()
    steady_base: FrozenBase = FrozenBase()  # if what is random ahead of the head were given up
    # The rest is known only where the workbench writes the script.
    input_shape: tuple[int | None, ...] | None = None
    fixed_size: bool = False  # it takes images of one size only
    fixed_layout: str | None = None  # why it cannot be rebuilt as channels_first
    rescales: bool = False  # it takes pixels from 0 to 255
    flips: bool = False  # it mirrors its images at random
    loss: str | None = None  # source text, for a model that has none yet
    one_hot: bool = False

    @property
    def half_type(self) -> str | None:
        return self.policy.removeprefix("mixed_") if self.policy.endswith("16") else None


@dataclass(frozen=True)
class Callback:
    name: str
    each_batch: bool  # whether it would act otherwise if it were not called for every batch
    site: Site | None = None
    each_test_batch: bool = False
    is_own: bool = False  # the user's code, which may change anything
    arguments: Mapping[str, Any] = field(default_factory=dict)
    parameters: tuple[str, ...] = ()

    @property
    def call(self) -> Call:
        return Call(self.name, (self.site,) if self.site else (), self.arguments, self.parameters)


@dataclass(frozen=True)
class RepeatedCall:
    """A call in a loop: of a model's `predict` or `fit`, or of one of the user's tf.functions."""

    call: Call
    rows: int | None = None  # the most. None unless it always got arrays, and no more than at first
    numbers: Mapping[str, type] = field(default_factory=dict)  # Python's, that it was traced for


@dataclass(frozen=True)
class StepFunction:
    """One of the user's functions that was running when a step took its gradients."""

    name: str
    site: Site  # of its first line, decorators included
    varying: tuple[str, ...] = ()  # parameters that got a new Python value in each step


@dataclass(frozen=True)
class CustomLoop:
    """A hand-written training loop, and its step."""

    loop: Site
    epoch_loop: Site | None = None
    stack: tuple[Site, ...] = ()  # at tape.gradient or train_on_batch, innermost first
    functions: tuple[StepFunction, ...] = ()  # called from the loop, outermost first
    on_batch: bool = False  # whether it is Keras's train_on_batch
    traced: StepFunction | None = None  # the function that tf.function wraps
    jit_compile: bool = False
    tensors: tuple[str, ...] = ()  # the variables of the loop that hold tensors
    syncs: tuple[tuple[Site, ...], ...] = ()  # the stack of each .numpy() in the loop


@dataclass(frozen=True)
class SourceFacts:
    """What a script's text says, whether or not it has run by the time of the loop.

    A call has the name that its imports resolve to, such as "keras.Sequential", the name of one
    of the user's functions, or ".name" for a method. The captured call of `fit` is left out.
    """

    calls: tuple[Call, ...] = ()  # with their keyword arguments
    functions: tuple[tuple[str, Site], ...] = ()  # each def, methods too
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class JobFacts:
    hardware: Hardware = field(default_factory=lambda: Hardware(1))  # a worker leaves this out
    # The workbench writes the script, for "images" or around the user's "dataset" function, or
    # else it edits the user's "script".
    kind: Literal["images", "dataset", "script"] = "images"
    looked_at: bool = True  # if not, what the data and the code turn out to be is unknown
    train: PipelineFacts = PipelineFacts()
    validation: PipelineFacts = PipelineFacts()
    model: ModelFacts = ModelFacts()
    free_memory: int | None = None  # bytes
    free_disk: int | None = None  # where a cache would go
    cores_vary: bool = False  # the script finds its CORES as it starts, since it may be moved
    # The rest is known only of a script.
    compile: Call | None = None
    fit: Call | None = None  # None for a hand-written loop
    step: CustomLoop | None = None  # None for fit
    callbacks: tuple[Callback, ...] = ()
    tf_config: Mapping[str, Any] = field(default_factory=dict)  # as it stands at the loop
    runs_functions_eagerly: bool = False
    argv: tuple[str, ...] = ()
    config_files: tuple[str, ...] = ()  # that it has read
    source: SourceFacts = SourceFacts()
    repeated_calls: tuple[RepeatedCall, ...] = ()  # in the whole script. Its first loop has them
    dialect: Dialect = field(default_factory=Dialect)

    @property
    def cores(self) -> str:
        """Return the number of cores, as source text."""
        return "CORES" if self.cores_vary else str(self.hardware.cores)

    @property
    def has_cache(self) -> bool:
        return has_stage((*self.train.stages, *self.validation.stages), "cache")

    @property
    def loop_site(self) -> Site | None:
        return self.fit.site if self.fit else self.step.loop if self.step else None

    @property
    def worker_wait(self) -> float:
        """The seconds that each epoch would lose, or does, with workers for its Sequence."""
        last = self.validation.stages or self.train.stages
        return self.dialect.worker_wait if self.fit and has_stage(last[:1], "sequence") else 0.0

    @property
    def has_workers(self) -> bool:
        given = self.fit.arguments if self.fit else {}
        workers = given.get("workers", 1)
        return workers > 1 or bool(workers and given.get("use_multiprocessing"))

    def calls_of(self, function: str) -> list[Call]:
        return [call for call in self.source.calls if call.name == function]

    def calls_ending(self, ending: str) -> list[Call]:
        """Return the calls of a function that several modules offer."""
        return [call for call in self.source.calls if call.name.endswith(ending)]

    @property
    def saves_model(self) -> bool:
        names = [call.name for call in self.source.calls] + [each.name for each in self.callbacks]
        return any(map(_SAVES.search, names))
