"""A comparison for CI: also between two versions of the user's code, and against a limit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from workbench.common.drawing import Result
from workbench.errors import WorkbenchError
from workbench.jobs.job import Job
from workbench.knobs.knob import Config
from workbench.knobs.values import Number, optional
from workbench.measure.comparing import JobComparison
from workbench.measure.context import RunContext
from workbench.measure.paired import has_verdict
from workbench.measure.profiling import Profiler
from workbench.measure.results import Comparison
from workbench.measure.statistics import FEWEST_PAIRS


@dataclass(frozen=True, repr=False)
class Gate(Result):
    """A comparison, and the `percent` of throughput that it may lose."""

    comparison: Comparison
    percent: float | None

    @property
    def failed(self) -> bool:
        """Whether the job failed, or a larger loss than `percent` is established."""
        return (
            self.comparison.verdict == "failed"
            or _is_too_slow(self.comparison, self.percent) is True
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the comparison as a dict, with the outcome under "gate" if there is a limit."""
        document = self.comparison.to_dict()
        if self._is_judged:
            document["gate"] = {"percent": self.percent, "failed": self.failed}
        return document

    def __str__(self) -> str:
        parts = [str(self.comparison), self.comparison.diff]
        if self._is_judged:
            of = "an epoch's slowdown" if self.comparison.before.lines else "a slowdown"
            limit = f"{of} of more than {self.percent:g}%"
            outcomes = {
                True: f"The gate fails: {limit} is established.",
                False: f"The gate passes: {limit} is ruled out.",
                None: f"The gate passes: {limit} is neither established nor ruled out.",
            }
            parts.append(outcomes[_is_too_slow(self.comparison, self.percent)])
        return "\n\n".join(filter(None, parts))

    @property
    def _is_judged(self) -> bool:
        return self.percent is not None and self.comparison.verdict != "failed"


def checked_percent(name: str, percent: Any) -> float | None:
    percent = optional(name, Number(or_zero=True), percent)
    if percent is not None and percent >= 100:
        raise WorkbenchError(f"{name} takes a number from 0 to 99. Received: {percent}.")
    return percent


def compare_versions(
    job: Job,
    base_parts: Mapping[str, Any],
    before: Config,
    after: Config,
    percent: float | None,
    seconds: float | None,
    context: RunContext,
) -> Comparison:
    """Compare two configurations until it is known whether the limit is broken.

    `base_parts` has the first side's model or dataset, where that differs.
    """

    def enough(result: Comparison) -> bool:
        if percent is None:
            return has_verdict(result)
        return _is_too_slow(result, percent) is not None

    base = job
    if base_parts:
        base = job.with_other(**base_parts)
        base.refresh(context)
    plans = base.plan(before, context), job.plan(after, context)
    result = JobComparison(context, *plans, enough=enough).measure(seconds, Profiler())
    versions = {part: (base.name_of(part), job.name_of(part)) for part in base_parts}
    return replace(result, changes={**versions, **result.changes})


def _is_too_slow(result: Comparison, percent: float | None) -> bool | None:
    """Whether the slowdown is over `percent`. None while the interval holds that limit."""
    if percent is None or result.low is None or result.high is None or result.pairs < FEWEST_PAIRS:
        return None
    floor = 1 - percent / 100
    return None if result.low <= floor <= result.high else result.high < floor
