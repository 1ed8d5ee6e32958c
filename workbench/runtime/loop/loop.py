"""A training loop in a running script, as the request that steers it sees it.

The script has the stack. At each `Event` it hands control to the request, a generator, whose
answer to a step is whether to go on with that part of the epoch.
"""

import collections
import contextlib
import enum
import functools
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any, TypeVar

import tensorflow as tf

from workbench.outline.code import Site
from workbench.outline.whole_run import Lines
from workbench.runtime import clock


class LoopEvent(enum.Enum):
    FOUND = enum.auto()  # a loop is about to begin
    EPOCH = enum.auto()  # the last epoch has ended, callbacks and all, and another will begin
    STEP = enum.auto()  # has ended
    VALIDATION_STEP = enum.auto()
    VALIDATED = enum.auto()
    LEFT = enum.auto()  # the loop has ended
    ENDED = enum.auto()  # and so has the script


T = TypeVar("T")
Steering = Generator[Any, LoopEvent, T]
Notify = Callable[[LoopEvent], bool]


class Loop:
    """The state of a training loop. Lengths count batches, and are None while unknown."""

    def __init__(self, site: Site, notify: Notify) -> None:
        self.site, self.notify = site, notify
        self.lines: Lines = ((site.file, site.line),)  # for a fit, those of its callers too
        self.may_stop_early = False
        self.has_equal_epochs = True
        self.began = clock.now()
        self.epochs: int | None = None
        self.steps: int | None = None
        self.validation_steps: int | None = None
        self.validation_share = 1.0  # of the epochs that are validated
        self.steps_per_call = 1
        self.keeps_iterator = False  # from one epoch to the next
        self.worker_wait = 0.0  # the seconds that a whole epoch's last pass ends with
        self.skipped_wait = 0.0  # their sum, over the passes that were cut and so were spared it
        self.model: Any = None
        self.optimizer: Any = None
        # By the callback's name, and by "epoch", "train" or "test" for what it was called after.
        self.callback_seconds: dict[tuple[str, str], float] = collections.defaultdict(float)
        self.seconds_in_callbacks = 0.0
        self.examples = 0  # that have gone through its steps, as far as they can be seen
        self.epoch_logs: dict[str, Any] = {}  # as `fit` last reported them
        self.spent_iterators: list[Any] = []  # of tf.data, which have served their pass
        # Set by the request:
        self.endless = False
        self.leaving = False  # this epoch is the last
        self.watches_steps = True  # for their examples and their input, which costs a little
        self.synthetic = False  # steps take one batch over and over

    def loss(self) -> float | None:
        """Return the latest step's loss, or the epoch's mean so far where Keras keeps one."""
        raise NotImplementedError


class Fetches:
    """Counts and times the training thread's eager fetches from tf.data."""

    def __init__(self) -> None:
        self.count, self.seconds = 0, 0.0
        self.around: Callable[[], Any] = contextlib.nullcontext
        self.is_wanted: Callable[[], bool] = lambda: True  # since it slows the shortest steps

    def install(self) -> None:
        for iterator in tf.data.Iterator.__subclasses__():
            for name in {"__next__", "get_next", "get_next_as_optional"} & set(vars(iterator)):
                setattr(iterator, name, self._timed(getattr(iterator, name)))

    def add(self, seconds: float) -> None:
        self.count += 1
        self.seconds += seconds

    def _timed(self, fetch: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(fetch)
        def timed(*args: Any, **kwargs: Any) -> Any:
            if not (self.is_wanted() and is_training_thread()):
                return fetch(*args, **kwargs)
            began = clock.now()
            try:
                with self.around():
                    return fetch(*args, **kwargs)
            finally:
                self.add(clock.now() - began)

        timed.autograph_info__ = None  # type: ignore[attr-defined]  # AutoGraph leaves it alone
        return timed


_in_fit: threading.Thread | None = None


@contextlib.contextmanager
def training_here() -> Iterator[None]:
    """Make this thread the one that trains, in place of the main one."""
    global _in_fit
    _in_fit = threading.current_thread()
    try:
        yield
    finally:
        _in_fit = None


def training_thread() -> threading.Thread:
    return _in_fit or threading.main_thread()


def is_training_thread() -> bool:
    return threading.current_thread() is training_thread() and tf.executing_eagerly()


def length_of(data: Any) -> int | None:
    try:
        return len(data)
    except Exception:  # endless and unknown lengths raise errors of several kinds
        return None
