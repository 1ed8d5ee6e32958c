"""What a knob is told of a diagnosis, and what it answers. The star and the tuner both ask."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench.outline.parts import CALLBACK, INPUT, STEPS, VALIDATION

KERNEL_CHOICES = ("onednn", "xla")  # what helps the step depends on whose kernels run it


@dataclass(frozen=True)
class Findings:
    """A diagnosis, as knobs see it. The defaults stand for a job that could not be diagnosed."""

    # Shares of the epoch, in which validation is taken to divide as the training steps do.
    input_cost: float = 0.5
    overhead: float = 0.1
    compute: float = 0.4
    stage_shares: Mapping[str, float] = field(default_factory=dict)  # of the pipeline's time
    on_storage: bool = False
    config: Mapping[str, Any] = field(default_factory=dict)  # empty for a trace from elsewhere
    knobs_on: frozenset[str] = frozenset()  # by the config, or as the trace shows
    input_bound: float | None = None  # the most that any pipeline could gain
    pipeline_bound: float | None = None  # the most while the pipeline does the same work
    # Where the job defines an epoch: its parts' shares, by the names in `outline.parts`.
    epoch_shares: Mapping[str, float] = field(default_factory=dict)
    stalled: float = 0.0  # the share of an epoch, within its start, that is tf.data's stalls
    steps: int | None = None  # in an epoch
    step_seconds: float | None = None  # of one batch, however many run in a call
    convolutions: float | None = None  # their share of the operations' time, where it was traced
    recompiling: float = 0.0  # the share of the time that XLA spent on new shapes
    avoidable: Mapping[str, float] = field(default_factory=dict)  # shares of a whole program
    program_share: float | None = None  # of a whole program's time, that such epochs take

    @property
    def training_share(self) -> float:
        """Return the epoch's share in training steps, with their input."""
        if not self.epoch_shares:
            return 1.0
        return self.epoch_shares.get(STEPS, 0.0) + self.epoch_shares.get(INPUT, 0.0)

    @property
    def stepping_share(self) -> float:
        """Return the epoch's share in training and validation."""
        return self.training_share + self.epoch_shares.get(VALIDATION, 0.0)

    @property
    def callbacks_share(self) -> float:
        return sum(share for part, share in self.epoch_shares.items() if part.startswith(CALLBACK))

    @property
    def step_cost(self) -> float:
        return max(0.0, self.stepping_share - self.input_cost)

    @property
    def convolutional(self) -> bool:
        """Tell whether convolutions matter. They are taken to where it is not known."""
        return self.convolutions is None or self.convolutions >= 0.15

    def in_words(self, epoch_share: float) -> str:
        """Give a share of an epoch as the user sees it drawn: for a program, as a share of that."""
        if self.program_share is None:
            return f"{epoch_share:.0%} of each epoch"
        return f"{epoch_share * self.program_share:.0%} of the program"

    def stages(self, *names: str) -> float:
        return sum(self.stage_shares.get(name, 0.0) for name in names)


@dataclass(frozen=True)
class Proposal:
    """Values that the tuner should try. Only one with a reason, for one knob, gets a star."""

    knobs: Mapping[str, Any]  # several, where they help only together
    # A guess at the share saved, which sets the order. It is of the epoch, or of the program for
    # knobs that act on the whole.
    saving: float
    reason: str = ""
    bounds: tuple[float | None, ...] = ()  # on the gain, as ratios
    depends_on: tuple[str, ...] = ()  # knobs whose change makes it worth another try
    largest: Mapping[str, int] = field(default_factory=dict)  # past which a count cannot help
