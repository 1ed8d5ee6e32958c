"""One configuration, ready to be measured."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from workbench.knobs.knob import Config
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.script import Script
from workbench.outline.script_requests import RunWhole
from workbench.outline.whole_run import Lines


@dataclass(frozen=True)
class Plan:
    """The script that workers run for one configuration, and what a measurement needs of it."""

    config: Config
    script: Script
    unit: str = "images"
    notes: tuple[str, ...] = ()
    available: frozenset[str] = frozenset()  # the knobs that this job can use
    examples: int | None = None  # in an epoch of what is measured
    total_examples: int | None = None  # in an epoch of the whole set
    timing_notes: tuple[str, ...] = ()  # true of timed steps, and not of a race
    warnings: tuple[str, ...] = ()  # about the user's code, each with its file and line
    loss_steps: int = 0  # whose loss a tuning compares, for changes that `review` does not run
    source: str = ""  # a digest of the user's own files
    outline: Outline | None = field(default=None, compare=False)
    obstacles: Mapping[str, str] = field(default_factory=dict, compare=False)  # to the other knobs
    layer_places: Mapping[str, str] = field(default_factory=dict, compare=False)  # by class
    program: "Program | None" = field(default=None, compare=False)  # if it is the user's own


@dataclass(frozen=True)
class ProgramLoop:
    """One of a program's training loops, which can be timed and edited."""

    line: Lines  # as written
    facts: JobFacts
    plan: Plan  # that times it
    knobs: Config  # the changes that are made in it


@dataclass(frozen=True)
class Program:
    """One version of a user's program, which can be run from its start to its exit."""

    request: RunWhole
    loops: tuple[ProgramLoop, ...]
    # The user's own lines for those of this version, without the functions that an edit added.
    as_written: Callable[[Lines], Lines]
    locate: Callable[[str, int], tuple[str, int, str]]  # the file or cell, its line, and the text
    import_line: Lines  # that loads TensorFlow

    @property
    def key(self) -> str:
        return self.request.script.key

    @property
    def recalling(self) -> "Program":
        """The same, for a run that may project its slow set-up in place of running it."""
        return replace(self, request=replace(self.request, recalls=True))

    def loop_at(self, line: Lines) -> ProgramLoop:
        return next(loop for loop in self.loops if loop.line == line)
