"""A comparison for CI: also between two versions of the user's code, and against a limit."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from workbench.common.drawing import Result
from workbench.errors import WorkbenchError
from workbench.jobs.job import Job
from workbench.knobs.knob import Config
from workbench.knobs.values import Number, optional
from workbench.measure import sentences
from workbench.measure.comparing import JobComparison
from workbench.measure.context import RunContext
from workbench.measure.paired import has_verdict
from workbench.measure.profiling import Profiler
from workbench.measure.results import Comparison
from workbench.measure.statistics import FEWEST_PAIRS

NOTHING_TO_COMPARE = (
    "This gate has nothing to compare, so it could never fail. Give it an earlier version "
    "(--against), a change of knobs (--set), or another model or dataset (--base-model, "
    "--base-dataset)."
)


@dataclass(frozen=True, repr=False)
class Gate(Result):
    """A comparison, the `percent` of speed that it may lose, and whether training may change."""

    comparison: Comparison
    percent: float | None
    fail_if_different: bool = False

    @property
    def failed(self) -> bool:
        """Whether the job failed, a larger loss is established, or training is not the same."""
        is_too_slow = _is_too_slow(self.comparison, self.percent) is True
        return self.comparison.verdict == "failed" or is_too_slow or self._is_too_different

    def to_dict(self) -> dict[str, Any]:
        """Return the comparison as a dict, with the outcome under "gate" if there is a limit."""
        document = self.comparison.to_dict()
        if self._is_judged:
            limits = {"percent": self.percent, "fail_if_different": self.fail_if_different}
            document["gate"] = {**limits, "failed": self.failed}
        return document

    def __str__(self) -> str:
        result = self.comparison
        parts = [str(result), "" if result.is_of_versions else result.diff]
        if result.equivalence and not result.is_of_versions:
            parts.insert(1, sentences.of_equivalence(result.equivalence))
        if self._is_judged:
            outcome = "fails" if self.failed else "passes"
            parts.append(f"The gate {outcome}: {', and '.join(self._reasons())}.")
        return "\n\n".join(filter(None, parts))

    def _reasons(self) -> Iterator[str]:
        """Yield the limits that are broken, or all of them if none is."""
        too_slow = _is_too_slow(self.comparison, self.percent)
        if self.percent is not None and (too_slow or not self.failed):
            states = {True: "established", False: "ruled out"}
            state = "neither established nor ruled out" if too_slow is None else states[too_slow]
            yield f"a loss of more than {self.percent:g}% of the speed is {state}"
        if self.fail_if_different and (self._is_too_different or not self.failed):
            verdicts = {"same": "training is the same", "differs": "training differs"}
            yield verdicts.get(self._training, "training is not shown to be the same")

    @property
    def _training(self) -> str:
        return self.comparison.equivalence.verdict if self.comparison.equivalence else "unchecked"

    @property
    def _is_too_different(self) -> bool:
        return self.fail_if_different and self._training != "same"

    @property
    def _is_judged(self) -> bool:
        has_limit = self.percent is not None or self.fail_if_different
        return has_limit and self.comparison.verdict != "failed"


def checked_percent(name: str, percent: Any) -> float | None:
    percent = optional(name, Number(or_zero=True), percent)
    if percent is not None and percent >= 100:
        raise WorkbenchError(f"{name} takes a number from 0 to 99. Received: {percent}.")
    return percent


def compare_to_limit(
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
    base = job
    if base_parts:
        base = job.with_other(**base_parts)
        base.refresh(context)
    plans = base.plan(before, context), job.plan(after, context)
    if not base_parts and plans[0].script.same_code(plans[1].script):
        raise WorkbenchError(f"Both versions run the same code. {NOTHING_TO_COMPARE}")
    result = JobComparison(context, *plans, enough=until_decided(percent)).measure(
        seconds, Profiler()
    )
    versions = {part: (base.name_of(part), job.name_of(part)) for part in base_parts}
    return replace(result, changes={**versions, **result.changes})


def until_decided(percent: float | None) -> Callable[[Comparison], bool]:
    """Return the rule by which measuring ends."""
    return has_verdict if percent is None else lambda x: _is_too_slow(x, percent) is not None


def _is_too_slow(result: Comparison, percent: float | None) -> bool | None:
    """Whether the slowdown is over `percent`. None while that is open, or the verdict is."""
    _, low, high = result._gain
    has_pairs = result.is_of_versions or result._rounds or result.pairs >= FEWEST_PAIRS
    if percent is None or low is None or high is None or not has_pairs:
        return None
    if low >= (floor := 1 - percent / 100):
        return False
    return True if high < floor and result.verdict in ("slower", "same") else None
