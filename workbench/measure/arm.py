"""One side of a comparison: a plan, the worker that runs it, and how it must be timed."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from workbench.jobs.plan import Plan
from workbench.measure.accounting import parts_from_steps, with_start
from workbench.outline.requests import Answer, Request
from workbench.runtime import requests
from workbench.runtime.protocol import Block, Failure, Started
from workbench.workers.stalls import SAMPLE_SECONDS, StallWatch
from workbench.workers.worker import OnWait, Worker

BLOCK_SECONDS = 0.07
STARVED_BLOCK_SECONDS = 0.5
PROBE_SECONDS = 0.05
STALLED = 0.1  # of the time
LONGEST_SETTLING_SECONDS = 8
SLOW_STEP_SECONDS = 0.5
CEILING_BLOCKS, CEILING_BLOCK_SECONDS = 4, 0.12


class Arm:
    """One side of a comparison, timed in blocks of whole steps."""

    sampled_seconds = 0.8  # of the block over which the machine's counters are read
    most_traced_steps = math.inf  # in one call

    def __init__(self, plan: Plan, on_wait: OnWait, blocks: Sequence[Block] = ()) -> None:
        self.plan = plan
        self.blocks = list(blocks)
        self.started: Started | None = None
        self.failed = False
        self.step_seconds = 0.0
        # The time between batches, for a pipeline whose waits would go on while it is suspended.
        self.gap: float | None = None
        self._on_wait = on_wait

    def begin(self, worker: Worker) -> None:
        self.worker = worker
        worker.script_key = self.plan.script.key
        worker.send(requests.Start(self.plan.script))

    def await_start(self) -> None:
        self.started = self._blamed(lambda: self.worker.result(self._on_wait))
        self.worker.suspend()

    def settle(self) -> None:
        """Run unsuspended until steady, and find out whether short blocks would be fair."""
        assert self.started
        began, self.gap = time.monotonic(), None
        gap = self._waiting_gap()
        if gap is not None and self.call(requests.WorksAhead(gap)):
            self.gap = gap
            block = self._run_until_steady()
            if block.input_seconds is not None and block.input_seconds < 0.02 * block.seconds:
                self.gap = None  # input keeps up anyway, so a head start changes nothing
        else:
            block = self.block(BLOCK_SECONDS / 2)
        for _ in range(2 * len(self.plan.script.tasks)):  # queues fill, and the pace is found
            block = self.block(BLOCK_SECONDS)
        self.step_seconds = (block.seconds - block.start_seconds) / block.steps
        settling = time.monotonic() - began
        self.started = replace(
            self.started, warmup=replace(self.started.warmup, settle_seconds=settling)
        )

    @property
    def epoch_start(self) -> float:
        """The wait for each epoch's first batch, where it is long. Blocks bear their share."""
        return self.started.epoch_start if self.started else 0.0

    @property
    def can_time_pipeline(self) -> bool:
        """Whether the pipeline can be timed without the model.

        One that starts slowly would empty its buffer, and take that long to fill it again.
        """
        return not self.epoch_start

    def _waiting_gap(self) -> float | None:
        """Return the time between batches, if the pipeline spends some of it waiting."""
        if not self.can_time_pipeline:
            return None
        probe, stalled = self.pipeline_alone(PROBE_SECONDS)
        if not (probe.cpu_seconds < 0.8 * probe.seconds if stalled is None else stalled > STALLED):
            return None
        probe, _ = self.pipeline_alone(4 * PROBE_SECONDS)  # its buffers are empty by now
        return probe.seconds / probe.steps

    def block(self, seconds: float, whole: bool = False) -> Block:
        """Train for about `seconds`, and return the timing.

        `whole` prefers a whole epoch to a projected one, where blocks are epochs.
        """
        if self.gap is None:
            block = self._blamed(lambda: self.worker.block(seconds, self._on_wait))
        else:
            seconds = max(seconds, STARVED_BLOCK_SECONDS)
            block = self.call(requests.TimeStarvedBlock(seconds, self.gap))
        self._check_loss(block)
        if self.started and block.compile_seconds:
            warmup = self.started.warmup
            warmup = replace(warmup, compile_seconds=warmup.compile_seconds + block.compile_seconds)
            self.started = replace(self.started, warmup=warmup)
        if self.epoch_start and self.plan.examples:
            return with_start(block, self.epoch_start * block.examples / self.plan.examples)
        return block

    def epoch(self) -> tuple[dict[str, float], int | None]:
        """Return the seconds of each part of an epoch, and its number of steps if that is known."""
        if not (examples := self.plan.total_examples):
            return {}, None
        steps = math.ceil(examples / self.plan.config["batch_size"])
        return parts_from_steps(self.blocks, examples), steps

    def ceiling_ratios(self, real: Block) -> list[float]:
        """Time some blocks on synthetic data, and return their speed over that of a real one."""
        count = 1 if self.step_seconds > SLOW_STEP_SECONDS else CEILING_BLOCKS
        blocks = self.call(requests.TimeSynthetic(count, CEILING_BLOCK_SECONDS))
        return [block.rate / real.rate for block in blocks]

    def _check_loss(self, block: Block) -> None:
        if block.loss is not None and not math.isfinite(block.loss):
            self.failed = True
            raise Failure(
                f"The loss became {'NaN' if math.isnan(block.loss) else 'infinite'}. Lower "
                "learning_rate, turn amp off, or check the inputs and labels.",
                "diverged",
            )

    def pipeline_alone(self, seconds: float, drain: bool = False) -> tuple[Block, float | None]:
        """Time the pipeline without the model. Also return the share of that time it stalled."""
        watch = StallWatch(self.worker, self._on_wait)
        self.worker.send(requests.TimePipeline(seconds, drain), then_suspend=True)
        return self._blamed(lambda: self.worker.result(watch, SAMPLE_SECONDS)), watch.share

    def call(self, request: Request[Answer]) -> Answer:
        return self._blamed(lambda: self.worker.call(request, self._on_wait))

    def _run_until_steady(self) -> Block:
        """Run blocks until two agree, since AUTOTUNE takes seconds to choose its readers."""
        deadline, last = time.monotonic() + LONGEST_SETTLING_SECONDS, self.block(0)
        while True:
            block = self.block(0)
            change = block.rate / last.rate
            if abs(change - 1) < 0.05 or time.monotonic() > deadline:
                return block
            last = block

    def _blamed(self, action: Callable[[], Answer]) -> Answer:
        try:
            return action()
        except Failure:
            self.failed = True
            raise
