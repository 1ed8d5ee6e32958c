"""What a knob is. Each has one file in the package of its group, which holds it as `KNOB`."""

import enum
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import Values, checked
from workbench.outline.code import Obstacle
from workbench.outline.hardware import Hardware
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.stages import Stage

Config = Mapping[str, Any]


@dataclass(frozen=True)
class Card:
    does: str
    helps: str = ""
    backfires: str = ""
    hardware: str = "Any."
    changes_learning: bool = False  # beyond rounding, and the order of shuffled examples


@dataclass(frozen=True)
class Conflict:
    """A combination that is refused before anything runs. The knob's card shows the message."""

    broken: Callable[[Config, JobFacts], object]
    message: str


class Trait(enum.Flag):
    NONE = 0
    REORDERS = enum.auto()  # the same examples come in another order, so losses differ by step
    SETS_THE_RATE = enum.auto()  # a learning rate that was found before it changed is outdated
    ONE_DEVICE = enum.auto()  # it cannot be distributed
    REPLACES_INPUTS = enum.auto()  # the loop is given something made from them, such as features
    CONDITION = enum.auto()  # it sets the scene for measuring, and is no part of the job
    EDITS_STAGES = enum.auto()  # so it goes inside the user's dataset function
    ON_THE_MODEL = enum.auto()  # it speeds up the model's step, and nothing around that
    SWAPS_KERNELS = enum.auto()  # so nothing that was measured predicts its gain
    ROUNDS = enum.auto()  # it changes the last digits of results, on some machine or other
    RESHAPES = enum.auto()  # it gives some weights another shape
    WHOLE_PROGRAM = enum.auto()  # its gain does not show in an epoch, so whole runs are compared
    STOPS_EARLY = enum.auto()  # its gain is in the epochs that no longer run
    REWRITES_LOOP = enum.auto()  # `fit` gives way to a loop of the script's own


class Purpose(enum.Enum):
    """Work for which some knobs are held at another value."""

    INFERENCE = enum.auto()  # a plain float32 model, and a pipeline that gives what that takes
    SCALING = enum.auto()  # one replica does just what each of many does
    RANGE_TEST = enum.auto()  # one step at a time, at the rate that it is given
    EXPORT = enum.auto()


class Phase(enum.IntEnum):
    """Knobs are applied phase by phase, and within one in the checklist's order."""

    SOURCE = 0  # it replaces the stages that others build on
    USUAL = 1
    SPREAD = 2  # it shares out the job that the others have made
    LAST = 3  # it adjusts stages, whoever made them


@dataclass(frozen=True)
class Knob:
    """One item of the checklist, for every kind of job.

    Attributes:
        read: Gives its value in the outline of a job as written. Without it, that is its default.
        check: Raises an `Obstacle` where the job cannot use it.
        caution: Says why it may gain nothing on this job or hardware.
        apply: Changes the outline. It is called only with a value other than the job's own.
        check_value: Raises an `Obstacle` where its value must not be used, given the outline
            that all knobs have left.
        propose: Yields the values that are worth trying, given a diagnosis.
        remedies: The verdict on a program that it is the answer to.
        variable: The environment variable that it sets, which is read as TensorFlow is imported.
        wrappers: Stages that it writes as `name(data)`. What they make reads back as that stage.
    """

    name: str
    group: str
    values: Values
    default: Any
    card: Card
    read: Callable[[Outline], Any] | None = None
    check: Callable[[JobFacts], None] = lambda _: None
    caution: Callable[[JobFacts], str | None] = lambda _: None
    apply: Callable[[Outline, Any], Outline] = lambda outline, _: outline
    check_value: Callable[[Outline, Any], None] = lambda *_: None
    propose: Callable[[Outline, Findings], Iterable[Proposal]] = lambda *_: ()
    remedies: str = ""
    variable: str = ""
    wrappers: tuple[Stage, ...] = ()
    conflicts: tuple[Conflict, ...] = ()
    traits: Trait = Trait.NONE
    held: Mapping[Purpose, Any] = field(default_factory=dict)  # a value, or a function of its own
    effective: Callable[[Config, Hardware], Any] | None = None  # the value that really applies
    phase: Phase = Phase.USUAL
    position: int = 100  # in its group; by default at the end

    def accept(self, value: Any) -> Any:
        return checked(self.name, self.values, value)

    def obstacle(self, job: JobFacts) -> Obstacle | None:
        try:
            self.check(job)
        except Obstacle as obstacle:
            return obstacle
        return None

    def all_conflicts(self) -> tuple[Conflict, ...]:
        """Return its own conflicts, and those that follow from its traits."""
        if Trait.ONE_DEVICE not in self.traits:
            return self.conflicts
        one_device = Conflict(
            lambda k, _: k[self.name] and k["distribute"],
            f"{self.name} works on one device only, so distribute needs it off.",
        )
        return (*self.conflicts, one_device)

    @property
    def rules(self) -> str:
        return " ".join(conflict.message for conflict in self.all_conflicts())

    def held_for(self, purpose: Purpose, value: Any) -> Any:
        """Return the value that it has in place of this one, during such work."""
        if purpose in self.held:
            held = self.held[purpose]
            return held(value) if callable(held) else held
        set_aside = {Purpose.SCALING: Trait.ONE_DEVICE, Purpose.EXPORT: Trait.CONDITION}
        return self.default if self.traits & set_aside.get(purpose, Trait.NONE) else value

    def to_dict(self) -> dict[str, Any]:
        head = {"name": self.name, "group": self.group, "default": self.default}
        return {**head, "values": self.values.describe(), **vars(self.card)}
