"""A sampling profiler, which tells from the stack what the script is doing and on which line."""

import enum
import functools
import inspect
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType, NoneType
from typing import NamedTuple

import tensorflow as tf

from workbench.outline import parts
from workbench.outline.whole_run import Activity, Lines
from workbench.runtime.adapter import adapter, keras
from workbench.runtime.guard_records import is_own_file
from workbench.runtime.loop.loop import training_thread
from workbench.runtime.tf_compat import TRACERS
from workbench.runtime.whole.ledger import Ledger

INTERVAL = 0.02
# While Python runs, a sample waits this long for its turn. A longer wait would let the script
# reach its next call of TensorFlow, which would get the blame.
SWITCH_INTERVAL = 0.0002


class Role(enum.Enum):
    OWN = enum.auto()
    CALL = enum.auto()  # one of a model's methods in `PART_OF_CALL`
    STEP = enum.auto()
    FETCH = enum.auto()
    CALLBACKS = enum.auto()
    TRACING = enum.auto()
    TURN = enum.auto()  # a loop of the user's is getting its next item


PART_OF_CALL = {
    **dict.fromkeys(("fit", "train_on_batch"), parts.OTHER),  # in a loop, its parts count
    **dict.fromkeys(("predict", "predict_on_batch"), parts.PREDICT),
    **dict.fromkeys(("evaluate", "test_on_batch"), parts.EVALUATE),
    **dict.fromkeys(("save", "save_weights", "save_model", "export"), parts.SAVING),
}
_CALLBACKS = inspect.getfile(keras.callbacks.CallbackList)
# By the end of a file's path, and the function's name. None stands for any.
_ROLES: tuple[tuple[str, tuple[str, ...] | None, Role], ...] = (
    *((file, tuple(PART_OF_CALL), Role.CALL) for file in adapter.model_files),
    ("tensorflow/python/saved_model/save.py", ("save",), Role.CALL),
    ("tensorflow/python/checkpoint/checkpoint.py", ("save",), Role.CALL),
    *((file, adapter.step_functions, Role.STEP) for file in adapter.model_files),
    (inspect.getfile(type(tf.function(lambda: None))), ("__call__",), Role.STEP),
    ("runtime/loop/fit_loop.py", ("_train_step", "_test_step"), Role.STEP),
    ("data/ops/iterator_ops.py", ("_next_internal", "get_next_as_optional"), Role.FETCH),
    (_CALLBACKS, None, Role.CALLBACKS),
    *((file, (function,), Role.TRACING) for file, function in TRACERS.items()),
    ("runtime/loop/hand_loop.py", ("_items",), Role.TURN),
)


class Position(NamedTuple):
    """Where the script stands among its training loops."""

    part: str  # what its time counts as, unless the stack says more
    loop: Lines = ()
    by_hand: bool = False


class Sampler:
    """Adds the training thread's activity to the ledger, fifty times a second."""

    def __init__(self, ledger: Ledger, position: Callable[[], Position]) -> None:
        self._ledger, self._position = ledger, position
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._sample, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _sample(self) -> None:
        last, usual = self._ledger.now(), sys.getswitchinterval()
        while not self._stopped.wait(INTERVAL):
            frames, now = sys._current_frames(), self._ledger.now()
            self._ledger.add(_main_activity(frames, self._position()), now - last)
            # The interval would change how the script's own threads share the interpreter.
            sys.setswitchinterval(usual if _others_run_own_code(frames) else SWITCH_INTERVAL)
            last = now
            del frames  # or what the script has dropped would be freed late, and here


def _main_activity(frames: dict[int, FrameType], position: Position) -> Activity:
    """Return the training thread's activity, or once that is done, that of one it waits for."""
    first = activity_of(frames.get(training_thread().ident or 0), position)
    if first.lines:
        return first
    awaited = (frames.get(x.ident or 0) for x in threading.enumerate() if not x.daemon)
    return next((each for x in awaited if (each := activity_of(x, position)).lines), first)


def activity_of(frame: FrameType | None, position: Position) -> Activity:
    """Tell what a thread is doing, from its innermost frame."""
    stack = []
    while frame:
        if role := _role_of(frame.f_code):
            stack.append((role, frame))
        frame = frame.f_back
    lines: list[tuple[str, int]] = []
    part, call, fixed = position.part, "", False
    in_step = settled = False  # by a call that all within it belongs to
    for role, frame in reversed(stack):
        if role is Role.OWN:
            lines.append((frame.f_code.co_filename, frame.f_lineno or frame.f_code.co_firstlineno))
            call, fixed = "", False
        elif role is Role.TRACING:
            if in_step:  # or else it is tf.data's, for a pipeline that is being built
                return Activity(tuple(reversed(lines)), parts.COMPILING, position.loop, call)
        elif role is Role.CALL:
            name, fixed = frame.f_code.co_name, True
            if not settled and (name, call) == ("evaluate", "fit"):
                part, settled = parts.VALIDATION, True
            elif not (settled or position.loop):
                part, settled = PART_OF_CALL[name], name != "fit"
            call = call or name
        elif role is Role.CALLBACKS:
            callback = type(frame.f_locals.get("callback")) if call == "fit" else NoneType
            if not callback.__module__.startswith(("builtins", "workbench.")):
                part, settled, fixed = parts.callback_part(callback.__name__), True, False
            elif "batch" in frame.f_code.co_name and part == parts.EPOCH_START:
                part, fixed = parts.STEPS, False  # it waits for the step's results
        else:
            fixed, in_step = fixed and role is Role.TURN, in_step or role is Role.STEP
            if position.loop and not settled:
                part = _part_in_loop(role, part, position.by_hand)
    return Activity(tuple(reversed(lines)), part, position.loop, call, fixed)


def _part_in_loop(role: Role, part: str, by_hand: bool) -> str:
    if by_hand:
        return parts.INPUT if part == parts.STEPS and role is not Role.STEP else part
    return {Role.STEP: parts.STEPS, Role.FETCH: parts.INPUT}.get(role, part)


def _others_run_own_code(frames: dict[int, FrameType]) -> bool:
    for ident, innermost in frames.items():
        frame = None if ident == training_thread().ident else innermost
        while frame:
            if _role_of(frame.f_code) is Role.OWN or "data_adapter" in frame.f_code.co_filename:
                return True
            frame = frame.f_back
    return False


def _role_of(code: CodeType) -> Role | None:
    return _role_by_name(code.co_filename, code.co_name)


@functools.cache
def _role_by_name(file: str, function: str) -> Role | None:
    if is_own_file(file) and not file.startswith("<"):
        return Role.OWN
    for end, names, role in _ROLES:
        if file.endswith(end) and (names is None or function in names):
            return role
    return None
