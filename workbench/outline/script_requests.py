"""What a script's job asks of a throwaway worker. Needs only the standard library."""

import math
from dataclasses import dataclass

from workbench.outline.code import Site
from workbench.outline.job import JobFacts
from workbench.outline.recording import Recording
from workbench.outline.requests import Request
from workbench.outline.user_script import UserScript


@dataclass(frozen=True)
class Survey:
    """What one run of the script showed. Without `captured`, `error` says why."""

    captured: JobFacts | None
    loop: int  # the one that was captured, from 1
    loops: tuple[Site, ...]
    counted_all: bool
    files: tuple[str, ...]  # the user's, the script first
    error: str | None = None


@dataclass(frozen=True)
class Capture(Request[Survey]):
    """Run the script up to its loop, and on from there only if it may have more."""

    script: UserScript
    seconds: float = math.inf  # after which it answers with the loop that it has found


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

    @property
    def environment(self) -> tuple[tuple[str, str], ...]:
        """The variables that must be set before its worker imports TensorFlow."""
        return self.script.environment
