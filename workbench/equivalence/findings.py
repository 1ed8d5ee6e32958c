"""What the judge finds, and the verdict that follows from that."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass

from workbench.outline.code import Site


class Aspect(enum.Flag):
    """What a difference is about. Whoever asked for a change may accept some of these."""

    NONE = 0
    RUN = enum.auto()  # it fails, or trains another number of times
    SHAPES = enum.auto()  # of the weights
    STEP = enum.auto()  # updates, logs and outputs
    BATCHES = enum.auto()  # their size, and so which few examples are left over
    EXAMPLES = enum.auto()
    FRESHNESS = enum.auto()  # of augmentation and sampling
    ORDER = enum.auto()
    FILES = enum.auto()
    SETTINGS = enum.auto()  # of a saved model
    EXECUTION = enum.auto()  # those of its settings that only say how its steps are run


class Kind(enum.Enum):
    DIFFERS = enum.auto()
    MAY_BE_ROUNDING = enum.auto()  # it differs, unless the job's own noise is as large
    TOO_LONG = enum.auto()  # it is unchecked, unless a part of the data will do
    UNCHECKED = enum.auto()
    UNCHECKED_ASIDE = enum.auto()  # and nothing that was edited bears on it
    REMARK = enum.auto()


@dataclass(frozen=True)
class Finding:
    aspect: Aspect
    text: str  # completes a sentence that begins "With these edits,"; a remark stands alone
    kind: Kind = Kind.DIFFERS
    loop: Site | None = None

    @property
    def differs(self) -> bool:
        return self.kind in (Kind.DIFFERS, Kind.MAY_BE_ROUNDING)

    @property
    def is_objection(self) -> bool:
        return self.kind not in (Kind.UNCHECKED_ASIDE, Kind.REMARK)


@dataclass(frozen=True)
class Equivalence:
    """Whether two versions of a program train the same model.

    `verdict` is "same", "differs" or "unchecked". `reasons` say what differs and where, or what
    could not be checked.
    """

    verdict: str
    reasons: tuple[str, ...] = ()


def verdict_of(findings: Iterable[Finding]) -> str:
    counted = [each for each in findings if each.kind is not Kind.REMARK]
    if any(each.differs for each in counted):
        return "differs"
    return "unchecked" if counted else "same"
