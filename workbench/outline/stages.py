"""The stages of an input pipeline, whether the user wrote them or the workbench made them."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from workbench.outline.code import Call, Code, Site
from workbench.outline.snippets import Snippet

AUTOTUNE = "auto"
EVERY_ELEMENT = Code("data.cardinality()")  # as a shuffle's buffer, in a script
# The kinds of source that are no tf.data pipeline, each with what it is.
NOT_TF_DATA = {"arrays": "arrays", "sequence": "a Sequence", "generator": "a Python generator"}
JOINS = ("zip", "concatenate", "sample_from_datasets", "choose_from_datasets")
# The kind of a stage that the script adds only on a condition, which did not hold in this run.
# Its `name` is the kind that it would have.
UNTAKEN = "untaken"
# Why a stage's output differs between epochs. "state" is a variable, or a Sequence's attributes.
# With "branch" it did not differ, but code that has not run might draw at random.
Variation = Literal["", "order", "values", "state", "unknown", "branch"]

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

    def advice(self, function: str) -> str:
        """Say how to make the split by hand."""
        return (
            f"{function} decodes, and from this line on it may be random, which a cache would "
            f"freeze. Return {', '.join(self.names)} here, and move the rest into a second map. "
            "A cache can then go between the two."
        )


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
    call: Call = field(default=Call(""), compare=False)
    count: int | None = field(default=None, compare=False)  # of elements in a pass; may be a guess
    element_bytes: int | None = field(default=None, compare=False)
    file_bytes: int | None = None  # the mean size, where its elements begin with a path
    varies: Variation = ""
    branch: Site | None = None  # the line of that code
    reads_variables: bool = False  # which a callback could change
    drawn_once: Site | None = None  # a call of NumPy's or Python's random that was traced
    runs_python: bool = False  # for each element
    takes_batches: bool = field(default=False, compare=False)  # a map that gives the same on them
    shared_state: tuple[Site | None, str] | None = None  # why it must not run on several threads
    # Its random streams' seeds, and the positions in its elements that they change.
    streams: tuple[frozenset[Any], frozenset[int]] = field(
        default=(frozenset(), frozenset()), compare=False
    )
    in_lockstep: bool = False  # another map draws the same numbers, for the element's other part
    counts_epochs: bool = field(default=False, compare=False)  # in its on_epoch_end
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

    @property
    def total_bytes(self) -> int | None:
        return self.count * self.element_bytes if self.count and self.element_bytes else None

    def with_arguments(self, **arguments: Any) -> "Stage":
        """Return it with these arguments set. None takes one away."""
        merged = {**self.arguments, **arguments}
        gone = {name for name, value in arguments.items() if value is None}
        return replace(self, arguments={k: v for k, v in merged.items() if k not in gone})

    def follows(self, role: str) -> bool:
        return bool(self.role) and PIPELINE_ORDER.index(self.role) > PIPELINE_ORDER.index(role)


Pipeline = tuple[Stage, ...]


def has_stage(stages: Pipeline, *kinds: str) -> bool:
    return any(stage.kind in kinds for stage in stages)


def ahead_of_reading(stages: Pipeline) -> Pipeline:
    """Return the source, and the stages after it that only pick or order its elements."""
    picking = ("shuffle", "repeat", "take", "skip", "shard", "prefetch", "with_options")

    def picks(stage: Stage) -> bool:
        return (stage.name if stage.kind == UNTAKEN else stage.kind) in picking

    return (*stages[:1], *itertools.takewhile(picks, stages[1:]))


def inserted(stages: Pipeline, new: Stage) -> Pipeline:
    """Insert a stage where its role belongs, and behind all of the user's own."""
    ahead = [n + 1 for n, stage in enumerate(stages) if not stage.follows(new.role)]
    place = max(ahead, default=0)
    return (*stages[:place], new, *stages[place:])


def moved_ahead(stages: Pipeline, at: int, to: int) -> Pipeline:
    return (*stages[:to], replace(stages[at], moved=True), *stages[to:at], *stages[at + 1 :])
