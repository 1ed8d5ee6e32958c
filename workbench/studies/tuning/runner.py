"""Measures what the search asks for, within the budget."""

from collections.abc import Callable
from functools import partial
from typing import Any

from workbench.diagnostics.program_time import IMPORT, ProgramTime
from workbench.jobs.job import Job
from workbench.jobs.plan import Plan
from workbench.knobs.checklist import any_has, changes_between, names_with
from workbench.knobs.knob import Config, Trait
from workbench.knobs.of_model import YOURS
from workbench.measure import sentences, statistics
from workbench.measure.comparing import SMALLEST_LOOP, JobComparison
from workbench.measure.context import RunContext
from workbench.measure.paired import is_plain
from workbench.measure.profiling import Profiler
from workbench.measure.results import Comparison, Run
from workbench.measure.single import run_alone
from workbench.measure.whole_run import known_time, time_program, whole_run, with_program
from workbench.outline.parts import is_in_epochs
from workbench.outline.whole_run import Lines
from workbench.runtime.protocol import Failure
from workbench.studies import losses
from workbench.studies.tuning.budget import FEWEST_PAIRS, Budget
from workbench.studies.tuning.gains import (
    CLEAR_ERRORS,
    HEAVY_LOSS,
    WORTH_KEEPING,
    errors_above,
    is_a_gain,
    needed_speedup,
)
from workbench.studies.tuning.moves import Permissions

DIAGNOSIS_SECONDS = 0.6
LONGEST_SHARE = 0.4  # of a tuning, for which a program with no end in sight is followed
MOST_RUNS_JUDGED = 2  # of loops, at its full time. A loop that runs again gets less
LONGEST_TRIAL = 0.05  # of a tuning, after which slow pairs go on only for a change that pays
CHANGES_THE_LOSS = (
    "It changes the loss, or what is trained. To accept that, name it in allow= or --allow."
)
UNCHECKABLE = (
    "The job's loss does not repeat from run to run, so this change cannot be checked. Set a "
    "seed, or name the knob in allow= or --allow."
)


class TrialRunner:
    """Diagnoses the job and times each trial of a search."""

    def __init__(
        self,
        job: Job,
        permissions: Permissions,
        budget: Budget,
        context: RunContext,
        keep: Callable[[Any], object],
    ) -> None:
        """Prepare to measure. `keep` is given each result as it arrives."""
        self._job, self._permissions, self._budget = job, permissions, budget
        self._context, self._keep = context, keep
        self._loops: list[Lines] = []  # of a program, the costliest first
        self._loop: Lines = ()  # that was diagnosed last
        self._time: ProgramTime | None = None
        self._judging = 0.0  # the seconds that the judge is likely to take

    def has_time(self, knobs_kept: int, long_shot: bool = False) -> bool:
        return self._budget.has_time(knobs_kept, long_shot)

    def raise_if_stopped(self) -> None:
        self._context.monitor.check()

    def run_whole(self, knobs: Config, afresh: bool = True) -> tuple[Run | None, int]:
        context, budget = (
            self._context.part("Tuning: running the program", self._budget.share),
            self._budget,
        )
        plan = self._job.plan(knobs, context)
        if not (program := plan.program):
            return None, 1
        if afresh:
            longest = LONGEST_SHARE * budget.seconds
            time = time_program(context, program.recalling, budget.short_seconds, longest)
            self._keep_time_for_checks(time)
        else:
            time = known_time(context, program)
        first, *others = time.costliest_first()
        large = [x for x in others if time.in_epochs(x.line) >= SMALLEST_LOOP * time.total]
        self._loops = [loop.line for loop in (first, *large) if time.in_epochs(loop.line)]
        self._time = time
        return whole_run(plan, time), len(self._loops)

    def _keep_time_for_checks(self, time: ProgramTime) -> None:
        budget, ran = self._budget, time.sheet.ran_seconds
        if not time.is_open_ended:
            budget.keep_for_proof(ran, time.is_projected)
        # The judge cuts the epochs short, and runs all else up to where this run was left.
        outside = min(ran, time.seconds(lambda x: not is_in_epochs(x.part) and x.call != IMPORT))
        runs = sum(loop.runs for loop in time.loops())
        self._judging = outside + min(runs, MOST_RUNS_JUDGED) * self._job.review_seconds(0, 0)
        budget.review_seconds = self._judging
        if not budget.shortfall:
            budget.note_first_run(ran)
            self._context.notify([budget.shortfall] if budget.shortfall else [])

    def diagnose(self, knobs: Config, loop: int = 0) -> Run:
        context = self._context.part(
            "Tuning: diagnosing", self._budget.share, self._budget.end_of_checks
        )
        plan = self._job.plan(knobs, context)
        if plan.program:
            self._loop, time = self._loops[loop], known_time(context, plan.program)
            timed = plan.program.loop_at(self._loop).plan
            run = run_alone(context, timed, Profiler(), DIAGNOSIS_SECONDS)
            run, self._time = with_program(run, time, self._loop), time
        else:
            run = run_alone(context, plan, Profiler(), DIAGNOSIS_SECONDS)
        self._keep(run)
        self._budget.learn_from(run)
        self._budget.offers = int(not self._permissions.allowed)
        if run.epoch_seconds:
            start = self._budget.retrace_seconds
            usual = self._job.review_seconds(start, run.epoch_seconds)
            self._budget.review_seconds = max(usual, self._judging)
        return run

    def compare(self, old: Config, new: Config, knobs_kept: int) -> tuple[Comparison, str] | None:
        job, budget = self._job, self._budget
        changes = changes_between(job.config(old), job.config(new))
        # One slow compilation must not take the time of all other trials.
        longest = 8 + 4 * budget.retrace_seconds + 3 * budget.trial_seconds
        if self._time and any_has(Trait.WHOLE_PROGRAM, changes):
            longest += self._time.sheet.ran_seconds
        deadline = min(budget.end_of_search(knobs_kept), budget.now() + longest)
        context = self._context.part(
            f"Tuning: {sentences.subject(changes)}", budget.share, deadline
        )
        before, after = job.plan(old, context), job.plan(new, context)
        if before.script.same_code(after.script):
            return None
        enough = partial(self._is_decided, job.adds_helper(old, new))
        paired = JobComparison(context, before, after, enough=enough, screens=self._loop)
        result = paired.measure(longest)
        surprised = paired.by_restart and not budget.restarts
        budget.trials += 1
        budget.restarts |= paired.by_restart
        self._keep(result)
        budget.learn_from_pairs(result)
        if surprised and result.verdict == "unresolved" and self.has_time(knobs_kept):
            return self.compare(old, new, knobs_kept)  # now with the time that it needs
        if after.program and not is_a_gain(result):  # or it would displace one that is needed again
            context.pool.release_for([loop.plan.script for loop in after.program.loops])
        return result, self._objection(set(changes), before, after) if is_a_gain(result) else ""

    def _is_decided(self, adds_helper: bool, result: Comparison) -> bool:
        """Whether a trial may end. A drop can only miss a gain, so it needs less evidence."""
        speedup, usual = result.speedup or 1.0, self._budget.trial_seconds
        if result._rounds or not result.pairs or result.verdict != "unresolved" or is_plain(result):
            return True
        needed = WORTH_KEEPING
        if self._time:
            needed = needed_speedup(result, self._time, self._loop, adds_helper)
            if result.pairs >= 3 and result.seconds > LONGEST_TRIAL * self._budget.seconds:
                return speedup < needed or result.pairs >= statistics.FEWEST_PAIRS
        if result.pairs >= 2 and speedup < needed * (0.8 if result.pairs > 2 else 0.5):
            return True
        if abs(errors_above(result, needed)) > CLEAR_ERRORS:
            return True
        lagging = needed / WORTH_KEEPING
        if result.pairs < FEWEST_PAIRS:
            return result.pairs >= 4 and result.seconds > usual / 2 and speedup < lagging
        if speedup < lagging * (1.0 if result.seconds > usual / 2 else HEAVY_LOSS):
            return True
        return result.seconds > usual * (2.5 if speedup > needed else 1)

    def _objection(self, names: set[str], before: Plan, after: Plan) -> str:
        if not after.loss_steps or names & (names_with(Trait.REORDERS) | self._permissions.allowed):
            return ""
        context = self._context.part(
            "Tuning: checking the loss", self._budget.share, self._budget.end_of_checks
        )
        own = any(self._job.checklist[name].group == YOURS for name in names)
        try:
            alike = losses.learns_alike(context, before, after)
            if own and alike:
                alike = losses.trains_the_same(context, before, after)
        except Failure:
            alike = None  # such as a train_step that returns no loss
        if alike is None:
            return UNCHECKABLE if own else ""
        return "" if alike else CHANGES_THE_LOSS
