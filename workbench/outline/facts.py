"""What only running the user's code can tell. A worker finds it out; the script is made to fit."""

from dataclasses import dataclass, field

from workbench.outline.captured import CapturedPipeline
from workbench.outline.outline import Site
from workbench.outline.situation import ModelWork


@dataclass(frozen=True)
class FunctionSource:
    file: str
    line: int
    text: str


@dataclass(frozen=True)
class InsideFacts:
    """Of what the user's dataset function makes."""

    stages: CapturedPipeline
    converted: bool  # it is no tf.data pipeline, so the script makes one of it
    source: FunctionSource | None  # None where it is not at hand
    free_memory: int | None
    findings: tuple[tuple[Site, str], ...]


@dataclass(frozen=True)
class DatasetEdits:
    """What knobs have changed in that function, as source text."""

    helpers: tuple[str, ...] = ()
    function: str | None = None  # the definition of `edited_dataset`
    use: str | None = None  # an expression of `dataset`, which is what it returned


@dataclass(frozen=True)
class PipelineFacts:
    batch_size: int
    input_shape: tuple[int | None, ...] | None  # of one example; None for nested inputs
    num_classes: int | None
    classes_guessed: bool
    batches: int | None  # in an epoch; None if unknown or endless
    endless: bool
    batch_bytes: int
    uncacheable: str | None
    data_defaults: bool
    data_threads: int
    deterministic: bool
    zips_sources: bool
    inside: InsideFacts | None = None


@dataclass(frozen=True)
class ModelFacts:
    input_shape: tuple[int | None, ...] | None = None
    rescales: bool = False  # it takes pixels from 0 to 255
    flips: bool = False  # it mirrors its images at random
    optimizer: str | None = None  # of a compiled model, in lower case
    compiled: bool = False
    loss: str | None = None  # source text, for a model that has none yet
    one_hot: bool = False
    learning_rate: float | None = 0.01  # None for a schedule
    jit_compile: bool = False
    run_eagerly: bool = False
    half_type: str | None = None
    scales_loss: bool = True  # False for a custom train_step that does not
    steps_per_execution: int = 1
    has_batch_norm: bool = True
    fixed_layout: str | None = None  # why it cannot be rebuilt as channels_first
    work: ModelWork = field(default_factory=ModelWork)
    without_xla: str | None = None  # the name of a layer that XLA cannot compile


@dataclass(frozen=True)
class Original:
    """What a worker found as it saved the model that all variants start from."""

    shape: tuple[int, ...]  # of one example
    dtype: str
    has_custom_layers: bool
    trained_steps: int
    validated: bool  # or else the examples are training ones
