"""Diagnose, try the most promising changes, keep them if the run is sooner, and go on."""

from dataclasses import replace
from typing import Protocol

from workbench.diagnostics.diagnosis import Diagnosis
from workbench.errors import WorkbenchError
from workbench.jobs.job import Job
from workbench.knobs.checklist import any_has, changes_between, effective_config
from workbench.knobs.knob import Config, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import same
from workbench.measure.results import Comparison, Run
from workbench.runtime.protocol import Failure, Stopped
from workbench.studies.tuning.gains import HEAVY_LOSS, epochs_share, is_a_gain, unpaid
from workbench.studies.tuning.moves import (
    PAID_WELL,
    Permissions,
    larger_values,
    likely_together,
    moves_from,
    parts_of,
)
from workbench.studies.tuning.result import Trial, cause_in

LEAST_SAVING = 0.015  # of the run. A trial could not tell anything smaller from nothing.
WORTH_OFFERING = LONG_SHOT = 0.05
WORTH_A_RUN = 0.3  # of the program. One whole run could not tell a smaller saving from noise
LEAST_FOR_A_HELPER, HELPER_WEIGHT = 0.05, 0.6  # it must take 10% off, and a saving is only a guess


class TrialMeasurer(Protocol):
    """The measuring, which a test of the search replaces by made-up timings."""

    def has_time(self, knobs_kept: int, long_shot: bool = False) -> bool: ...

    def raise_if_stopped(self) -> None:
        """Raise `Stopped` if the user has stopped the tuning. A deadline does not count."""

    def run_whole(self, knobs: Config, afresh: bool = True) -> tuple[Run | None, int]:
        """Return a program's whole run, and the number of training loops that are worth tuning."""

    def diagnose(self, knobs: Config, loop: int = 0) -> Run:
        """Diagnose one of those, counted from the costliest. Comparisons then go by that one."""

    def compare(self, old: Config, new: Config, knobs_kept: int) -> tuple[Comparison, str] | None:
        """Return the result, and any reason not to keep a gain. None if the code is the same."""


class Search:
    """Tries one move after another. `knobs` is always the best so far, so it may be cut short."""

    def __init__(
        self, job: Job, knobs: Config, permissions: Permissions, runner: TrialMeasurer
    ) -> None:
        self.knobs, self.trials = dict(knobs), list[Trial]()
        self.gains: list[Comparison] = []  # the results of the kept trials
        self.first_run: Run | None = None
        self.last_run: Run | None = None
        self.exhausted = False
        self._job, self._permissions, self._runner = job, permissions, runner
        self._start = job.config(knobs)
        self._diagnosis: Diagnosis | None = None
        self._loop, self._is_diagnosed = 0, False
        self._tried: set[str] = set()
        self._follow_ups: list[Proposal] = []
        self._lost_together = False

    def run(self) -> None:
        """Try what acts on the whole program, and then one loop after the other.

        The costliest comes first. Long shots come after them all.
        """
        self.first_run, count = self._runner.run_whole(self.knobs)
        self.last_run = self.first_run
        if self.first_run and not self._try_all(0.0):
            return
        if self.gains:
            self.last_run, count = self._runner.run_whole(self.knobs, afresh=False)
        loops = range(count)
        for least in (LONG_SHOT, 0.0) if loops[1:] else (0.0,):
            for self._loop in loops:
                if self._is_diagnosed and not self._runner.has_time(self._knobs_kept, not least):
                    return
                self.diagnose()
                if not self._try_all(least):
                    return
        self.exhausted = True

    def _try_all(self, least: float) -> bool:
        """Try the moves that may save so much of an epoch. Tell whether there was time for all."""
        while moves := [x for x in self._untried() if x.saving >= least and not _can_wait(x)]:
            if not self._runner.has_time(self._at_stake(moves[0]), moves[0].saving < LONG_SHOT):
                return False
            together = self._together(moves)
            move, earlier = together or moves[0], self.knobs
            self._tried.add(self._key(move))
            try:
                if self._try(move):
                    self._after_gain(move, self.gains[-1])
            except Stopped:  # by a deadline, unless by the user
                self._runner.raise_if_stopped()
            except (Failure, WorkbenchError) as error:  # it was faster, and then it broke
                if self.knobs is not earlier:
                    self.knobs, reason = earlier, cause_in(str(error))
                    self.trials[-1] = replace(self.trials[-1], kept=False, reason=reason)
                    self.gains.pop()
            if self.knobs is not earlier:
                continue
            if together:
                self._lost_together = True
            elif parts := parts_of(move):
                proposed = [each.knobs for each in self._moves(self._permissions)]
                self._follow_ups += [x for x in parts if x.knobs not in proposed]
        return True

    def _after_gain(self, move: Proposal, result: Comparison) -> None:
        """Diagnose again, unless the gain is too small to have moved the bottleneck."""
        self._follow_ups += larger_values(move, result, self._job.checklist)
        if self._is_diagnosed and (result.speedup or 1.0) >= PAID_WELL:
            self.diagnose()
        elif result.after.lines:
            self.last_run = replace(
                result.after, _loop=self.last_run._loop if self.last_run else ()
            )

    def diagnose(self) -> None:
        run = self._runner.diagnose(self.knobs, self._loop)
        if not (self._is_diagnosed or self.gains):
            self.first_run = run
        self.last_run, self._diagnosis = run, run.profile.diagnosis if run.profile else None
        self._is_diagnosed = True

    def add_untimed(self) -> list[Proposal]:
        """Keep each short edit that takes out a waste which the whole run has shown.

        A trial of it would be another whole run, so the final one times them all together.
        """
        added = []
        for move in filter(_acts_on_the_whole, self._untried()):
            before = self._job.config(self.knobs)
            # A guess must not replace a value that was measured, or one that was just set.
            is_new = changes_between(self._start, before).keys().isdisjoint(move.knobs)
            is_due = is_new and move.reason and move.saving >= LONG_SHOT
            if is_due and self._is_usable(move) and not self._adds_helper(move):
                self.knobs = {**self.knobs, **move.knobs}
                self.trials.append(
                    Trial(changes_between(before, self._job.config(self.knobs)), True)
                )
                added.append(move)
        return added

    def withheld(self) -> list[Proposal]:
        """Return the promising changes that only `allow` would permit, each knob once."""
        moves, seen = [], set[str]()
        for move in self._moves(self._permissions.with_everything(self._job.checklist)):
            refused = {
                n for n in move.knobs if not self._permissions.permits(self._job.checklist[n])
            }
            if refused - seen and move.saving >= WORTH_OFFERING and self._is_usable(move):
                moves.append(move)
                seen |= refused
        return moves

    @property
    def _knobs_kept(self) -> int:
        return len(changes_between(self._start, self._job.config(self.knobs)))

    def _at_stake(self, move: Proposal) -> int:
        """Count the knobs whose checks come before this move. None do, if it takes out a waste."""
        return 0 if _acts_on_the_whole(move) else self._knobs_kept

    def _moves(self, permissions: Permissions) -> list[Proposal]:
        job = self._job
        config = effective_config(job.config(self.knobs), job.facts.hardware)
        found = (self._diagnosis and self._diagnosis._findings) or Findings()
        loop = self.last_run._loop if self.last_run else ()
        outline = job.outline(self.knobs, loop)
        if run := self.last_run:
            found = replace(found, avoidable=run._avoidable)
        return moves_from(config, job.checklist, outline, found, permissions)

    def _untried(self) -> list[Proposal]:
        """Return the moves in their order. An edit of a line comes before a helper function."""
        hardware, ranked = self._job.facts.hardware, []
        start, now = (
            effective_config(x, hardware) for x in (self._start, self._job.config(self.knobs))
        )
        for move in (*self._moves(self._permissions), *self._follow_ups):
            # Turning a kept knob off again is left to the checks at the end.
            is_idle = any(
                all(same(x, old[k]) for k, x in move.knobs.items()) for old in (start, now)
            )
            is_new = not {self._key(move), self._key(move, any_bottleneck=True)} & self._tried
            is_whole = _acts_on_the_whole(move)
            saving = move.saving * (1.0 if is_whole else epochs_share(self.last_run))
            matters = saving >= LEAST_SAVING and (is_whole or self._is_diagnosed)
            if is_new and not is_idle and matters and self._is_usable(move):
                has_helper = self._adds_helper(move)
                if saving >= LEAST_FOR_A_HELPER or not has_helper:
                    ranked.append((saving * (HELPER_WEIGHT if has_helper else 1.0), move))
        return [move for _, move in sorted(ranked, key=lambda each: -each[0])]

    def _adds_helper(self, move: Proposal) -> bool:
        return self._job.adds_helper(self.knobs, {**self.knobs, **move.knobs})

    def _together(self, moves: list[Proposal]) -> Proposal | None:
        """Join the likely moves. A program's go singly, since each must be measured alone."""
        if self._lost_together or self._job.is_judged:
            return None
        move = likely_together(moves, self._job.checklist, self._is_usable)
        return None if move is None or self._key(move) in self._tried else move

    def _is_usable(self, move: Proposal) -> bool:
        try:
            self._job.check({**self.knobs, **move.knobs})
        except WorkbenchError:
            return False
        return True

    def _key(self, move: Proposal, any_bottleneck: bool = False) -> str:
        """Return what identifies a tried move. It changes with the bottleneck and related knobs."""
        config = self._job.config(self.knobs)
        if _acts_on_the_whole(move):
            return repr(move.knobs)
        bottleneck = None if any_bottleneck else self._diagnosis and self._diagnosis.verdict
        return repr(
            (move.knobs, [config[name] for name in move.depends_on], bottleneck, self._loop)
        )

    def _try(self, move: Proposal) -> bool:
        knobs = {**self.knobs, **move.knobs}
        changes = changes_between(self._job.config(self.knobs), self._job.config(knobs))
        try:
            measured = self._runner.compare(self.knobs, knobs, self._at_stake(move))
        except (WorkbenchError, Failure, Stopped) as error:
            self._runner.raise_if_stopped()
            reason = cause_in(str(error)) or "The job did not start in time to measure this change."
            self.trials.append(Trial(changes, False, reason=reason))
            self._tried.add(self._key(move, any_bottleneck=True))
            return False
        if measured is None:
            return False
        result, reason = measured
        reason = reason or unpaid(result)
        kept = is_a_gain(result) and not reason
        self.trials.append(Trial.of(result, kept, reason))
        if kept:
            self.knobs = knobs
            self.gains.append(result)
        elif reason or result.speedup is None or result.speedup < HEAVY_LOSS:
            self._tried.add(self._key(move, any_bottleneck=True))
        return kept


def _acts_on_the_whole(move: Proposal) -> bool:
    return any_has(Trait.WHOLE_PROGRAM, move.knobs)


def _can_wait(move: Proposal) -> bool:
    return _acts_on_the_whole(move) and move.saving < WORTH_A_RUN
