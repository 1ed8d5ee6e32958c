"""Measuring for tests that share the machine: short windows, and timings that are made up.

`python -m tests.timing` is the command line with short windows.
"""

import contextlib
import random
from dataclasses import replace
from unittest import mock

from workbench.measure import arm, paired, profiling, rounds, single, whole_run
from workbench.studies.inference import study
from workbench.workers import worker

SHORT_WINDOWS = {
    single: {"SHORTEST_SECONDS": 0.2, "LONGEST_SECONDS": 0.4},
    paired: {"USUAL_SECONDS": 1, "RESTART_BLOCK_SECONDS": 0.1},
    profiling: {"PIPELINE_SECONDS": 0.05},
    arm: {"CEILING_BLOCK_SECONDS": 0.02},
    arm.Arm: {"sampled_seconds": 0.3},
    whole_run: {"QUICK_SECONDS": 0},
    rounds: {"USUAL_ROUNDS": 1},
    study: {"TRAIN_SECONDS": 1},
    worker: {"STACK_SECONDS": 5},  # a wait for an answer, which other load makes longer
}
STEP_SECONDS, INPUT_SECONDS = 0.001, 0.002


def shorten_windows():
    """Measure no longer than it takes to go through each stage. Closing the result undoes it."""
    patches = contextlib.ExitStack()
    for owner, constants in SHORT_WINDOWS.items():
        patches.enter_context(mock.patch.multiple(owner, **constants))
    return patches


def make_up_timings():
    """Train for real, but report the same time for any step, and a third of it with a cache.

    So a larger batch or a cache is "faster" under any load. Closing the result undoes it.
    """
    train, noise = arm.Arm.block, random.Random(0)

    def block(self, *arguments, **options):
        real = train(self, *arguments, **options)
        waited = 0.0 if self.plan.config["cache"] else real.steps * INPUT_SECONDS
        seconds = real.steps * STEP_SECONDS * noise.uniform(0.98, 1.02) + waited
        return replace(real, seconds=seconds, cpu_seconds=seconds, input_seconds=waited)

    patches = contextlib.ExitStack()
    patches.enter_context(mock.patch.object(arm.Arm, "block", block))
    return patches


if __name__ == "__main__":
    from workbench.cli import main

    with shorten_windows():
        raise SystemExit(main())
