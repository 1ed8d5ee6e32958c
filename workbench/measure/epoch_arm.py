"""An arm whose blocks are epochs of a user's script, with their validation and callbacks."""

from collections.abc import Sequence
from dataclasses import replace

from workbench.jobs.plan import Plan
from workbench.measure.accounting import with_start
from workbench.measure.arm import Arm
from workbench.outline.parts import INPUT, STEPS
from workbench.runtime import requests
from workbench.runtime.protocol import Block
from workbench.workers.worker import OnWait, Worker

TRAINING_SECONDS = 0.12  # the least of an epoch that is run. The rest is projected.
WHOLE_SECONDS = 1.5  # alone, an epoch with no more than this left is run to its end


class EpochArm(Arm):
    """A block ends with its epoch, where no input is on its way for a pause to hide."""

    def begin(self, worker: Worker) -> None:
        """One at a time, since the time of the first epoch counts too."""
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
        return self._in_examples(block)

    def synthetic_blocks(self, count: int, seconds: float) -> list[Block]:
        blocks = super().synthetic_blocks(count, seconds)
        return [only_steps(self._in_examples(block)) for block in blocks]

    def _in_examples(self, block: Block) -> Block:
        """The worker counts batches."""
        size, counted = self.plan.batch_size, self.plan.examples
        examples = block.examples * size
        one_pass = counted is not None and abs(examples - counted) < size * self._steps_per_call
        return replace(block, examples=counted if counted and one_pass else examples)

    @property
    def _steps_per_call(self) -> int:
        return self.plan.config["steps_per_execution"]


def only_steps(block: Block) -> Block:
    """Without what an epoch spends around its steps."""
    if block.epoch is None:
        return with_start(block, 0.0)
    seconds = block.epoch.parts[STEPS] + block.epoch.parts.get(INPUT, 0.0)
    return replace(block, seconds=seconds, cpu_seconds=block.cpu_seconds * seconds / block.seconds)


def arm_for(plan: Plan, on_wait: OnWait, blocks: Sequence[Block] = ()) -> Arm:
    return (EpochArm if plan.script.timed_by_epoch else Arm)(plan, on_wait, blocks)
