"""Time to accuracy: two configurations train in turns, an epoch each, over several seeds."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any

from workbench.common.drawing import Result
from workbench.errors import WorkbenchError
from workbench.jobs.plan import Plan
from workbench.knobs.checklist import changes_between
from workbench.knobs.step.multiple_of_8 import effective_batch_size
from workbench.knobs.values import Integer, Number, Text, checked, optional
from workbench.measure import sentences
from workbench.measure.arm import Arm
from workbench.measure.context import RunContext, may_be_collision
from workbench.measure.results import with_cause
from workbench.runtime import requests
from workbench.runtime.protocol import Failure, FailureKind, Stopped
from workbench.studies.losses import arms_for

ENDLESS_EPOCH_STEPS = 100
ACCURACY = "accuracy"
LOWER_IS_BETTER = re.compile(
    r"loss|error|entropy|divergence|hinge|poisson|logcosh|perplexity|false_"
    r"|(^|_)(r?ms|ma|map|msl)e$"
)
STRETCH_SECONDS = 10  # of a long epoch, so that it is not taken for a hang
ONE_AT_A_TIME = (
    "The two jobs cannot be loaded together, so each run was trained alone, one after the other. "
    "A change in the machine's load then affects only one of them."
)


@dataclass(frozen=True)
class Rules:
    """A race's target, and how long and how often each side trains."""

    accuracy: float | None
    seeds: int
    epochs: int
    seconds: float | None  # of training, for each side and seed
    price_per_hour: float | None
    metric: str | None = None  # by default the job's accuracy, or else its loss

    @classmethod
    def checked(
        cls, accuracy: Any, seeds: Any, epochs: Any, seconds: Any, price: Any, metric: Any = None
    ) -> "Rules":
        metric = optional("metric", Text(), metric)
        target = optional("accuracy", Number(positive=metric is None), accuracy)
        if metric is None and target is not None and target > 1:
            raise WorkbenchError(f"accuracy is a share, such as 0.5. Received: {accuracy!r}.")
        return cls(
            target,
            checked("seeds", Integer(1), seeds),
            checked("epochs", Integer(1), epochs),
            optional("seconds", Number(), seconds),
            optional("price_per_hour", Number(), price),
            metric,
        )


@dataclass(frozen=True)
class Curve:
    """One seed's score after each epoch, and the training time up to then."""

    seed: int
    seconds: tuple[float, ...] = ()
    accuracies: tuple[float, ...] = ()
    diverged: bool = False
    examples: int = 0  # trained on in all
    metric: str = ACCURACY  # which `accuracies` holds

    def time_to(self, accuracy: float) -> float:
        sign, scores = _sign(self.metric), zip(self.seconds, self.accuracies, strict=True)
        return next((s for s, score in scores if sign * score >= sign * accuracy), math.inf)


def _sign(metric: str) -> int:
    """Return 1 for a metric where higher is better, and -1 where lower is."""
    return -1 if LOWER_IS_BETTER.search(metric) else 1


def score_text(metric: str, score: float) -> str:
    return f"{score:.0%}" if metric.endswith(ACCURACY) else f"{score:.3g}"


@dataclass(frozen=True)
class Runner:
    """One side's results.

    `seconds` and `cost` are medians over the seeds, or None if not reached.
    """

    config: Mapping[str, Any]
    curves: tuple[Curve, ...] = ()
    seconds: float | None = None
    cost: float | None = None
    reached: int = 0  # seeds
    wins: int = 0
    best_accuracy: float | None = None


@dataclass(frozen=True, repr=False)
class Race(Result):
    """The time that two configurations took to reach a score.

    `winner` is "before" or "after" if the race was finished, and that side won every run.
    """

    before: Runner
    after: Runner
    accuracy: float | None = None
    winner: str | None = None
    changes: Mapping[str, tuple[Any, Any]] = field(default_factory=dict)
    error: str | None = None
    notes: tuple[str, ...] = ()
    error_kind: FailureKind | None = None
    metric: str = ACCURACY  # of which `accuracy` is the target
    seeds: int | None = None  # that were asked for. After Stop, fewer have curves.

    def __str__(self) -> str:
        subject, seeds = sentences.subject(self.changes), len(self.before.curves)
        if not seeds:
            return f"{subject}: the race has no result. {self.error or sentences.STOPPED}"
        outcome = {
            "after": f"reached the target first in {seeds} of {seeds} runs",
            "before": f"reached the target last in {seeds} of {seeds} runs",
            None: f"no clear winner; reached the target first in {self.after.wins} of {seeds} "
            f"runs, and last in {self.before.wins}",
        }[self.winner]
        if self.seeds and seeds < self.seeds:
            outcome = f"unfinished, after {seeds} of {self.seeds} runs; first in {self.after.wins}"
        assert self.accuracy is not None
        target = score_text(self.metric, self.accuracy)
        lines = [f"{subject}, to {target} {self.metric}: {outcome}."]
        for name, runner in (("Before", self.before), ("After", self.after)):
            lines.append(f"{name}: {_describe(runner, self.metric)}.")
        return "\n".join(filter(None, [*lines, self.error, *self.notes]))


def run_race(context: RunContext, plans: Sequence[Plan], rules: Rules, first_seed: int) -> Race:
    """Race two plans with each seed. After Stop or a failure, the finished seeds still count."""
    finished: list[list[Curve]] = []
    alone = False
    try:
        for number in range(rules.seeds):
            heat = _Heat(context, plans, rules, first_seed + number, number)
            if not alone:
                try:
                    finished.append(heat.in_turns())
                    continue
                except Failure as failure:
                    if not may_be_collision(failure, plans[0].script):
                        raise
            finished.append(heat.one_at_a_time())
            alone = True
    except Failure as failure:
        return with_cause(_judged(plans, finished, rules, alone), context.explained(failure))
    except Stopped:
        pass
    return _judged(plans, finished, rules, alone)


@dataclass(frozen=True)
class _Heat:
    """Both sides' runs with one seed."""

    context: RunContext
    plans: Sequence[Plan]
    rules: Rules
    seed: int
    number: int

    def in_turns(self) -> list[Curve]:
        return self._train(self.plans, done=0)

    def one_at_a_time(self) -> list[Curve]:
        curves: list[Curve] = []
        order = 1 if self.number % 2 else -1  # so that drift does not always favour one side
        for plan in self.plans[::order]:
            self.context.pool.release_all()
            curves += self._train([plan], done=len(curves))
        return curves[::order]

    def _train(self, plans: Sequence[Plan], done: int) -> list[Curve]:
        """Train the plans in turns, an epoch each. `done` sides have had their run already."""
        context, rules, first = self.context, self.rules, self.plans[0]
        label = f"Racing: seed {self.number + 1} of {rules.seeds}"
        part = context.part(label, (self.number + done / 2) / rules.seeds)
        examples = first.examples or ENDLESS_EPOCH_STEPS * effective_batch_size(first.config)
        curves, owed = [Curve(self.seed) for _ in plans], [0 for _ in plans]
        with part.device_lock(scripts=[plan.script for plan in plans]):
            arms = arms_for(part, *plans)
            for arm in arms:
                ramp = {"ramp_epochs": rules.epochs // 2} if arm.plan.config["progressive"] else {}
                arm.call(requests.EnterRace(arm.plan.script, self.seed, ramp, rules.metric))
            for epoch in range(rules.epochs):
                for index, arm in list(enumerate(arms))[:: 1 if epoch % 2 else -1]:
                    if not _is_over(curves[index], rules):
                        curves[index], owed[index] = _trained_on(
                            arm, curves[index], owed[index] + examples, rules, context
                        )
                sides = done + len(plans) * (epoch + 1) / rules.epochs
                context.monitor.report("studying", label, (self.number + sides / 2) / rules.seeds)
        return curves


def _trained_on(
    arm: Arm, curve: Curve, owed: int, rules: Rules, context: RunContext
) -> tuple[Curve, int]:
    """Train on the examples owed, and validate. Return the longer curve, and what is still owed."""
    seconds, seen = max(curve.seconds, default=0.0), 0
    while owed > 0 and (left := (rules.seconds or math.inf) - seconds) > 0:
        context.monitor.check()
        block = arm.call(requests.RaceOn(owed, min(left, STRETCH_SECONDS)))
        if block.loss is not None and not math.isfinite(block.loss):
            return replace(curve, diverged=True), owed
        seconds, seen = seconds + block.seconds, seen + block.examples
        owed = 0 if block.epoch else owed - block.examples  # a whole epoch is one, however long
    if not seen:  # one large step has covered this epoch too
        return curve, owed
    metric, score = arm.call(requests.Validate())
    times, scores = (*curve.seconds, seconds), (*curve.accuracies, score)
    return Curve(curve.seed, times, scores, examples=curve.examples + seen, metric=metric), owed


def _is_over(curve: Curve, rules: Rules) -> bool:
    reached = rules.accuracy is not None and curve.time_to(rules.accuracy) < math.inf
    out_of_time = max(curve.seconds, default=0.0) >= (rules.seconds or math.inf)
    return reached or out_of_time or curve.diverged


def _judged(plans: Sequence[Plan], finished: list[list[Curve]], rules: Rules, alone: bool) -> Race:
    changes = changes_between(plans[0].config, plans[1].config)
    if not finished:
        return Race(Runner(plans[0].config), Runner(plans[1].config), changes=changes)
    curves = list(zip(*finished, strict=True))
    scored = [curve for arm in curves for curve in arm if curve.accuracies]
    metric = scored[0].metric if scored else rules.metric or ACCURACY
    sign = _sign(metric)
    # With the sign, so that more is better. A run that diverged at once has the worst score seen.
    worst = min((sign * score for curve in scored for score in curve.accuracies), default=0.0)
    best = [
        [max((sign * score for score in curve.accuracies), default=worst) for curve in arm]
        for arm in curves
    ]
    target, notes = rules.accuracy, list(plans[1].notes)
    if alone:
        notes.append(ONE_AT_A_TIME)
    if target is None:
        target = sign * max(map(min, best))
        notes.append(f"The target is the best {metric} that one version reached with every seed.")
    times = [[curve.time_to(target) for curve in arm] for arm in curves]
    runners = []
    for own in (0, 1):
        seconds = median(times[own]) if median(times[own]) < math.inf else None
        runner = Runner(
            plans[own].config,
            curves[own],
            seconds,
            cost=seconds and rules.price_per_hour and seconds / 3600 * rules.price_per_hour,
            reached=sum(time < math.inf for time in times[own]),
            wins=sum(a < b for a, b in zip(times[own], times[1 - own], strict=True)),
            best_accuracy=sign * median(best[own]),
        )
        runners.append(runner)
    named = zip(("before", "after"), runners, strict=True)
    winner = next((name for name, runner in named if runner.wins == rules.seeds), None)
    return Race(
        runners[0],
        runners[1],
        target,
        winner,
        changes,
        notes=tuple(notes),
        metric=metric,
        seeds=rules.seeds,
    )


def _describe(runner: Runner, metric: str) -> str:
    seeds = len(runner.curves)
    assert runner.best_accuracy is not None
    text = f"not reached; its best was {score_text(metric, runner.best_accuracy)}"
    if runner.seconds is not None:
        text = f"a median {runner.seconds:.1f} s of training"
    if runner.cost is not None:
        text += f", which costs {runner.cost:.2g}"
    if 0 < runner.reached < seeds:
        text += f" (reached with {runner.reached} of {seeds} seeds)"
    if diverged := sum(curve.diverged for curve in runner.curves):
        text += f"; the loss diverged with {diverged} of {seeds} seeds"
    return text
