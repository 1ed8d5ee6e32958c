"""What a measurement gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from workbench.common.drawing import Result
from workbench.diagnostics.program_time import Line, LoopTime
from workbench.diagnostics.report import Profile
from workbench.equivalence.findings import Equivalence
from workbench.jobs.plan import Plan
from workbench.knobs.checklist import changes_between
from workbench.knobs.knob import Config
from workbench.measure import sentences
from workbench.measure.accounting import account_for, account_from_steps, training_seconds
from workbench.measure.statistics import bounded, throughput
from workbench.measure.version_gain import Round
from workbench.outline.whole_run import Lines
from workbench.runtime.protocol import Block, Failure, FailureKind, Started, Warmup

R = TypeVar("R", bound=Result)


@dataclass(frozen=True, repr=False)
class Run(Result):
    """One configuration's figures. Shares run from 0 to 1, and None means not measured."""

    config: Mapping[str, Any]
    examples_per_second: float | None = None
    low: float | None = None
    high: float | None = None
    input_wait: float | None = None
    cpu_utilization: float | None = None
    gpu_utilization: float | None = None
    peak_memory: int | None = None
    peak_gpu_memory: int | None = None
    disk_bytes_per_second: float | None = None  # read
    loss: float | None = None
    profile: Profile | None = None
    error: str | None = None
    warmup: Warmup | None = None
    unit: str = "images"
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    error_kind: FailureKind | None = None
    epoch_seconds: float | None = None  # of one after the first, with validation and callbacks
    run_seconds: float | None = None  # of a user's program, from its start to its exit
    breakdown: Mapping[str, float] | None = None  # those seconds, by part
    versions: Mapping[str, str] = field(default_factory=dict)  # of what the worker ran on
    run_low: float | None = None  # the range of `run_seconds`, where that is a projection
    run_high: float | None = None
    to_exit: bool = True  # or else the time is up to where it fails or waits, which a note names
    lines: tuple[Line, ...] = ()  # the costliest first
    loops: tuple[LoopTime, ...] = ()
    metrics: Mapping[str, float] = field(default_factory=dict)  # the last ones of a real run
    output: str = ""  # the last lines that a real run printed
    source: str = ""  # a digest of the user's own files, which tells their versions apart
    _loop: Lines = field(default=(), compare=False)  # of a program, that was timed and profiled
    _avoidable: Mapping[str, float] = field(default_factory=dict, compare=False)  # as in Findings

    @property
    def has_whole_profile(self) -> bool:
        """Whether its profile has the timeline and the readings, which are not saved."""
        return bool(self.profile and self.profile.is_whole)

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "profile": self.profile and self.profile.to_dict()}

    def __str__(self) -> str:
        return "\n".join([sentences.of_run(self), *self.warnings, *self.notes])


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """The verdict on a change. `speedup` is after over before, from `low` to `high` at 95%.

    Those two are None while there are too few pairs to bound it. For a user's program they are
    about an epoch, while `run_speedup`, its range and the verdict are from start to exit.
    """

    before: Run
    after: Run
    verdict: str  # faster, slower, same, unresolved or failed
    speedup: float | None = None
    low: float | None = None
    high: float | None = None
    seconds: float = 0.0  # spent timing
    pairs: int = 0
    changes: Mapping[str, tuple[Any, Any]] = field(default_factory=dict)
    diff: str = ""
    error: str | None = None
    remark: str = ""  # why it came out so, or what more time would buy
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    error_kind: FailureKind | None = None
    equivalence: Equivalence | None = None  # where the judge was asked
    run_speedup: float | None = None
    run_low: float | None = None
    run_high: float | None = None
    _plans: tuple[Plan, ...] = field(default=(), compare=False)
    _blocks: tuple[tuple[Block, ...], ...] = field(default=((), ()), compare=False)
    _rounds: tuple[Round, ...] = field(default=(), compare=False)  # where whole runs were compared
    _means: Round | None = field(
        default=None, compare=False
    )  # of those, with their luck made equal

    @property
    def sentence(self) -> str:
        return sentences.of_comparison(self)

    @property
    def is_of_versions(self) -> bool:
        """Whether it compares two versions of the user's files, and not two sets of knobs."""
        return not sentences.VERSIONS.keys().isdisjoint(self.changes)

    @property
    def is_in_force(self) -> bool:
        """Whether its change has stayed. A failed toggle is put back, but no edit is."""
        return self.verdict != "failed" or self.is_of_versions

    @property
    def _gain(self) -> tuple[float | None, float | None, float | None]:
        """The speed-up that the verdict is about, and its ends."""
        if self.before.lines:
            return self.run_speedup, self.run_low, self.run_high
        return self.speedup, self.low, self.high

    @property
    def script(self) -> str | None:
        """The whole text that ran on the second side. A saved study keeps only `diff`."""
        return self._plans[1].script.text if self._plans else None

    def to_dict(self) -> dict[str, Any]:
        runs = {"before": self.before.to_dict(), "after": self.after.to_dict()}
        return {**super().to_dict(), **runs}

    def __str__(self) -> str:
        return "\n".join([self.sentence, *self.warnings, *self.notes])


def inverse_of(result: Comparison) -> Comparison:
    """Return the figures and the verdict of the opposite change."""
    ratios = {}
    for figure, low, high in (("speedup", "low", "high"), ("run_speedup", "run_low", "run_high")):
        for name, other in ((figure, figure), (low, high), (high, low)):
            ratios[name] = (ratio := getattr(result, other)) and 1 / ratio
    plans = result._plans[::-1]
    return replace(
        result,
        before=result.after,
        after=result.before,
        verdict={"faster": "slower", "slower": "faster"}.get(result.verdict, result.verdict),
        changes={name: (new, old) for name, (old, new) in result.changes.items()},
        diff=plans[1].script.diff_from(plans[0].script) if plans else "",
        _plans=plans,
        _blocks=result._blocks[::-1],
        **ratios,
    )


def with_cause(result: R, failure: Failure | None) -> R:
    """Return the result with its `error` and `error_kind` set. None stands for a stop."""
    cause = (
        {"error": str(failure), "error_kind": failure.kind}
        if failure
        else {"error": sentences.STOPPED, "error_kind": "stopped"}
    )
    return replace(result, **cause)  # type: ignore[type-var]  # every result is a data class


def not_measured(before: Config, after: Config, failure: Failure | None) -> Comparison:
    """Return a comparison that failed, or was stopped, before it had a figure."""
    result = Comparison(
        Run(before), Run(after), "unresolved", changes=changes_between(before, after)
    )
    if failure is None:
        return replace(result, remark=sentences.STOPPED)
    return with_cause(
        replace(result, verdict="failed", after=with_cause(result.after, failure)), failure
    )


def run_from_blocks(
    plan: Plan,
    blocks: Sequence[Block],
    cores: int,
    started: Started | None,
    notes: tuple[str, ...] = (),
    warnings: tuple[str, ...] = (),
) -> Run:
    account = account_for(started.first_epoch if started else None, blocks)
    if started and not started.first_epoch:
        account = account_from_steps(started.warmup, blocks, plan.total_examples)
    more: dict[str, Any] = {
        "warmup": started.warmup if started else None,
        "versions": started.versions if started else {},
        "unit": "steps" if started and started.counts_steps else plan.unit,
        "source": plan.source,
        "notes": notes,
        "warnings": (*plan.warnings, *warnings),
        "epoch_seconds": account.epoch_seconds,
        "breakdown": account.breakdown,
    }
    if not blocks:
        return Run(plan.config, **more)
    rate, *ends = throughput(timings(blocks))
    low, high = bounded(*ends)
    seconds = sum(block.seconds for block in blocks)
    stepping = seconds - sum(block.start_seconds for block in blocks)
    waits = [block.input_seconds for block in blocks if block.input_seconds is not None]
    return Run(
        plan.config,
        rate,
        low,
        high,
        input_wait=sum(waits) / sum(map(training_seconds, blocks)) if waits else None,
        disk_bytes_per_second=sum(block.disk_bytes for block in blocks) / seconds,
        cpu_utilization=min(1.0, sum(block.cpu_seconds for block in blocks) / stepping / cores),
        loss=blocks[-1].loss,
        **more,
    )


def timings(blocks: Sequence[Block]) -> list[tuple[float, float]]:
    return [(block.examples, block.seconds) for block in blocks]
