"""An arm whose blocks are epochs of a user's script, with their validation and callbacks."""

import time
from collections.abc import Sequence
from dataclasses import replace

from workbench.jobs.plan import Plan
from workbench.measure.accounting import epoch_parts, training_seconds, with_stalls, with_start
from workbench.measure.arm import CEILING_BLOCK_SECONDS, CEILING_BLOCKS, Arm
from workbench.outline.script import Script
from workbench.outline.user_script import UserScript
from workbench.runtime import requests
from workbench.runtime.protocol import Block
from workbench.workers.worker import OnWait, Worker

TRAINING_SECONDS = 0.12  # the least of an epoch that is run. The rest is projected.
WHOLE_SECONDS = 1.5  # alone, an epoch with no more than this left is run to its end
CEILING_SECONDS = 1.0  # no further turn begins after this


class EpochArm(Arm):
    """One side of a comparison, timed in epochs.

    A block ends with its epoch, where no input is on its way for a pause to hide.
    """

    sampled_seconds = 0.3
    most_traced_steps = 8  # more make a trace that takes seconds to write and to read
    can_time_pipeline = False

    def begin(self, worker: Worker) -> None:
        """Start the worker and wait for it, since the time of the first epoch counts too."""
        super().begin(worker)
        super().await_start()

    def await_start(self) -> None:
        pass

    def settle(self) -> None:
        pass

    def block(self, seconds: float, whole: bool = False) -> Block:
        seconds = max(seconds, TRAINING_SECONDS)
        block = self.call(requests.TimeEpoch(seconds, WHOLE_SECONDS if whole else seconds))
        self._check_loss(block)
        # A projection takes the last batch to be as large as the others.
        known, projected = self.plan.examples, block.epoch and not block.epoch.whole
        if known and projected and 0 < block.examples - known < block.examples / block.steps:
            return replace(block, examples=known)
        return block

    def epoch(self) -> tuple[dict[str, float], int | None]:
        assert self.started and self.started.first_epoch
        return epoch_parts(with_stalls(self.blocks)[0]), self.started.first_epoch.steps

    def ceiling_ratios(self, real: Block) -> list[float]:
        """Time real and synthetic data in turns, which is fair since epochs begin unbuffered."""
        outline = self.plan.outline
        if outline and [stage.kind for stage in outline.train] == ["arrays"]:
            return []  # there is no pipeline to take away
        ratios, deadline = list[float](), time.monotonic() + CEILING_SECONDS
        for _ in range(CEILING_BLOCKS):
            if not (blocks := self.call(requests.TimeSynthetic(1, CEILING_BLOCK_SECONDS))):
                break
            ratios.append(only_steps(blocks[0]).rate / real.rate)
            if time.monotonic() > deadline:
                break
            real = only_steps(self.block(CEILING_BLOCK_SECONDS))
        return ratios


ARMS: dict[type[Script], type[Arm]] = {Script: Arm, UserScript: EpochArm}


def only_steps(block: Block) -> Block:
    """Return the block without what an epoch spends around its steps."""
    if block.epoch is None:
        return with_start(block, 0.0)
    seconds = training_seconds(block)
    return replace(block, seconds=seconds, cpu_seconds=block.cpu_seconds * seconds / block.seconds)


def arm_for(plan: Plan, on_wait: OnWait, blocks: Sequence[Block] = ()) -> Arm:
    """Return an arm that speaks to the kind of worker which runs the plan's script."""
    return ARMS[type(plan.script)](plan, on_wait, blocks)
