"""What a script's job asks of a throwaway worker. Needs only the standard library."""

import math
from dataclasses import dataclass

from workbench.outline.code import Site
from workbench.outline.job import JobFacts
from workbench.outline.recording import Recording, Trajectory
from workbench.outline.requests import Request
from workbench.outline.user_script import UserScript
from workbench.outline.whole_run import Timesheet


@dataclass(frozen=True)
class SurveyedLoop:
    """A training loop, known by its place."""

    site: Site
    first: int  # the number of its first run among those of all loops, from 1
    runs: int  # so far. Calls of `fit` in a row, on one model, count once
    facts: JobFacts | None = None  # of its first run, if that was captured


@dataclass(frozen=True)
class SetUpTime:
    """The seconds ahead of a script's first loop, and those of them that later runs are spared."""

    seconds: float = 0.0
    kept: float = 0.0


@dataclass(frozen=True)
class Survey:
    """What one run of the script showed. If no loop was captured, `error` says why."""

    loops: tuple[SurveyedLoop, ...]
    counted_all: bool
    files: tuple[str, ...]  # the user's, the script first
    error: str | None = None
    set_up: SetUpTime = SetUpTime()
    needs: tuple[tuple[str, str], ...] = ()  # variables with which another worker must start
    refusal: str | None = None  # why the script's way of training cannot be measured

    @property
    def captured(self) -> list[SurveyedLoop]:
        return [loop for loop in self.loops if loop.facts]

    @property
    def runs(self) -> int:
        return sum(loop.runs for loop in self.loops)


@dataclass(frozen=True)
class Capture(Request[Survey]):
    """Run the script up to its first loop, and on from there only if it may have more."""

    script: UserScript
    seconds: float = math.inf  # after which it answers with the loops that it has found
    only: int | None = None  # the one loop to capture, by place, from 1. -1 is the last

    @property
    def environment(self) -> tuple[tuple[str, str], ...]:
        """The variables that must be set before its worker imports TensorFlow."""
        return self.script.environment


@dataclass(frozen=True)
class RunWhole(Request[Timesheet]):
    """Run the script from its start to its exit. The worker then exits as Python would."""

    script: UserScript
    places: int = 1  # of the training loops that it is known to have
    runs: int = 1  # of all those
    seconds: float = math.inf  # if it would take longer, its loops are cut and the rest projected
    longest: float = math.inf  # after which it answers, if it has trained by then
    recalls: bool = False  # whether slow set-up is projected from what an earlier run has kept

    @property
    def environment(self) -> tuple[tuple[str, str], ...]:
        """The variables that must be set before its worker imports TensorFlow."""
        return self.script.environment


@dataclass(frozen=True)
class Record(Request[Recording]):
    """Run the script from top to bottom with its loops cut short, in lockstep with another run.

    The run that `leads` writes its batches and weights to the file `tape`. Others read them there,
    and wait for what it has not written yet.
    """

    script: UserScript
    tape: str
    leads: bool
    loops: float = 1  # that it is known to have. After those, it may not wait for long
    seconds: float = math.inf  # after which it answers, if it has trained by then
    nudges: bool = False  # whether it moves the weights that it reads by a rounding error
    every_epoch: bool = False  # or else it skips to the last one, if they take long
    thinning: int = 1  # the sources of tf.data give one element in this many
    recalls: bool = False  # whether it takes the results of slow set-up from an earlier run

    @property
    def environment(self) -> tuple[tuple[str, str], ...]:
        """The variables that must be set before its worker imports TensorFlow."""
        return self.script.environment


@dataclass(frozen=True)
class RunFreely(Request[Trajectory]):
    """Run the script as it would run alone, and note its weights as it trains."""

    script: UserScript
    seconds: float  # from its first loop on, after which it answers
    enough: tuple[float, int] | None = None  # it answers once it has these seconds and updates

    @property
    def environment(self) -> tuple[tuple[str, str], ...]:
        """The variables that must be set before its worker imports TensorFlow."""
        return self.script.environment
