"""What tuning gives back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.common.drawing import Result
from workbench.equivalence.findings import Equivalence
from workbench.jobs.plan import Plan
from workbench.measure import sentences
from workbench.measure.results import Comparison, Run
from workbench.runtime.protocol import FailureKind
from workbench.studies.verification import Verification

RACE_IT = "That may change what is learnt, so first compare their accuracy with race()."
JUDGED = {
    "same": "It trains the same model, on the same data, and leaves the same files.",
    "differs": "It trains a different model, because of the knobs that you set or allowed.",
    "unchecked": "It trains the same model, as far as that could be checked.",
}


@dataclass(frozen=True)
class Trial:
    """One measured change. In `Tuning.worth`, it is turning one knob on, with all others on.

    For a user's program, the figures are an estimate from start to exit.
    """

    changes: Mapping[str, tuple[Any, Any]]
    kept: bool
    speedup: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str = ""  # why it was not kept, if not for its speed

    @classmethod
    def of(cls, result: Comparison, kept: bool, reason: str = "") -> "Trial":
        reason = reason or cause_in(result.error or "")
        return cls(result.changes, kept, *result._gain, reason)


@dataclass(frozen=True, repr=False)
class Tuning(Result):
    """The knobs that `tune` found, and what they gain.

    `speedup` is measured afresh against the start. None means there was no time for that.
    """

    config: Mapping[str, Any]
    changes: Mapping[str, tuple[Any, Any]] = field(default_factory=dict)
    speedup: float | None = None
    low: float | None = None
    high: float | None = None
    against_start: Comparison | None = None
    against_keras_defaults: Comparison | None = None
    ceiling_share: float | None = None  # of the tuned job's speed on synthetic data
    trials: tuple[Trial, ...] = ()
    worth: tuple[Trial, ...] = ()
    seconds: float = 0.0
    error: str | None = None
    notes: tuple[str, ...] = ()
    error_kind: FailureKind | None = None
    start: Run | None = None  # the job as it was, with where its time went
    run_speedup: float | None = None  # of a program's patch, from start to exit
    offers: tuple[Trial, ...] = ()  # measured on top of the winner, and kept back for `allow`
    stopped: bool = False  # by the user, so this is the best so far
    outdated: tuple[str, ...] = ()  # the user's files that changed while it ran
    equivalence: Equivalence | None = None  # of the tuned script and the user's own
    whole_runs: Verification | None = None  # behind `run_speedup`, real or projected
    verified: Verification | None = None  # real runs, also of a patch that they ruled out
    _plans: tuple[Plan, ...] = field(default=(), compare=False)  # of the start and the winner

    def as_one_toggle(self) -> Comparison:
        if (total := self.against_start) and (proof := self.whole_runs):
            return _with_whole_runs(total, proof)
        if total:
            return total
        start = {**self.config, **{name: old for name, (old, _) in self.changes.items()}}
        diff = self._plans[1].script.diff_from(self._plans[0].script) if self._plans else ""
        if (proof := self.whole_runs) and proof.changes == self.changes:
            return Comparison(
                proof.before, proof.after, proof.verdict, proof.run_speedup, pairs=proof.rounds,
                changes=self.changes, diff=diff, equivalence=self.equivalence,
                run_speedup=proof.run_speedup, _plans=self._plans,
            )  # fmt: skip
        source = self._plans[0].source if self._plans else ""
        remark = "Tuning ended before it could measure the total."
        return Comparison(
            Run(start, source=source), Run(self.config, source=source), "unresolved",
            changes=self.changes, diff=diff, remark=remark, equivalence=self.equivalence,
            _plans=self._plans,
        )  # fmt: skip

    def to_dict(self) -> dict[str, Any]:
        nested = ("against_start", "against_keras_defaults", "start", "whole_runs", "verified")
        totals = {name: getattr(self, name) for name in nested}
        return super().to_dict() | {name: each and each.to_dict() for name, each in totals.items()}

    def __str__(self) -> str:
        if self.error_kind == "stopped":
            return str(self.error)
        if self.error:
            return f"Tuning failed. {self.error}"
        knobs = {*self.changes, *(name for trial in self.trials for name in trial.changes)}
        tried = f"{len(knobs)} knob{'s' if len(knobs) > 1 else ''} tried in {self.seconds:.0f} s"
        if not knobs:
            lines = [f"No change was tried in {self.seconds:.0f} s."]
        elif not self.changes:
            lines = [f"Nothing was clearly faster, of {tried}."]
        elif self.whole_runs:
            lines = [f"The patch is {self.whole_runs.outcome}."]
        elif self.against_start:
            lines = [f"Tuned, against the start: {sentences.outcome(self.against_start)}."]
            if epochs := sentences.of_epochs(self.against_start.before, self.against_start.after):
                lines[0] += f" {epochs}"
        else:
            lines = ["Tuning ended before it could measure what the kept changes gain together."]
        if self.changes:
            lines.append(f"Kept {len(self.changes)} of {tried}: {sentences.subject(self.changes)}.")
        if self.changes and self.equivalence:
            lines.append(JUDGED[self.equivalence.verdict])
        if self.changes and self.verified:
            lines += self.verified.table()
        if self.against_keras_defaults:
            lines.append(
                f"Against Keras's defaults: {sentences.outcome(self.against_keras_defaults)}."
            )
        if self.ceiling_share:
            lines.append(
                f"The job runs at {self.ceiling_share:.0%} of its speed without any input pipeline."
            )
        lines += [_offered(trial) for trial in self.offers]
        start = self._before
        account = sentences.of_breakdown(start) if start else []
        if not (start and account):
            return "\n".join([*lines, *self.notes])
        return "\n".join([*lines, *self.notes, "", "Before tuning:", *account, *start.notes])

    @property
    def _before(self) -> Run | None:
        """The untuned job, with the figures that the first line has."""
        total, start = self.whole_runs or self.against_start, self.start
        if not (total and self.changes):
            return start
        if start and start.lines and start.config == total.before.config:
            # Only a profile shows what the input costs inside the steps.
            return replace(total.before, profile=total.before.profile or start.profile)
        return total.before


def _with_whole_runs(total: Comparison, proof: Verification) -> Comparison:
    """Return the comparison with the program's times as they were run, if of the same change."""
    if total.changes != proof.changes:
        return total
    names = ("run_seconds", "run_low", "run_high", "breakdown", "lines", "loops")
    before, after = (
        replace(run, **{name: getattr(whole, name) for name in names})
        for run, whole in ((total.before, proof.before), (total.after, proof.after))
    )
    figures: dict[str, Any] = {"run_speedup": proof.run_speedup, "run_low": None, "run_high": None}
    return replace(total, before=before, after=after, verdict=proof.verdict, remark="", **figures)


def cause_in(error: str) -> str:
    """Return an error's first line that is no part of a traceback."""
    lines = (x for x in error.splitlines() if x and not x.startswith((" ", "Traceback (")))
    return next(lines, "")


def allowing(knobs: Iterable[str]) -> str:
    """Say how to allow these knobs, from Python and from the command line."""
    names = list(knobs)
    return f"allow={names} ({' '.join(f'--allow {name}' for name in names)})"


def _offered(trial: Trial) -> str:
    """Describe an offer, claiming no more than its interval shows."""
    verb = "would" if trial.low and trial.low > 1 else "may"
    gain = f"{sentences.factor(trial.speedup or 1.0)}x"
    if trial.low and trial.high:
        gain += f" ({sentences.factor_range(trial.low, trial.high)})"
    return (
        f"{allowing(trial.changes)} {verb} add {gain}, with "
        f"{sentences.subject(trial.changes)}. {RACE_IT}"
    )
