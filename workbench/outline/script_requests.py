"""What a script's job asks of a throwaway worker. Needs only the standard library."""

import math
from dataclasses import dataclass

from workbench.errors import FailureKind
from workbench.outline.code import Site
from workbench.outline.job import JobFacts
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
class Reading:
    """One pass over a loop's data, with a checksum for each example."""

    inputs: tuple[int, ...]
    labels: tuple[int, ...]
    batch_sizes: tuple[int, ...]
    whole: bool


@dataclass(frozen=True)
class LoopRecord:
    """What one loop trained on in a dry run, and its first loss."""

    site: Site
    train: tuple[Reading, ...]  # of two epochs
    validation: tuple[Reading, ...]
    loss: float | None  # over the first steps
    batch_callback_calls: int  # to the user's own callbacks, in those steps
    afterwards: Reading | None = None  # of the training data, once those callbacks have run


@dataclass(frozen=True)
class DryRun:
    """What a run of the script showed, with each loop cut short."""

    loops: tuple[LoopRecord, ...]
    error: str | None
    stopped_at: Site | None = None  # where it was still running, long after it had trained
    shortage: FailureKind | None = None  # where the error is a want of memory or disk space


@dataclass(frozen=True)
class Capture(Request[Survey]):
    """Run the script up to its loop, and on from there only if it may have more."""

    script: UserScript
    seconds: float = math.inf  # after which it answers with the loop that it has found


@dataclass(frozen=True)
class RunDry(Request[DryRun]):
    """Run the script from top to bottom, with each loop cut short after `steps`."""

    script: UserScript
    steps: int
    loops: float = 1  # that it is known to have. After those, it may not wait for long
    seconds: float = math.inf  # after which it answers, if it has trained by then
