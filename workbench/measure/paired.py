"""The paired experiment: two configurations take turns until the answer is known."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from workbench.jobs.plan import Plan
from workbench.knobs.checklist import changes_between
from workbench.measure import sentences, statistics
from workbench.measure.accounting import with_stalls
from workbench.measure.arm import BLOCK_SECONDS, Arm
from workbench.measure.conditions import Conditions, drift_warnings, storage_warnings
from workbench.measure.context import RunContext, may_be_collision
from workbench.measure.epoch_arm import arm_for
from workbench.measure.profiling import Profiler, with_peak_memory
from workbench.measure.results import (
    Comparison,
    Run,
    not_measured,
    run_from_blocks,
    timings,
    with_cause,
)
from workbench.measure.single import notes_on
from workbench.runtime.protocol import Block, Failure, Stopped
from workbench.workers.worker import OnWait

USUAL_SECONDS = 15
PLAIN_GAIN = 1.5
# Slow steps get longer by default: the time for this many pairs, up to a limit.
USUAL_PAIRS, LONGEST_SECONDS = 10, 120
RESTART_BLOCK_SECONDS, RESTART_PAIRS = 1.5, 12
BY_RESTART = (
    "The two jobs do not fit in memory together, or both want one port or device, so they were "
    "restarted for each measurement. That is slower, and noisier."
)
EXCLUSIVE = (
    "The GPU's compute mode allows only one process, so the two jobs were restarted for each "
    "measurement. That is slower, and noisier."
)
UNLIKE_COUNTS = (
    "The size of a batch can be seen in only one of the two versions, so their speeds cannot be "
    "compared. Loop over the batches themselves, or pass them to the step."
)
RESTART_TIME = (
    "The two jobs cannot be loaded together, so they are restarted for each measurement. A result "
    "needs about {least:.0f} s. Measuring ends by {most:.0f} s."
)
STARVED = (
    "The pipeline waits for storage or a timer, so it was timed over long stretches, each "
    "starting with empty buffers."
)


log = logging.getLogger(__name__)


def has_verdict(result: Comparison) -> bool:
    return result.verdict != "unresolved"


def is_plain(result: Comparison) -> bool:
    """Whether a gain is beyond any noise, before there are pairs enough for an interval."""
    return result.pairs >= 3 and (result.speedup or 1.0) > PLAIN_GAIN


def lasting(seconds: float) -> Callable[[Comparison], bool]:
    """Return a stopping rule that measures for `seconds`, and so narrows the interval."""
    return lambda result: (
        result.seconds >= seconds
        and result.pairs > statistics.FEWEST_PAIRS
        and sentences.is_bounded(result.low, result.high)
    )


class PairedComparison:
    """Times two plans in alternating blocks, and gives the verdict."""

    def __init__(
        self,
        context: RunContext,
        before: Plan,
        after: Plan,
        earlier: Comparison | None = None,
        enough: Callable[[Comparison], bool] | None = None,
        arm: Callable[[Plan, OnWait, Sequence[Block]], Arm] = arm_for,
    ) -> None:
        """Prepare both sides. The pairs of `earlier` are kept, and added to until `enough`."""
        self._context, self._monitor = context, context.monitor
        blocks = earlier._blocks if earlier else ((), ())
        self._arms = (
            arm(before, context.on_wait, blocks[0]),
            arm(after, context.on_wait, blocks[1]),
        )
        self._seconds = earlier.seconds if earlier else 0.0
        continued = earlier is not None and earlier.verdict != "unresolved"
        self._enough = enough or (lasting(math.inf) if continued else has_verdict)
        self.by_restart = False
        self._warnings: list[str] = []
        self._diff = after.script.diff_from(before.script)

    @property
    def trainable_weights(self) -> int:
        """The number of trainable weights on the first side, once that has run."""
        started = self._arms[0].started
        return started.trainable_weights if started else 0

    def measure(
        self,
        seconds: float | None,
        profiler: Profiler | None = None,
        explain: Callable[[Comparison], Comparison] = lambda result: result,
    ) -> Comparison:
        with self._context.device_lock(scripts=[arm.plan.script for arm in self._arms]):
            try:
                self._time(seconds)
            except Failure as failure:
                result = self._failed(failure)
                if profiler and result.after.error:
                    profiler.lessons.add(result)
                return result
            result = explain(self._result(final=True))
            log.debug("%s", result.sentence)
            self._monitor.report("verdict", result.sentence, comparison=result)
            if profiler:
                profiler.lessons.add(result)
            after = self._profiled(self._arms[1], result.after, profiler)
            before = self._profiled(self._arms[0], result.before, profiler)
        warnings = dict.fromkeys(result.warnings + before.warnings + after.warnings)
        return replace(result, before=before, after=after, warnings=tuple(warnings))

    def _time(self, seconds: float | None) -> None:
        kept = len(self._arms[0].blocks)
        try:
            self._context.warm_up(self._arms)
            length = max(BLOCK_SECONDS, *(arm.step_seconds for arm in self._arms))
            conditions = Conditions([pid for arm in self._arms for pid in arm.worker.pids])
            self._take_turns(lambda arm: arm.block(length), seconds)
            self._warnings += conditions.warnings()
        except Failure as failure:
            if not may_be_collision(failure, self._arms[0].plan.script):
                raise
            self.by_restart = True
            for arm in self._arms:
                arm.failed = False
                del arm.blocks[kept:]
            self._take_turns(self._block_alone, seconds)

    def _take_turns(self, block_of: Callable[[Arm], Block], seconds: float | None) -> None:
        began, already, pairs = time.monotonic(), self._seconds, 0
        message = "Measuring"
        while True:
            # AB BA AB BA: steady drift, and whatever going second is worth, cancel out.
            order = self._arms[:: 1 if len(self._arms[0].blocks) % 2 else -1]
            try:
                blocks = [block_of(arm) for arm in order]
            except Stopped:
                if not self._arms[0].blocks:
                    raise
                return
            if len({arm.started.counts_steps for arm in order if arm.started}) > 1:
                raise Failure(UNLIKE_COUNTS)
            for arm, block in zip(order, blocks, strict=True):
                arm.blocks.append(block)
            pairs, spent = pairs + 1, time.monotonic() - began
            self._seconds = already + spent
            if self.by_restart and pairs == 1:
                # Loading takes most of the time, so the usual limit would allow too few pairs.
                seconds = seconds or max(USUAL_SECONDS, RESTART_PAIRS * spent)
                message = RESTART_TIME.format(least=statistics.FEWEST_PAIRS * spent, most=seconds)
                self._context.notify([message])
            usual = min(max(USUAL_SECONDS, USUAL_PAIRS * spent / pairs), LONGEST_SECONDS)
            ceiling = seconds or usual
            result = self._result(final=False)
            self._monitor.report("timing", message, spent / ceiling, result)
            if self._enough(result) or self._monitor.stopped or spent * (1 + 1.5 / pairs) > ceiling:
                return

    def _block_alone(self, arm: Arm) -> Block:
        self._load_alone(arm)
        return arm.block(RESTART_BLOCK_SECONDS)

    def _load_alone(self, arm: Arm) -> None:
        self._context.pool.release_all()  # even its own, so that every block has a new process
        try:
            self._context.warm_up([arm])
        except Failure:
            arm.failed = True
            raise

    def _profiled(self, arm: Arm, run: Run, profiler: Profiler | None) -> Run:
        if profiler is None:
            return with_peak_memory(run, arm)
        reload = (lambda: self._load_alone(arm)) if self.by_restart else None
        return profiler.add_to(run, arm, self._context, reload)

    def _result(self, final: bool) -> Comparison:
        before, after = self._arms
        old, new = with_stalls(before.blocks, after.blocks)
        estimate = statistics.estimate(timings(old), timings(new))
        low, high = statistics.bounded(estimate.low, estimate.high)
        result = Comparison(
            self._run(before, old[estimate.dropped :]),
            self._run(after, new[estimate.dropped :]),
            verdict=estimate.verdict,
            speedup=estimate.speedup,
            low=low,
            high=high,
            seconds=self._seconds,
            pairs=len(before.blocks),
            changes=changes_between(before.plan.config, after.plan.config),
            diff=self._diff,
        )
        return self._explained(result, estimate) if final else result

    def _explained(self, result: Comparison, estimate: statistics.Estimate) -> Comparison:
        before, after = self._arms
        notes, warnings = notes_on(after), self._context.warnings + self._warnings
        warnings += self._context.held_back()
        warnings += storage_warnings(after.plan.config, after.blocks)
        if self.by_restart:
            notes.append(EXCLUSIVE if self._context.hardware.gpu_exclusive else BY_RESTART)
        if before.gap or after.gap:
            notes.append(STARVED)
        if estimate.drifting:
            warnings.append(
                "The speed-up was still drifting, so one version has not finished warming up."
            )
        elif estimate.dropped:
            notes.append(
                f"The first {estimate.dropped} pairs of measurements are left out as warm-up."
            )
        else:
            warnings += drift_warnings(after.blocks) or drift_warnings(before.blocks)
        unresolved = estimate.verdict == "unresolved"
        return replace(
            result,
            remark=sentences.what_more_time_buys(estimate, self._seconds) if unresolved else "",
            notes=tuple(notes),
            warnings=tuple(warnings),
            _plans=(before.plan, after.plan),
            _blocks=(tuple(before.blocks), tuple(after.blocks)),
        )

    def _run(self, arm: Arm, blocks: list[Block]) -> Run:
        return run_from_blocks(arm.plan, blocks, self._context.hardware.cores, arm.started)

    def _failed(self, failure: Failure) -> Comparison:
        before, after = self._arms
        failure = self._context.explained(failure)
        result = replace(
            not_measured(before.plan.config, after.plan.config, failure), diff=self._diff
        )
        if after.failed or not before.failed:
            return result
        return replace(
            result,
            before=with_cause(result.before, failure),
            after=Run(after.plan.config),
            error=f"The job fails without this change. {failure}",
        )


def unchanged_comparison(before: Plan, after: Plan) -> Comparison:
    """Return the verdict "same" for a change that renders the same script."""
    return Comparison(
        Run(before.config, unit=before.unit, source=before.source),
        Run(after.config, unit=after.unit, source=after.source),
        verdict="same",
        speedup=1.0,
        low=1.0,
        high=1.0,
        changes=changes_between(before.config, after.config),
        remark="There was nothing to measure.",
    )
