"""Projects the seconds of a whole epoch from the timed steps of one that was cut short."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median_low

from workbench.outline.parts import EPOCH_START, INPUT, STEPS, VALIDATION, callback_part

NOMINAL_STEPS = 1000  # of an epoch whose length is unknown, which still gives a ratio


@dataclass
class Pass:
    """The training or the validation of one epoch. A call may run several steps."""

    length: int | None  # in steps
    steps_per_call: int = 1
    seconds: list[float] = field(default_factory=list)  # of each call, without callbacks
    waits: list[float] = field(default_factory=list)  # the part of that spent fetching
    cut: bool = False
    spent: float = 0.0  # since the first call

    def add(self, seconds: float, waited: float) -> None:
        if self.seconds:
            self.spent += seconds
        self.seconds.append(seconds)
        self.waits.append(waited)

    @property
    def calls_left(self) -> float:
        length = self.length or max(NOMINAL_STEPS, 2 * self.steps_per_call * len(self.seconds))
        return max(0.0, length / self.steps_per_call - len(self.seconds))

    @property
    def calls_skipped(self) -> float:
        return self.calls_left if self.cut else 0.0

    @property
    def total(self) -> float:
        return sum(self.seconds) + self.calls_skipped * steady(self.seconds)

    @property
    def start(self) -> float:
        """The seconds by which the first call outlasts the others."""
        return max(0.0, self.seconds[0] - steady(self.seconds)) if self.seconds else 0.0

    @property
    def excess(self) -> float:
        """The seconds that slow calls took beyond a typical one, as when they compile."""
        typical = median_low(self.seconds) if self.seconds else 0.0
        return max(0.0, sum(self.seconds) - len(self.seconds) * typical)

    @property
    def waited(self) -> float:
        """The seconds spent waiting for input, apart from the start."""
        return sum(self.waits[1:]) + (self.calls_skipped + 1) * steady(self.waits)

    @property
    def scale(self) -> float:
        """The number of all calls over the number that ran."""
        return 1 + self.calls_skipped / len(self.seconds) if self.seconds else 1.0


def steady(values: Sequence[float]) -> float:
    """Return the mean of the later calls. The first may fill a buffer, and the next drain it."""
    later = values[max(1, len(values) // 3) :] or values
    return fmean(later) if later else 0.0


def parts_of(
    train: Pass,
    validation: Pass,
    rest: float,
    callbacks: Mapping[tuple[str, str], float],
) -> dict[str, float]:
    """Return the seconds of each part of an epoch.

    `rest` is what followed the last step, and `callbacks` is as `Loop.callback_seconds`.
    """
    steps = train.total - train.start
    waited = min(train.waited, steps)
    parts = {EPOCH_START: train.start + rest, INPUT: waited, STEPS: steps - waited}
    if validation.seconds:
        parts[VALIDATION] = validation.total
    scales = {"epoch": 1.0, "train": train.scale, "test": validation.scale}
    for (name, when), seconds in callbacks.items():
        part = callback_part(name)
        parts[part] = parts.get(part, 0.0) + seconds * scales[when]
    return parts
