"""What a worker records of one version of a script, for the judge to compare.

Needs only the standard library, since the two may have different versions of NumPy.
"""

from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from workbench.errors import FailureKind
from workbench.outline.code import Site

FigureKind = Literal["initial", "update", "state", "count", "log", "output"]
LEARNING_RATE = "the learning rate"  # as a figure's name


class Moment(NamedTuple):
    """A point in a loop at which both versions are compared."""

    call: int  # from 0, where `fit` is called again and again
    epoch: int  # from 1, or 0 outside the epochs
    what: str  # such as "step 2"


@dataclass(frozen=True)
class Figure:
    """An array, folded into a few numbers that keep its distance to another."""

    kind: FigureKind
    name: str
    values: tuple[float, ...]  # for initial weights, their mean and standard deviation
    size: int = 1
    checksum: int = 0
    slack: float = 0.0  # the distance that storing it in its type can explain


Figures = Mapping[str, Figure]  # by a key that is the same in both versions


@dataclass(frozen=True)
class Pipeline:
    """What makes a loop's batches, as far as that decides how they can be compared."""

    stages: tuple[str, ...] = ()  # without those that only run the others sooner
    draws: bool = False  # whether it may be random, even if its epochs are alike
    is_tf_data: bool = False
    may_vary: bool = False  # whether Python makes its examples, or an epoch may get only some
    asks_shuffle: bool = (
        False  # Keras is to shuffle these arrays. 3.16 draws one order for all epochs
    )


@dataclass(frozen=True)
class Reading:
    """One epoch's data. Each array has an entry for each example, in the order that they came."""

    epoch: Moment
    pipeline: Pipeline
    forms: tuple[str, str]  # the structure and shapes of the inputs, and of the labels
    batch_sizes: tuple[int, ...]
    whole: bool
    length: int | None  # the batches of a whole epoch, if that is known
    inputs: array  # checksums
    labels: array  # with their weights
    projections: array  # of all the inputs on one direction, which rounding hardly moves
    means: array  # of the first input
    spreads: array
    sums: array  # which padding with zeros leaves alone
    alignments: array  # how well a mask fits its image; empty where the labels are no masks


@dataclass
class LoopRecord:
    """What one training loop did. A worker fills it as the loop runs."""

    site: Site
    epochs: list[int | None] = field(default_factory=list)  # that each call asks for
    skipped_epochs: int = 0
    has_own_code: bool = False  # that runs between its epochs
    figures: dict[Moment, Figures] = field(default_factory=dict)
    train: list[Reading] = field(default_factory=list)
    validation: list[Reading] = field(default_factory=list)
    # By "training" or "validation": the calls of callbacks that act on each batch, and the batches.
    batch_callbacks: dict[str, tuple[int, int]] = field(default_factory=dict)
    files: dict[Moment, tuple[str, ...]] = field(default_factory=dict)  # written by each epoch
    not_replayed: str = ""  # why it could not be given the original's batches
    has_other_inputs: bool = False  # in another form, of which the model makes something else
    callbacks: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # their settings
    by_hand: bool = False  # or else it is a `fit`
    random_states: list[int] = field(default_factory=list)  # checksums, as each call ends


@dataclass(frozen=True)
class ModelCall:
    """A call of `predict` or `evaluate`."""

    site: Site
    name: str
    given: int | None  # a checksum of its inputs, or None if they may come out otherwise
    rows: int
    figures: Figures


@dataclass(frozen=True)
class SavedFile:
    """A file that the script left behind. Only a model's has `settings` and `weights`."""

    path: str
    settings: Mapping[str, str] = field(default_factory=dict)
    weights: Figures = field(default_factory=dict)


@dataclass(frozen=True)
class Recording:
    """One run of a script, from top to bottom, with each loop cut short."""

    loops: tuple[LoopRecord, ...] = ()
    calls: tuple[ModelCall, ...] = ()
    files: tuple[SavedFile, ...] = ()
    error: str | None = None
    shortage: FailureKind | None = None  # where the error is a want of memory or disk space
    stopped: bool = False  # it was still running, long after it had trained
    ended_at: tuple[Site, ...] = ()  # the user's lines where it failed or was stopped
    unseen_fit: Site | None = None  # in a thread, beside another loop
    draws: frozenset[str] = frozenset()  # how the steps' random numbers would have been made
    ignored_seed: Site | None = None  # a draw under XLA, in a script that sets a seed
    largest_source: int = 0  # of those that were thinned
    recalled: bool = False  # whether it took results of its set-up from an earlier run


@dataclass(frozen=True)
class Trajectory:
    """The trained weights of a run that nothing has steered, after some of its updates."""

    weights: Mapping[int, Figure]  # by the number of updates so far
    optimizers: Mapping[int, Mapping[str, str]]  # likewise, the settings and the count of steps
    files: tuple[SavedFile, ...] = ()
    callbacks: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # their settings
    rows: tuple[int, ...] = ()  # that train_on_batch got: first, and then each larger number
    ended: bool = True  # or else its time was up
    error: str | None = None
