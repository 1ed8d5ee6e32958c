"""Follows a script's loops as they run: counts them, and cuts those that would take too long."""

import math
import sys
import threading
import weakref
from dataclasses import dataclass

from workbench.outline import parts
from workbench.outline.whole_run import Activity, Count, Event, Growth, Lines, Unknown
from workbench.runtime import clock
from workbench.runtime.guard_records import is_own_file
from workbench.runtime.loop.hand_loop import HandLoop, Running
from workbench.runtime.loop.loop import Loop, LoopEvent, Steering
from workbench.runtime.loop.running import ScriptRun
from workbench.runtime.loop.timing import LONGEST_FIRST_EPOCH
from workbench.runtime.processes import resident_bytes
from workbench.runtime.whole.calls import ModelCalls, numbers_in
from workbench.runtime.whole.ledger import Ledger, Mark
from workbench.runtime.whole.repeats import MARK_SECONDS, Allowance, Repeat
from workbench.runtime.whole.replay import Replay
from workbench.runtime.whole.sampler import Position

FEW_TURNS = 12  # such as folds or models, which may all differ
FEWEST_STEPS = 4


@dataclass
class _Other:
    """A `for` or a comprehension that is no training loop, though it may have some inside."""

    repeat: Repeat
    runs: int  # of training loops, when its first turn had ended
    calls: int  # of models, likewise


class Follower:
    """Steers one run of a script, which goes as it would alone while its allowance lasts."""

    def __init__(self, run: ScriptRun, ledger: Ledger, seconds: float, places: int) -> None:
        """`places` is the number of training loops that the script is known to have."""
        self._run, self._ledger, self._places = run, ledger, places
        self._allowance = Allowance(seconds, ledger.now)
        self.calls = ModelCalls(ledger, Replay(ledger, self._may_replay), self._note_trace)
        self.unknowns: dict[tuple[Lines, Unknown], None] = {}
        self.growth: dict[Lines, Growth] = {}
        self.metrics: dict[str, float] = {}
        self._position = Position(parts.SET_UP)
        self._around: list[Running] = []
        self._replaying: Running | None = None
        self._others: dict[Running, _Other] = {}
        self._models: weakref.WeakSet[object] = weakref.WeakSet()
        self._runs, self._traces, self._traced = 0, 0, False
        run.hooks.on_other_turn, run.hooks.on_other_end = self._other_turn, self._other_end

    @property
    def has_trained_everywhere(self) -> bool:
        return len(set(self._run.sites)) >= self._places

    @property
    def may_train_again(self) -> bool:
        """Whether a loop that was around the last training is still running."""
        return any(each in self._around for each in list(self._run.hooks.running))

    @property
    def may_wake(self) -> bool:
        """Whether a wait is worth sitting out, while the allowance lasts.

        A pause is a call such as `time.sleep` on the user's own line. A server waits inside its
        library, or in an endless loop.
        """
        frame = sys._current_frames()[threading.main_thread().ident or 0]
        if frame.f_code is clock.sleep.__code__:
            frame = frame.f_back or frame
        is_bounded = all(each.length for each in list(self._run.hooks.running))
        return is_own_file(frame.f_code.co_filename) and is_bounded and self._allowance.is_left

    @property
    def has_cut(self) -> bool:
        """Whether any work was left out, apart from set-up that was recalled."""
        return self._ledger.projected > self._run.set_up.recalled_seconds + 1e-6

    def position(self) -> Position:
        position, loop, hooks = self._position, self._run.loop, self._run.hooks
        if position.loop and not (hooks.paused or hooks.in_loop):  # left by return or an exception
            return Position(parts.OTHER)
        if not (position.by_hand and isinstance(loop, HandLoop)):
            return position
        if any(each.place == loop.step_place for each in list(hooks.running)):
            return position._replace(part=parts.STEPS)
        return position._replace(part=parts.VALIDATION if loop.validates else parts.EPOCH_START)

    def follow(self, loop: Loop) -> Steering[LoopEvent]:
        """Run the loop that has just been found. Returns the event that follows it."""
        ledger, by_hand = self._ledger, isinstance(loop, HandLoop)
        self._begin(loop)
        epochs, event = Repeat(ledger, loop.epochs, resident_bytes), (yield True)
        first: list[Mark] = []  # the starts of the first epochs
        losses: list[float | None] = []
        while event is LoopEvent.EPOCH:
            self._position = Position(parts.EPOCH_START, loop.lines, by_hand)
            if len(first) < 3:
                first.append(ledger.mark())
                if len(first) == 3 and self._run.script.has_cache:
                    self._separate_cache_fill(*first)
            if len(first) > 1 and epochs.turn() and epochs.left > 1:
                self._cut_epochs(loop, epochs)
            ledger.add(Count(Event.EPOCH, loop.lines))
            event = yield from self._epoch(loop, epochs)
            if self._traced and epochs.done != 1:  # the second may trace for a short batch
                ledger.add(Count(Event.COMPILATION, loop.lines))
            self._traced = False
            losses.append(numbers_in(loop.epoch_logs).get("val_loss"))
        self._count_past_best(loop, losses)
        self._position = Position(parts.OTHER)
        ledger.add(Count(Event.VARIANCE), epochs.variance)
        self._note_growth(epochs, loop.lines, "epoch")
        if by_hand and (loss := loop.loss()) is not None:
            self.metrics = {"loss": loss}
        elif loop.epoch_logs:
            self.metrics = numbers_in(loop.epoch_logs)
        return event

    def begin_exit(self) -> None:
        self._position = Position(parts.EXIT)

    def _count_past_best(self, loop: Loop, losses: list[float | None]) -> None:
        if self.has_cut or loop.may_stop_early:  # a cut epoch's loss is not the real one
            return
        best, since = math.inf, 0
        for done, loss in enumerate(losses, 1):
            if loss is not None:
                best, since = (loss, 0) if loss < best else (best, since + 1)
            if since == parts.PATIENCE:
                return self._ledger.add(
                    Count(Event.EPOCH_PAST_BEST, loop.lines), len(losses) - done
                )

    def _begin(self, loop: Loop) -> None:
        self._runs, self._around = self._runs + 1, list(self._run.hooks.running)
        loop.watches_steps = False
        self._ledger.add(Count(Event.RUN, loop.lines))
        if isinstance(loop, HandLoop):  # which is found only after its first step
            self._position = Position(parts.STEPS, loop.lines, by_hand=True)
            for at, activity in self._ledger.samples_outside_loops(self._ledger.now() - loop.began):
                part = activity.part if activity.part == parts.COMPILING else parts.STEPS
                self._ledger.relabel(at, activity._replace(part=part, loop=loop.lines))
            return
        self._position, self._traced = Position(parts.FIT_START, loop.lines), False
        if loop.model not in self._models:
            self._models.add(loop.model)
            self._ledger.add(Count(Event.MODEL, loop.lines))

    def _epoch(self, loop: Loop, epochs: Repeat) -> Steering[LoopEvent]:
        def calls_in(steps: int | None) -> int | None:
            return steps and math.ceil(steps / loop.steps_per_call)

        train, validation = Repeat(self._ledger, calls_in(loop.steps)), Repeat(self._ledger, None)
        again = max(epochs.left, 1) * self._runs_ahead(loop) - 1
        skipped = loop.skipped_wait
        is_whole, event, traces = True, (yield True), self._traces
        while event in (LoopEvent.STEP, LoopEvent.VALIDATION_STEP, LoopEvent.VALIDATED):
            done, cut = train if event is LoopEvent.STEP else validation, False
            validation.length = calls_in(loop.validation_steps)
            if traces != (traces := self._traces):
                done.watch_afresh()
            if event is not LoopEvent.VALIDATED and done.turn() and done.watched >= FEWEST_STEPS:
                cut = self._cuts_pass(loop, done, 0 if loop.may_stop_early else again, epochs)
                is_whole &= not cut
            event = yield not cut
        if seconds := loop.skipped_wait - skipped:
            self._ledger.project({Activity(loop.lines, parts.EPOCH_START, loop.lines): 1}, seconds)
        self._ledger.add(Count(Event.STEP, loop.lines), train.length or train.done)
        if is_whole and loop.has_equal_epochs:
            loop.steps = loop.steps or train.done * loop.steps_per_call
            loop.validation_steps = loop.validation_steps or validation.done * loop.steps_per_call
        return event

    def _cuts_pass(self, loop: Loop, done: Repeat, again: float, epochs: Repeat) -> bool:
        if not self._allowance.cuts(done, again):
            return False
        if self._run.script.has_cache and not epochs.done and epochs.left > 1:
            if done.watched_seconds + done.left * done.turn_seconds < LONGEST_FIRST_EPOCH:
                return False
            self.unknowns[loop.lines, Unknown.NOT_FILLED] = None
        if loop.may_stop_early:  # by metrics that are no longer the real ones
            self.unknowns[loop.lines, Unknown.EARLY_STOPPING] = None
        done.project(done.left)
        return True

    def _cut_epochs(self, loop: Loop, epochs: Repeat) -> None:
        """Make the epoch that now begins the last, if the rest would take too long."""
        if self._allowance.cuts(epochs, self._runs_ahead(loop) - 1, loop.may_stop_early):
            epochs.project(epochs.left - 1, loop.may_stop_early)
            loop.leaving = True
            if loop.may_stop_early:
                self.unknowns[loop.lines, Unknown.EARLY_STOPPING] = None

    def _runs_ahead(self, loop: Loop) -> float:
        """Return how often the loops around this one will run it, this time included."""
        own = (loop.step_place, loop.epoch_place) if isinstance(loop, HandLoop) else ()
        around = (x for x in self._run.hooks.running if x.place not in own and not x.may_break)
        return math.prod(max(1, (each.length or 0) - each.turns) for each in around)

    def _separate_cache_fill(self, first: Mark, second: Mark, third: Mark) -> None:
        """Count the first epoch's longer wait for input as filling the cache."""
        waits = [x for x in self._ledger.samples(first) if x[1].part == parts.INPUT]
        later = sum(seconds for at, _, seconds in waits if second.entries <= at < third.entries)
        for at, activity, seconds in waits:
            if at < second.entries and (later := later - seconds) < 0:
                self._ledger.relabel(at, activity._replace(part=parts.CACHE_FILL))

    def _other_turn(self, running: Running) -> bool:
        """Tell whether a loop that does not itself train goes on."""
        if not self._runs:  # it prepares the data, and all of that is needed
            return True
        if not (other := self._others.get(running)):
            if self._ledger.now() - running.began < MARK_SECONDS:
                return True
            repeat = Repeat(self._ledger, running.length, resident_bytes)
            repeat.done = running.turns - 1
            other = self._others[running] = _Other(repeat, self._runs, self.calls.count)
        repeat = other.repeat
        if not (repeat.turn() and self._allowance.cuts(repeat, 0, running.may_break)):
            return True
        if not self._allowance.is_much(repeat.left * repeat.turn_seconds):
            return True  # not worth the risk that later code misses its results
        if self._runs == other.runs:
            if not (running.may_break or self._replaying):
                self._replaying = running
            return True
        if (running.length or 0) <= FEW_TURNS and not self._allowance.is_spent:
            return True
        repeat.project(repeat.left, running.may_break)
        self.unknowns[
            running.lines, Unknown.EARLY_BREAK if running.may_break else Unknown.UNLIKE_TURNS
        ] = None
        return False

    def _may_replay(self) -> bool:
        """Tell whether a long loop is running, whose course cannot depend on its predictions."""
        running = self._run.hooks.running
        if self._replaying not in running or self._run.hooks.paused or self._run.hooks.in_loop:
            return False
        return not any(each.may_break for each in running[running.index(self._replaying) :])

    def _other_end(self, running: Running) -> None:
        other = self._others.pop(running, None)
        if running is self._replaying:
            self._replaying = None
        elif other and self.calls.count > other.calls:
            self._note_growth(other.repeat, running.lines, "turn")

    def _note_growth(self, repeat: Repeat, loop: Lines, turn: str) -> None:
        if growth := repeat.growth(loop, turn):
            self.growth[loop] = growth

    def _note_trace(self) -> None:
        self._traces, self._traced = self._traces + 1, True
