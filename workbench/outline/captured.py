"""What running a script up to its training loop showed, as plain data that a worker can send.

Sites are as Python's frames give them: columns count UTF-8 bytes, and a method call that spans
lines begins at its name. Python 3.10 has no columns: there `end_line` is 0, and `column` counts
the calls of the same name that come earlier on the line.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.outline.outline import Site, Stage
from workbench.outline.situation import ModelWork


@dataclass(frozen=True)
class Opaque:
    """An argument that is no literal, such as an array or a function."""

    type: str


@dataclass(frozen=True)
class Call:
    """A call from the user's code into a library, or of one of their classes."""

    name: str
    stack: tuple[Site, ...] = ()  # the user's frames, innermost first
    arguments: Mapping[str, Any] = field(default_factory=dict)
    parameters: tuple[str, ...] = ()  # those that can be given by position, in order

    @property
    def site(self) -> Site | None:
        return self.stack[0] if self.stack else None


@dataclass(frozen=True)
class StageFacts:
    call: Call
    count: int | None = None  # of the elements that leave it in one pass; may be an estimate
    element_bytes: int | None = None
    # Why its output differs between epochs. "state" is a variable, or a Sequence's attributes.
    varies: Literal["", "order", "values", "state", "unknown"] = ""
    python: bool = False  # whether it runs Python for each element
    reads_variables: bool = field(default=False, kw_only=True)  # which a callback could change
    drawn_once: Site | None = None  # a call of NumPy's or Python's random that was traced
    file_bytes: int | None = None  # the mean size, where a source's elements begin with a path

    @property
    def total_bytes(self) -> int | None:
        if self.count is None or self.element_bytes is None:
            return None
        return self.count * self.element_bytes


@dataclass(frozen=True)
class CapturedPipeline:
    """Stages from the source on. The branches of a zip stand ahead of it, one after the other."""

    stages: tuple[Stage, ...] = ()
    facts: tuple[StageFacts, ...] = ()  # one for each stage
    batch_size: int | None = None
    batches: int | None = None  # in one pass
    examples: int | None = None
    endless: bool = False
    varying_shapes: bool = False  # beyond the size of the batch
    options: Mapping[str, Any] = field(default_factory=dict)  # by path in tf.data.Options
    loop: Site | None = None  # where a hand-written loop starts to iterate over it


@dataclass(frozen=True)
class Callback:
    name: str
    each_batch: bool  # whether it would act otherwise if it were not called for every batch
    site: Site | None = None
    each_test_batch: bool = False


@dataclass(frozen=True)
class Model:
    made: Call | None = None
    layers: tuple[Call, ...] = ()  # the calls that made its layers, in the order that they ran
    outputs: tuple[Call, ...] = ()  # of its last layers; empty unless the user made them all
    policy: str = "float32"
    parameters: int = 0
    trainable_parameters: int = 0
    loaded: bool = False  # from a file, so that its layers ignore the global policy
    own_classes: tuple[str, ...] = ()  # of its layers, those that the user defined
    custom_step: bool = False
    scales_loss: bool = True
    has_batch_norm: bool = False  # that could be fused
    jit_compile: bool = False
    frozen_base: Call | None = None
    augmentation: tuple[Call, ...] = ()
    recurrent: tuple[Call, ...] = ()
    without_cudnn: tuple[tuple[Call, str], ...] = ()  # each with the arguments at fault
    needs_batch_size: str | None = None  # what validation's results may depend on it through
    without_xla: str | None = None  # the name of a layer that XLA cannot compile
    stateful: bool = False  # whether a layer carries state from batch to batch
    work: ModelWork = field(default_factory=ModelWork)


@dataclass(frozen=True)
class StepFunction:
    """One of the user's functions that was running when a step took its gradients."""

    name: str
    site: Site  # of its first line, decorators included
    varying: tuple[str, ...] = ()  # parameters that got a new Python value in each step


@dataclass(frozen=True)
class CustomLoop:
    """A hand-written step."""

    loop: Site
    epoch_loop: Site | None = None
    stack: tuple[Site, ...] = ()  # at tape.gradient or train_on_batch, innermost first
    functions: tuple[StepFunction, ...] = ()  # called from the loop, outermost first
    on_batch: bool = False  # whether it is Keras's train_on_batch
    traced: StepFunction | None = None  # the function that tf.function wraps
    jit_compile: bool = False
    python_values: tuple[str, ...] = ()  # variables of the loop that hold no tensors
    tensors: tuple[str, ...] = ()  # and those that do
    syncs: tuple[tuple[Site, ...], ...] = ()  # the stack of each .numpy() in the loop


@dataclass(frozen=True)
class Captured:
    train: CapturedPipeline = CapturedPipeline()
    validation: CapturedPipeline = CapturedPipeline()
    model: Model = Model()
    compile: Call | None = None
    fit: Call | None = None  # None for a hand-written loop
    step: CustomLoop | None = None  # None for fit
    optimizer: Call | None = None  # with no site where Keras made it from a name
    learning_rate: float | None = None  # None where it follows a schedule
    callbacks: tuple[Callback, ...] = ()
    argv: tuple[str, ...] = ()
    free_memory: int | None = None  # bytes
    free_disk: int | None = None  # in the working folder
    findings: tuple[tuple[Site, str], ...] = ()

    @property
    def batch_size(self) -> int | None:
        return self.train.batch_size

    @property
    def has_cache(self) -> bool:
        stages = (*self.train.stages, *self.validation.stages)
        return any(stage.kind == "cache" for stage in stages)

    @property
    def policy(self) -> str:
        return self.model.policy
