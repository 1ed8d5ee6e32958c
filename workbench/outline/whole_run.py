"""What a worker saw of a script from its start to its exit. Needs only the standard library."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

Lines = tuple[tuple[str, int], ...]  # the user's files and lines on the stack, innermost first
LONGEST_STALL = 60  # seconds, for which tf.data's autotuning thread sleeps at most


class Activity(NamedTuple):
    """What the script was doing when it was sampled."""

    lines: Lines
    part: str  # one of `outline.parts`
    loop: Lines = ()  # where the training loop that was running stands
    call: str = ""  # the method of Keras that the innermost line had called
    fixed: bool = False  # whether that was doing its own work, around the steps and their input


class Event(enum.Enum):
    CALL = enum.auto()  # of a model's method, such as predict
    TRACE = enum.auto()  # of a tf.function
    # These are counted at the lines of a loop.
    RUN = enum.auto()
    MODEL = enum.auto()  # a run on a model that has not been trained before
    COMPILATION = enum.auto()  # a run that compiles its step, or a later epoch that does
    EPOCH = enum.auto()
    STEP = enum.auto()
    EPOCH_PAST_BEST = enum.auto()  # which early stopping would have left out
    # These are seconds, by which a projection may be too long or too short.
    TOO_LONG = enum.auto()
    TOO_SHORT = enum.auto()
    ITERATOR_AGE = enum.auto()  # the seconds of those freed, with which tf.data's stalls grow
    VARIANCE = enum.auto()  # of the run's seconds, by how much its epochs differ
    STRETCH = enum.auto()  # the real time of a run in turns, over its own


class Count(NamedTuple):
    event: Event
    lines: Lines = ()


class Traced(NamedTuple):
    """The tf.function that a line has had traced."""

    name: str
    numbers: tuple[str, ...] = ()  # the parameters whose Python value differed between traces
    shapes: tuple[str, ...] = ()  # those whose shape did
    remade: bool = False  # whether the tf.function itself was new each time


class Growth(NamedTuple):
    """A loop whose turns take ever more time or memory."""

    loop: Lines
    turn: str  # "epoch" or "turn"
    seconds: tuple[float, float] | None  # of an early turn, and of a late one
    growing: Lines  # where most of that difference is spent
    bytes_a_turn: int | None


class Unknown(enum.Enum):
    """What the projection of a loop cannot know."""

    EARLY_STOPPING = "may stop early, and is assumed to run all its epochs"
    EARLY_BREAK = "may break early, and is assumed to run to its end"
    NOT_FILLED = "fills a cache, which was cut short, so its later epochs may be much faster"
    UNLIKE_TURNS = "is assumed to go on as its first iterations did"


class Ending(enum.Enum):
    EXITED = enum.auto()
    FAILED = enum.auto()
    WAITS = enum.auto()  # after its training, as one that serves a demo does
    UNFINISHED = enum.auto()  # it was still at work when the time was up


@dataclass(frozen=True)
class Timesheet:
    """The seconds and the counts of a whole run. Both include what was projected."""

    seconds: Mapping[Activity, float]
    counts: Mapping[Count, float]
    ran_seconds: float  # without the projections, and without the import
    import_seconds: float  # of TensorFlow, which the worker had loaded already
    ending: Ending = Ending.EXITED
    ended_at: Lines = ()
    error: str | None = None
    unknowns: tuple[tuple[Lines, Unknown], ...] = ()  # by the loop's lines
    traced: Mapping[Lines, Traced] = field(default_factory=dict)
    growth: tuple[Growth, ...] = ()
    peak_memory: int | None = None
    peak_gpu_memory: int | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)
    output: str = ""  # the last lines that it printed

    @property
    def stops_early(self) -> bool:
        """Whether a projection may be far too long, since a loop can end before it says."""
        return any(
            what in (Unknown.EARLY_STOPPING, Unknown.EARLY_BREAK) for _, what in self.unknowns
        )
