"""A whole tuning: the search, the worth of each kept knob, and totals measured afresh."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from workbench.common.losses import Tolerance, losses_agree
from workbench.diagnostics.set_up_hints import set_up_hints
from workbench.errors import WorkbenchError
from workbench.jobs.job import Job, Review
from workbench.jobs.plan import Plan
from workbench.knobs.checklist import any_changes_learning, changes_between
from workbench.knobs.knob import Config
from workbench.measure import sentences
from workbench.measure.comparing import JobComparison
from workbench.measure.context import RunContext
from workbench.measure.paired import PairedComparison, has_verdict, lasting
from workbench.measure.results import Comparison, inverse_of
from workbench.measure.whole_comparison import needs_whole_runs
from workbench.runtime.protocol import Failure, Stopped
from workbench.studies import losses
from workbench.studies.tuning.budget import Budget
from workbench.studies.tuning.gains import (
    CLEAR_ERRORS,
    WORTHLESS,
    errors_above,
    holds_up,
    is_worth_it,
    still_holds,
    unpaid,
)
from workbench.studies.tuning.moves import DOMINANT, PAID_WELL
from workbench.studies.tuning.proof import prove
from workbench.studies.tuning.result import RACE_IT, Trial, Tuning, allowing
from workbench.studies.tuning.search import Search
from workbench.studies.verification import Verification

MOST_OFFERS = 2


class Tuner:
    """Runs the search, and then checks and measures what it kept."""

    def __init__(
        self, job: Job, search: Search, budget: Budget, context: RunContext, exact: bool = False
    ) -> None:
        self._job, self._search, self._budget, self._context = job, search, budget, context
        self._exact, self._start = exact, dict(search.knobs)
        self._review: Review | None = None  # of the knobs that are kept
        budget.note_set_up(job.set_up)
        self._found: dict[str, Any] = {}
        self._notes: list[str] = []
        self._worth: list[Trial] = []
        self._needed: set[str] = set()  # by another kept knob
        self._untimed: dict[str, float] = {}  # the share of the program that each should save
        self._offers: list[Trial] = []
        self._offers_measured: list[Config] = []
        self._finished: list[Callable[[], None]] = []

    def tune(self) -> Tuning:
        """Run the whole tuning. Raises the Failure of a job that cannot run as it starts."""
        search = self._search
        self._context.notify([self._budget.shortfall] if self._budget.shortfall else [])
        try:
            with contextlib.suppress(Stopped):
                search.run()
            for stage in self._stages if search.last_run else ():
                with contextlib.suppress(Stopped, Failure, WorkbenchError):
                    self._context.monitor.check()
                    stage()
                    self._finished.append(stage)
        except KeyboardInterrupt:
            self._context.monitor.stop()
        kept = (each for each in search.gains if each.changes.keys() <= self._changes().keys())
        if not (self._is_measured or any(map(holds_up, kept))):
            search.knobs = self._start  # likely gains only, and no time to confirm them
        self._add_review()
        self._note_what_is_missing()
        outdated = tuple(path.name for path in self._job.changed_meanwhile())
        self._notes += [
            f"{name} changed during the tuning. This result is about its old text."
            for name in outdated
        ]
        self._notes += self._context.held_back()
        plans: tuple[Plan, ...] = ()
        with contextlib.suppress(Stopped, Failure, WorkbenchError):
            plans = tuple(self._job.plan(k, self._context) for k in (self._start, search.knobs))
        self._notes += self._set_up_hints(plans)
        return Tuning(
            self._job.config(search.knobs),
            self._changes(),
            trials=tuple(search.trials),
            worth=tuple(self._worth),
            offers=tuple(self._offers),
            start=search.first_run,
            seconds=self._budget.spent,
            notes=tuple(dict.fromkeys(self._notes)),
            stopped=self._context.monitor.stopped,
            outdated=outdated,
            _plans=plans,
            **self._found,
        )

    @property
    def _is_measured(self) -> bool:
        return bool(self._found.keys() & {"speedup", "run_speedup"})

    def _set_up_hints(self, plans: Sequence[Plan]) -> list[str]:
        program = plans[0].program if plans else None
        time = program and self._context.programs.get(program.key)
        return list(set_up_hints(time)) if time else []

    def _add_review(self) -> None:
        if not (self._review and self._changes()):
            return
        self._found["equivalence"] = equivalence = self._review.equivalence
        self._notes += self._review.notes
        if total := self._found.get("against_start"):
            self._found["against_start"] = replace(total, equivalence=equivalence)

    @property
    def _stages(self) -> tuple[Callable[[], None], ...]:
        # The total comes while the workers are warm, and again if the judge has dropped a knob.
        choosing = self._drop_the_worthless, self._total, self._add_untimed, self._drop_the_unsafe
        figures = self._total_again, self._prove, self._against_defaults, self._ceiling
        return *choosing, *figures, self._offer

    def _changes(self) -> dict[str, tuple[Any, Any]]:
        return changes_between(*map(self._job.config, (self._start, self._search.knobs)))

    def _drop_the_worthless(self) -> None:
        """Drop each knob that adds nothing to the others. A trial may have shown its worth."""
        search, budget = self._search, self._budget
        # The least gains first, in case the time ends.
        shares = {
            n: (g.speedup or 1) ** (1 / len(g.changes)) for g in search.gains for n in g.changes
        }
        changes = sorted(self._changes().items(), key=lambda x: shares.get(x[0], 1))
        for number, (name, (old, new)) in enumerate(changes, 1):
            trial = next((g for g in search.gains if g.changes == {name: (old, new)}), None)
            if trial and still_holds(trial, search.gains):
                self._worth.append(Trial.of(trial, True))
                continue
            if len(self._changes()) == 1:
                break  # the total will show it
            without = {**search.knobs, name: old}
            try:
                self._job.check(without)
            except WorkbenchError:
                self._needed.add(name)
                continue
            context = self._context.part(
                f"Tuning: is {name} worth it?", budget.share, budget.end_of_checks
            )
            if result := self._measured_worth(context, without, len(changes) - number):
                self._worth.append(Trial.of(result, is_worth_it(result), unpaid(result)))
                search.knobs = search.knobs if self._worth[-1].kept else without
            elif trial and holds_up(trial):
                self._worth.append(Trial.of(trial, True))
            elif self._job.is_judged and (trial or self._job.adds_helper(without, search.knobs)):
                self._notes.append(f"{name}={new!r} is left out: there was no time to confirm it.")
                search.knobs = without
        if not (self._job.is_judged or all(trial.kept for trial in self._worth)):
            search.diagnose()

    def _measured_worth(
        self, context: RunContext, without: Config, knobs_left: int
    ) -> Comparison | None:
        self._context.monitor.check()
        with contextlib.suppress(Stopped):
            result = self._compare(context, without, self._shows_worth(knobs_left))
            if result.speedup and (has_verdict(result) or not context.monitor.stopped):
                return result
        self._context.monitor.check()
        return None

    def _shows_worth(self, knobs_left: int) -> Callable[[Comparison], bool]:
        """Return the stopping rule for checking one knob.

        Spare time goes to a knob that would be dropped, though it may yet pay well.
        """
        budget = self._budget
        usual, longest = (lasting(times * budget.trial_seconds) for times in (1.5, 4))

        def enough(result: Comparison) -> bool:
            in_doubt = not is_worth_it(result) and (result.high or 0.0) > PAID_WELL
            if in_doubt and budget.can_check(knobs_left + 1):
                return longest(result)
            clear = abs(errors_above(result, WORTHLESS)) > CLEAR_ERRORS
            return clear or has_verdict(result) or usual(result)

        return enough

    def _add_untimed(self) -> None:
        if moves := self._search.add_untimed():
            self._untimed = {name: x.saving / len(x.knobs) for x in moves for name in x.knobs}
            self._forget_the_total()

    def _drop_the_unsafe(self) -> None:
        """Drop the knobs that change what the job does, or that could not be checked.

        This has no deadline, since no patch is handed over without it.
        """
        search = self._search
        if not self._changes():
            return
        context = self._context.part("Tuning: checking what the edits do", self._budget.share)
        if not (objection := self._objection(search.knobs, context)):
            return
        changes, search.knobs = self._changes(), dict(self._start)
        for name, (_, value) in changes.items():
            try:
                self._job.check(knobs := {**search.knobs, name: value})
            except WorkbenchError:  # it needs one that was left out
                continue
            if why := objection if len(changes) == 1 else self._objection(knobs, context):
                self._notes.append(f"{name}={value!r} is left out. {why}")
            else:
                search.knobs = knobs
        # The worth of each was measured with the others on. One that is left has the total's.
        self._worth = [t for t in self._worth if not t.kept]

    def _objection(self, knobs: Config, context: RunContext) -> str | None:
        """Say why these knobs must not be kept, or else keep their review for the result."""
        try:
            review = self._job.review(knobs, context)
        except (Failure, WorkbenchError) as failure:
            return str(failure)
        if review is None:
            return None
        if self._exact and not (review.objection or review.identical):
            return (
                "It changes the data order, the random draws or the rounding, so the results are "
                "not identical."
            )
        if not review.objection:
            self._review = review
        return review.objection

    def _offer(self) -> None:
        """Measure what the user could gain by allowing more knobs."""
        search, budget = self._search, self._budget
        usual, longest = (lasting(times * budget.trial_seconds) for times in (1, 3))

        def enough(result: Comparison) -> bool:
            promising = (result.speedup or 1.0) > PAID_WELL
            return (
                has_verdict(result)
                or bool(result._rounds)
                or (longest if promising else usual)(result)
            )

        for move in search.withheld()[:MOST_OFFERS]:
            message = f"Tuning: what would {' and '.join(move.knobs)} add?"
            context = self._context.part(message, budget.share, budget.end)
            context.monitor.check()
            old = self._job.plan(search.knobs, context)
            new = self._job.plan({**search.knobs, **move.knobs}, context)
            result = JobComparison(context, old, new, enough=enough).measure(budget.seconds)
            if holds_up(result) and not unpaid(result):
                self._offers.append(Trial.of(result, False))
            elif context.monitor.stopped and not has_verdict(result):
                return
            self._offers_measured.append(move.knobs)

    def _total(self) -> None:
        self._forget_the_total()
        if not self._changes():
            self._found.update(speedup=1.0, low=1.0, high=1.0)
            return
        budget = self._budget
        plans = [self._job.plan(each, self._context) for each in (self._start, self._search.knobs)]
        if plans[0].program and needs_whole_runs(*plans):
            return  # the proof gives it
        end = budget.end - (0.0 if self._review else min(budget.review_seconds, budget.seconds / 3))
        if budget.whole_seconds and budget.now() + budget.total_seconds > end:
            return  # the proof is better for that time
        context = self._context.part(
            "Tuning: measuring all kept changes together", budget.share, end
        )
        usual, longest = (lasting(times * budget.trial_seconds) for times in (1.5, 3))

        def enough(result: Comparison) -> bool:
            if self._job.is_judged and result.low and holds_up(result):
                return True  # whole runs will follow
            return (usual if has_verdict(result) else longest)(result)

        total = self._compare(context, self._start, enough)
        if total.error or (context.monitor.stopped and not (has_verdict(total) or holds_up(total))):
            return
        if not holds_up(total) or unpaid(total):
            return self._give_up("The best change found did not hold up when measured again.")
        if (run := self._search.last_run) and run.profile and run.config == total.after.config:
            total = replace(total, after=replace(total.after, profile=run.profile))
        self._found.update(speedup=total.speedup, low=total.low, high=total.high)
        if len(total.changes) == 1 and not any(t.changes == total.changes for t in self._worth):
            self._worth.append(Trial.of(total, True))
        self._found.update(against_start=total)
        self._notes += [*total.warnings, *(() if total.before.lines else total.notes)]
        self._check_loss(context, *total._plans)

    def _total_again(self) -> None:
        total = self._found.get("against_start")
        if not (total and total.changes == self._changes()):
            self._total()

    def _prove(self) -> None:
        """Time a program's patch from start to exit, and keep it only if it is faster."""
        if not (self._changes() and (first := self._search.first_run) and first.lines):
            return
        try:
            proof = self._whole_runs(self._start) if first.run_seconds else None
            # Knobs that were set beforehand are part of the patch, and so of its figure.
            is_all = self._job.config(self._start) == self._job.config(self._job.as_written())
            whole = proof
            if proof and proof.verdict == "faster" and not is_all:
                whole = self._whole_runs(None)
        except (Failure, WorkbenchError) as error:
            return self._give_up(f"{sentences.subject(self._changes())} is left out. {error}")
        finally:
            self._budget.whole_seconds = 0.0
        if not (proof and whole and whole.run_speedup):
            unknown = (
                "The gain from start to exit is not known: the program did not reach its end "
                "while it was measured."
            )
            self._notes += [unknown, self._how_to_verify()]
            return
        if not whole.is_projected:
            self._found["verified"] = whole
        if proof.verdict != "faster":
            subject = sentences.subject(proof.changes)
            return self._give_up(f"{subject} is left out of the patch: {proof.outcome}.")
        self._found.update(run_speedup=whole.run_speedup, whole_runs=whole)
        if len(proof.changes) == 1 and not any(t.changes == proof.changes for t in self._worth):
            self._worth.append(Trial(proof.changes, True, proof.run_speedup))
        self._notes += [*whole.before.notes, *whole.after.notes]
        if self._search.last_run:  # an offer may follow from what only a real run shows
            self._search.last_run = replace(
                self._search.last_run, _avoidable=whole.after._avoidable
            )
        if whole.is_projected:
            self._notes.append(self._how_to_verify())

    def _whole_runs(self, start: Config | None) -> Verification:
        """Compare the kept knobs with the start, or else with the user's own text."""
        job, budget, total = self._job, self._budget, self._found.get("against_start")
        context = self._context.part("Tuning: running the program from start to exit", budget.share)
        before = job.plan(job.as_written() if start is None else start, context)
        assert before.program
        known = None if start is None else context.programs.get(before.program.key)
        after = job.plan(self._search.knobs, context)
        gains = [each.run_speedup or 1.0 for each in self._search.gains]
        gains += [1 + share for share in self._untimed.values()]
        for_learning = any_changes_learning(changes_between(before.config, after.config))
        expected = total.run_speedup if total else math.prod(gains)
        return prove(context, before, after, for_learning, budget, known, expected)

    def _how_to_verify(self) -> str:
        changes = changes_between(self._job.as_written(), self._job.config(self._search.knobs))
        settings = " ".join(f"--set {name}={new}" for name, (_, new) in changes.items())
        return (
            "Real runs of both versions did not fit in the time. For those, call verify(), or "
            f"repeat the command as `workbench verify` with {settings}."
        )

    def _give_up(self, why: str) -> None:
        """Go back to the start, and forget the figures of what was kept."""
        self._notes.append(why)
        self._search.knobs, self._worth = self._start, []
        self._forget_the_total()
        self._found.update(speedup=1.0, low=1.0, high=1.0)

    def _forget_the_total(self) -> None:
        for name in ("against_start", "speedup", "low", "high"):
            self._found.pop(name, None)

    def _check_loss(self, context: RunContext, start: Plan, tuned: Plan) -> None:
        """Note how the loss of the first steps has moved. The batches may come in another order."""
        if not (steps := 2 * tuned.loss_steps):
            return
        old, new = (losses.loss_curve(context, plan, steps) for plan in (start, tuned))
        note = (
            f"The mean loss of the first steps is {fmean(new):.3g}, against {fmean(old):.3g} at "
            "the start."
        )
        close = losses_agree(old, new, Tolerance.OTHER_BATCHES)
        self._notes.insert(
            0,
            note
            if close
            else f"{note} Compare their accuracy with race() before you rely on the tuned job.",
        )

    def _against_defaults(self) -> None:
        if (defaults := self._job.keras_defaults(self._start)) is None:
            return
        budget = self._budget
        context = self._context.part("Tuning: measuring Keras's defaults", budget.share, budget.end)
        result = self._compare(context, defaults, lasting(1.5 * budget.trial_seconds))
        if result.speedup:
            self._found["against_keras_defaults"] = result

    def _ceiling(self) -> None:
        budget, tuned = self._budget, self._job.plan(self._search.knobs, self._context)
        if (script := tuned.script.on_synthetic_data()) is None:
            return
        context = self._context.part(
            "Tuning: measuring the speed on synthetic data", budget.share, budget.end
        )
        synthetic = replace(tuned, script=script)
        enough = lasting(1.5 * budget.trial_seconds)
        result = PairedComparison(context, synthetic, tuned, enough=enough).measure(budget.seconds)
        if result.speedup and result.pairs >= 5:
            beaten = result.verdict == "faster"  # or else anything above 1 is noise
            self._found["ceiling_share"] = result.speedup if beaten else min(1.0, result.speedup)

    def _compare(
        self, context: RunContext, other: Config, enough: Callable[[Comparison], bool]
    ) -> Comparison:
        context.monitor.check()
        old, new = self._job.plan(other, context), self._job.plan(self._search.knobs, context)
        seconds = self._budget.seconds
        is_known = not old.program or old.program.key in context.programs
        if is_known or needs_whole_runs(old, new) or needs_whole_runs(new, old):
            return JobComparison(context, old, new, enough=enough).measure(seconds)
        # The first side would need a whole run, so its time is estimated from the second's.
        backwards = JobComparison(context, new, old, enough=lambda x: enough(inverse_of(x)))
        return inverse_of(backwards.measure(seconds))

    def _note_what_is_missing(self) -> None:
        for trial in self._search.trials:
            if trial.reason:
                names = ", ".join(f"{name}={new!r}" for name, (_, new) in trial.changes.items())
                measured = f" at {trial.speedup:.2f}x" if trial.speedup else ""
                self._notes.append(f"{names} is left out{measured}. {trial.reason}")
        if self._budget.restarts:
            self._notes.append(
                "Two copies of the job cannot be loaded together, so they are restarted for each "
                f"measurement. Each trial needs up to {self._budget.trial_seconds:.0f} s."
            )
        self._note_unmeasured_offers()
        checked = self._needed | {name for trial in self._worth for name in trial.changes}
        how = "timed only with the other edits" if "run_speedup" in self._found else "not timed"
        self._notes += [
            f"{name} was {how}. The calls that it changes wasted about {share:.0%} of the run."
            for name, share in self._untimed.items()
            if name in self._changes().keys() - checked
        ]
        unchecked = self._changes().keys() - checked - self._untimed.keys()
        if self._context.monitor.stopped:
            self._notes.append("Stopped early, so this is the best so far.")
        elif self._budget.shortfall and not self._search.exhausted:
            self._notes.append(self._budget.shortfall)
        elif unchecked or not self._is_measured or self._ceiling not in self._finished:
            alone = f" Not measured alone: {', '.join(sorted(unchecked))}." if unchecked else ""
            self._notes.append(
                f"The time ran out before every check was done.{alone} Pass a larger seconds=, or "
                "--seconds."
            )
        elif self._search.exhausted and not self._search.trials:
            self._notes.append("No knob that is allowed could matter to this job.")
        elif not self._search.exhausted:
            self._notes.append("The time ran out before the least promising changes were tried.")

    def _note_unmeasured_offers(self) -> None:
        """Name the large offers without a figure, which may outweigh all that was kept."""
        for move in self._search.withheld()[:MOST_OFFERS] if self._search.last_run else ():
            if move.saving >= DOMINANT and move.knobs not in self._offers_measured:
                self._notes.append(
                    f"{allowing(move.knobs)} was not measured, and may cut an epoch's time by "
                    f"half or more. {RACE_IT}"
                )
