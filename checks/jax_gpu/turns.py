"""Whether short, suspended turns give the ratio of unbroken runs, and equal jobs come out equal."""

import contextlib
import math
import time
from collections.abc import Iterator
from typing import Any

from checks.jax_gpu.process import BATCH, JobProcess
from workbench.measure import statistics

BLOCK_SECONDS, MOST_PAIRS, UNBROKEN_SECONDS = 0.07, 100, 2.0
DIFFERENCES = {
    "bfloat16": ("bfloat16", BATCH, 1.0),
    "batch / 8": ("float32", BATCH // 8, 1.0),
    "idle for 10%": ("float32", BATCH, 0.9),
    "idle for 75%": ("float32", BATCH, 0.25),
}


def paired(before: JobProcess, after: JobProcess, duty: float = 1.0, least: int = 0) -> dict:
    """AB BA until there is a verdict, and at least `least` pairs."""
    arms: list[tuple[JobProcess, float, list]] = [(before, 1.0, []), (after, duty, [])]
    for job, share, _ in arms:
        job.timing(BLOCK_SECONDS / 2, share)
    for pair in range(MOST_PAIRS):
        for job, share, blocks in arms[:: 1 if pair % 2 else -1]:
            blocks.append(job.timing(BLOCK_SECONDS, share))
        found = statistics.estimate(arms[0][2], arms[1][2])
        if found.verdict != "unresolved" and found.pairs >= least:
            break
    return {name: getattr(found, name) for name in ("verdict", "speedup", "low", "high", "pairs")}


def unbroken(before: JobProcess, after: JobProcess, duty: float) -> float:
    order = [(before, 1.0), (after, duty), (after, duty), (before, 1.0)]
    rates = [
        examples / seconds
        for examples, seconds in (j.timing(UNBROKEN_SECONDS, d) for j, d in order)
    ]
    return math.sqrt(rates[1] * rates[2] / rates[0] / rates[3])


def ratios() -> Iterator[dict[str, Any]]:
    with JobProcess() as before:
        before.start()
        for name, (dtype, batch, duty) in DIFFERENCES.items():
            # One at a time: a job keeps what autotuning took, up to 36 GB on an H100.
            with JobProcess() as after:
                after.start(dtype, batch)
                yield {
                    "change": name,
                    "paired": [paired(before, after, duty) for _ in range(3)],
                    "unbroken": unbroken(before, after, duty),
                }


def identical(seconds: float) -> Iterator[dict[str, Any]]:
    """Fresh pairs of one job, which warm up at once and one at a time by turns."""
    deadline, number = time.monotonic() + seconds, 0
    with contextlib.ExitStack() as stack:
        upcoming = [stack.enter_context(JobProcess()) for _ in range(2)]
        while time.monotonic() < deadline:
            first, second = upcoming
            upcoming = [stack.enter_context(JobProcess()) for _ in range(2)]  # these only import
            at_once, dtype = number % 2 == 0, ("float32", "bfloat16")[number // 2 % 2]
            with first, second:
                began = time.monotonic()
                if at_once:
                    first.begin(dtype)
                    second.begin(dtype)
                    started = [first.result(), second.result()]
                else:
                    started = [first.start(dtype), second.start(dtype)]
                yield {
                    "at_once": at_once,
                    "dtype": dtype,
                    "warm_up_seconds": time.monotonic() - began,
                    "kernels": [each["kernels"] for each in started],
                    **paired(first, second),
                    "step_seconds": [_step_seconds(first), _step_seconds(second)],
                }
            number += 1


def _step_seconds(job: JobProcess) -> float:
    block = job.call("block", seconds=0.3)
    return block["busy"] / block["steps"]
