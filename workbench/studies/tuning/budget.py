"""How a tuning's time is shared between the search and the measurements that close it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from workbench.measure.results import Comparison, Run
from workbench.outline.script_requests import SetUpTime

FEWEST_PAIRS = 8
PROGRAM_PAIRS = 6  # whose blocks are longer, and steadier
BEST_BETS = 2
SHORT_SHARE, LEAST_SHORT_SECONDS = 1 / 8, 12  # with TensorFlow's import, which a worker is spared
# To look at the job, diagnose it twice, try two changes, check the edits and measure the total.
STARTS_NEEDED, TRIALS_SECONDS = 8, 60
LIKELY_SHARE = 0.8  # of a program's time, that is left once it is tuned
PROOF_SHARE = 0.25  # of a tuning, up to which time is kept for running both versions
OFFERS_SHARE = 0.15  # of a tuning
SPARE_SECONDS = 1.5  # a block may finish after a deadline


@dataclass
class Budget:
    """A tuning's time, and what has been learnt of how long each part takes."""

    seconds: float
    now: Callable[[], float]
    began: float = field(init=False)
    retrace_seconds: float = 5.0
    pair_seconds: float = 0.15
    slowest_pair_seconds: float = 0.0  # which the total against the start will have again
    review_seconds: float = 0.0  # for the judge
    whole_seconds: float = 0.0  # for timing the edited program from start to exit
    restarts: bool = False  # two jobs do not fit together, so every turn loads one
    shortfall: str | None = None  # says that the job needs more seconds, and how many
    trials: int = 0  # so far
    offers: int = 0  # trials that are kept back for what `allow` would add

    def __post_init__(self) -> None:
        self.began = self.now()

    def learn_from_pairs(self, result: Comparison) -> None:
        if result.pairs and not result._rounds and (self.review_seconds or self.restarts):
            # Its pairs are more than steps.
            self.pair_seconds = result.seconds / result.pairs
            self.slowest_pair_seconds = max(self.slowest_pair_seconds, self.pair_seconds)

    def learn_from(self, run: Run) -> None:
        if warmup := run.warmup:
            self.retrace_seconds = 1 + warmup.build_seconds + warmup.compile_seconds
        if run.examples_per_second and not (self.review_seconds or self.restarts):
            examples = run.config["batch_size"] * run.config["steps_per_execution"]
            self.pair_seconds = 2 * max(0.075, examples / run.examples_per_second)

    @property
    def spent(self) -> float:
        return self.now() - self.began

    @property
    def share(self) -> float:
        return min(1.0, self.spent / self.seconds)

    @property
    def trial_seconds(self) -> float:
        """The seconds of timing for a change that shows neither a gain nor a loss."""
        pairs = PROGRAM_PAIRS if self.review_seconds else FEWEST_PAIRS
        return max(min(max(self.seconds / 50, 1.5), 8), pairs * self.pair_seconds)

    @property
    def total_seconds(self) -> float:
        """The seconds for timing a program's epochs against the start."""
        return self.retrace_seconds + PROGRAM_PAIRS * self.slowest_pair_seconds

    @property
    def end(self) -> float:
        """The time by which all must end but a program's last run."""
        return self.began + self.seconds - SPARE_SECONDS - self.whole_seconds

    @property
    def short_seconds(self) -> float:
        """The time of a program up to which the search runs it whole, and does not project it."""
        return max(SHORT_SHARE * self.seconds, LEAST_SHORT_SECONDS)

    def keep_for_proof(self, seconds: float, is_projected: bool) -> None:
        """Keep time for a run of the edited program, given that of the first run.

        Projections agree better in turns, so the first is run again if that is cheap.
        """
        one = LIKELY_SHARE * seconds
        both = seconds + one if is_projected else one
        self.whole_seconds = both if both <= PROOF_SHARE * self.seconds else one

    def note_set_up(self, set_up: SetUpTime) -> None:
        """Say how long a tuning needs, if the job's set-up leaves too little of this one.

        What trials are spared is still run by the judge.
        """
        again = set_up.seconds - set_up.kept
        cost = self.spent + set_up.kept + STARTS_NEEDED * again
        if cost - self.spent >= 0.2 * self.seconds and cost >= 0.75 * self.seconds:
            who = (
                "each trial starts it again"
                if again > set_up.kept
                else "checking the edits runs it again"
            )
            self.shortfall = (
                f"The job's set-up uses up the tuning time: it runs for {set_up.seconds:.0f} s "
                f"before it trains, and {who}. {_needing(cost)}"
            )

    def note_first_run(self, seconds: float) -> None:
        """Say how long a tuning needs, if the checks of so slow a program leave it no trials."""
        cost = self.spent + self.review_seconds + self.whole_seconds
        if cost > 0.85 * self.seconds:
            self.shortfall = (
                f"Measuring the whole program once takes {seconds:.0f} s, and checking a patch "
                f"needs more such runs. {_needing(cost)}"
            )

    @property
    def end_of_checks(self) -> float:
        """The time by which checks must end to leave time for the totals.

        A short budget keeps enough for the first total only.
        """
        if not self.review_seconds:
            return self.end - min((3 + self.offers) * self._figure_seconds + 4, 0.3 * self.seconds)
        # A program's last runs show its total, so its epochs are timed only in spare time.
        needed = self.review_seconds + (0.0 if self.whole_seconds else self.total_seconds)
        return self.end - min(needed, 0.5 * self.seconds)

    @property
    def _figure_seconds(self) -> float:
        return 1.5 * self.trial_seconds + self.retrace_seconds

    def has_time(self, knobs_kept: int, long_shot: bool = False) -> bool:
        """Whether one more trial fits. A long shot may not take the kept knobs' checking time."""
        needed = self.trial_seconds
        if self.review_seconds:  # a trial that is cut off in its start shows nothing
            needed = self.retrace_seconds + min(needed, 4 * self.pair_seconds)
            if long_shot:  # an offer is worth more than that, and less than any other trial
                needed += min(self.offers * self._figure_seconds, OFFERS_SHARE * self.seconds)
        if long_shot and knobs_kept > 1:
            return self.can_check(knobs_kept, after=needed)
        if self._has_found_nothing(knobs_kept):
            needed = min(needed, self.retrace_seconds + 3 * self.pair_seconds)
        return self.now() + needed <= self.end_of_search(knobs_kept)

    def can_check(self, knobs: int, after: float = 0.0) -> bool:
        return self.now() + after + self._check_seconds(knobs) <= self.end_of_checks

    def _has_found_nothing(self, knobs_kept: int) -> bool:
        """Whether nothing is kept and the best bets are untried, with a check reserved.

        The time for checking a script's patch is then better spent on trials.
        """
        return bool(self.review_seconds) and not knobs_kept and self.trials < BEST_BETS

    def end_of_search(self, knobs_kept: int) -> float:
        if self._has_found_nothing(knobs_kept):
            return max(self.end_of_checks, self.end - min(self.review_seconds, 0.1 * self.seconds))
        return self.end_of_checks - min(self._check_seconds(knobs_kept), 0.15 * self.seconds)

    def _check_seconds(self, knobs_kept: int) -> float:
        # Each of a program's knobs was tried alone, and the last one on top of all the others.
        checked = max(0, knobs_kept - 1) if self.review_seconds else knobs_kept
        return checked * (self.trial_seconds + self.retrace_seconds)


def _needing(fixed_seconds: float) -> str:
    needed = 10 * math.ceil((fixed_seconds + TRIALS_SECONDS) / 10)
    return f"Tuning needs about {needed} s: pass seconds={needed}, or --seconds {needed}."
