"""The learning-rate range test, and the loss curves that show what its suggestion is worth."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from workbench.common.drawing import Result
from workbench.jobs.plan import Plan
from workbench.measure.context import RunContext
from workbench.measure.results import Comparison
from workbench.runtime import requests
from workbench.runtime.protocol import FailureKind
from workbench.studies.losses import arms_for, loss_curve

LOWEST, HIGHEST, RANGE_STEPS = 1e-5, 10.0, 80
CURVE_STEPS = 40
FEWEST_LOSSES = 10
SMOOTHING = 0.04  # the kernel's width, as a share of the steps


@dataclass(frozen=True, repr=False)
class RangeTest(Result):
    """The loss at rising learning rates.

    `suggestion` is the valley: where the loss has made two thirds of its fall.
    """

    rates: tuple[float, ...] = ()
    losses: tuple[float, ...] = ()
    suggestion: float | None = None
    steepest: float | None = None
    valley: float | None = None
    minimum_over_10: float | None = None
    diverged: bool = False
    error: str | None = None
    error_kind: FailureKind | None = None

    def __str__(self) -> str:
        if self.error_kind == "stopped":
            return str(self.error)
        if self.error:
            return f"The range test failed. {self.error}"
        return (
            f"Suggested learning rate: {self.suggestion:g} (the valley). Steepest descent: "
            f"{self.steepest:g}. Minimum / 10: {self.minimum_over_10:g}."
        )


@dataclass(frozen=True, repr=False)
class LearningRateComparison(Comparison):
    """A comparison of throughput, with both loss curves from the same weights and data."""

    range_test: RangeTest = RangeTest()
    loss_before: tuple[float, ...] = ()
    loss_after: tuple[float, ...] = ()


def range_test(context: RunContext, plan: Plan, steps: int = RANGE_STEPS) -> RangeTest:
    rates = np.geomspace(LOWEST, HIGHEST, steps).tolist()
    with context.device_lock(timing=False, scripts=[plan.script]):
        context.monitor.report("warming", "Running the range test")
        request = requests.TryRates(plan.script, rates)
        losses = context.with_room(lambda: arms_for(context, plan)[0].call(request))
    return read_range(rates[: len(losses)], losses, diverged=len(losses) < steps)


def with_loss_curves(
    context: RunContext, result: Comparison, test: RangeTest
) -> LearningRateComparison:
    before, after = (loss_curve(context, plan, CURVE_STEPS) for plan in result._plans)
    old, new = (float(np.mean(curve[-CURVE_STEPS // 4 :])) for curve in (before, after))
    remark = (
        f"A learning rate changes the loss, not the speed: after {CURVE_STEPS} steps it is "
        f"{new:.3g} at {test.suggestion:g}, against {old:.3g} at "
        f"{result.before.config['learning_rate']:g}."
    )
    return LearningRateComparison(
        **{**vars(result), "remark": remark},
        range_test=test,
        loss_before=tuple(before),
        loss_after=tuple(after),
    )


def keeping_curves(longer: Comparison, earlier: Comparison) -> Comparison:
    if isinstance(earlier, LearningRateComparison):
        return replace(earlier, **{**vars(longer), "remark": earlier.remark})
    return longer


def read_range(rates: Sequence[float], losses: Sequence[float], diverged: bool) -> RangeTest:
    test = RangeTest(tuple(rates), tuple(losses), diverged=diverged)
    if len(losses) < FEWEST_LOSSES:
        error = f"The loss diverged even at a rate of {LOWEST:g}. Check the inputs and labels."
        return replace(test, error=error, error_kind="diverged")
    curve = smoothed(losses)
    lowest = int(np.argmin(curve))
    if lowest < FEWEST_LOSSES // 2:
        error = "The loss fell at no rate. Check that the model has weights to train."
        return replace(test, error=error, error_kind="error")
    # By depth, since the level stretch at tiny rates would drag a midpoint towards them.
    top = float(curve[:lowest].max())
    above = np.nonzero(curve[: lowest + 1] >= top - 2 / 3 * (top - curve[lowest]))[0]
    valley = _rounded(rates[above[-1]])
    return replace(
        test,
        suggestion=valley,
        steepest=_rounded(rates[int(np.argmin(np.gradient(curve)[: lowest + 1]))]),
        valley=valley,
        minimum_over_10=_rounded(rates[lowest] / 10),
    )


def smoothed(losses: Sequence[float]) -> np.ndarray:
    """Return a centred mean of the losses. A running one would lag, and suggest too high a rate."""
    values = np.asarray(losses, dtype=float)
    # A diverged tail would otherwise bury the minimum just before it.
    values = np.minimum(values, values[0] + abs(values[0]))
    steps = np.arange(len(values))
    weights = np.exp(-0.5 * ((steps[:, None] - steps) / max(1, SMOOTHING * len(values))) ** 2)
    return weights @ values / weights.sum(axis=1)


def _rounded(rate: float) -> float:
    return round(rate, 1 - math.floor(math.log10(rate)))
