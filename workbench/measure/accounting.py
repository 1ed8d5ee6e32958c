"""Where one loop's time goes: what is paid once, and what is paid in each epoch."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from workbench.outline.parts import (
    CACHE_FILL,
    COMPILING,
    EPOCH_START,
    INPUT,
    SET_UP,
    STEPS,
    VALIDATION,
)
from workbench.outline.whole_run import LONGEST_STALL
from workbench.runtime.protocol import Block, FirstEpoch, Warmup

MEAN_STALL = 1 / math.log(2) - 1  # of an iterator's age, over all phases of a doubling interval
UNEVEN = 1.25  # one epoch can outlast the others by this factor for no reason
ALIKE = 1.4  # two timings of one wait can differ by this factor


@dataclass(frozen=True)
class Account:
    """The time of an epoch, and the parts of the loop's first run."""

    epoch_seconds: float | None = None
    breakdown: Mapping[str, float] | None = None
    notes: tuple[str, ...] = ()


def training_seconds(block: Block) -> float:
    """Return the seconds of the steps and their input, without an epoch's other parts."""
    if block.epoch is None:
        return block.seconds
    return block.epoch.parts[STEPS] + block.epoch.parts.get(INPUT, 0.0)


def epoch_parts(blocks: Sequence[Block]) -> dict[str, float]:
    """Return the mean seconds of each part of an epoch."""
    parts: dict[str, float] = defaultdict(float)
    for block in blocks:
        for name, seconds in block.epoch.parts.items() if block.epoch else ():
            parts[name] += seconds / len(blocks)
    return dict(parts)


def account_for(first: FirstEpoch | None, blocks: Sequence[Block]) -> Account:
    """Account for a run from its first epoch and its timed ones.

    Where the number of epochs is not known, the breakdown is of a run of one.
    """
    parts = epoch_parts(blocks)
    if first is None or first.steps is None or not parts:
        return Account()
    epoch, notes = sum(parts.values()), []
    once = {SET_UP: first.set_up, COMPILING: max(0.0, first.excess - parts[EPOCH_START])}
    if first.whole and not first.fills_cache:  # of few calls, even a typical one may have compiled
        once[COMPILING] = max(once[COMPILING], first.seconds - UNEVEN * epoch)
    if first.fills_cache:
        once[CACHE_FILL] = max(0.0, first.seconds - once[COMPILING] - epoch)
    breakdown = once | {name: seconds * (first.epochs or 1) for name, seconds in parts.items()}
    if not all(block.epoch and block.epoch.whole for block in blocks):
        notes.append("Throughput is projected from an epoch's start, its end and some steps.")
    return Account(epoch, breakdown, tuple(notes))


def parts_from_steps(blocks: Sequence[Block], examples: int | None) -> dict[str, float]:
    """Return the parts of an epoch of this many examples, from blocks of steps."""
    if not (blocks and examples):
        return {}
    scale = examples / max(1, sum(block.examples for block in blocks))
    start = scale * sum(block.start_seconds for block in blocks)
    waits = [b.input_seconds - b.start_seconds for b in blocks if b.input_seconds is not None]
    parts = {EPOCH_START: start, INPUT: scale * sum(waits)}
    parts[STEPS] = scale * sum(block.seconds for block in blocks) - sum(parts.values())
    return {name: seconds for name, seconds in parts.items() if seconds > 0}


def account_from_steps(warmup: Warmup, blocks: Sequence[Block], examples: int | None) -> Account:
    """Account for a run of one epoch, from blocks of steps."""
    if not (parts := parts_from_steps(blocks, examples)):
        return Account()
    once = {SET_UP: warmup.build_seconds, COMPILING: warmup.compile_seconds}
    if warmup.cache_fill_seconds:
        once[CACHE_FILL] = warmup.cache_fill_seconds
    return Account(sum(parts.values()), once | parts)


def with_start(block: Block, seconds: float) -> Block:
    """Return the block with `seconds` as its share of the wait for an epoch's first batch."""
    more = seconds - block.start_seconds
    waited = None if block.input_seconds is None else block.input_seconds + more
    return replace(block, seconds=block.seconds + more, input_seconds=waited, start_seconds=seconds)


def _with_one_start(arms: Sequence[Sequence[Block]]) -> Sequence[Sequence[Block]]:
    """Give all arms the same wait for an epoch's first batch, if theirs are alike.

    Each arm timed that wait only once, so a small difference between them is noise.
    """
    each = [arm[0].start_seconds / max(1, arm[0].examples) for arm in arms if arm]
    if not each or not 0 < max(each) < ALIKE * min(each):
        return arms
    mean = sum(each) / len(each)
    return [[with_start(block, mean * block.examples) for block in arm] for arm in arms]


def with_stalls(*arms: Sequence[Block]) -> list[list[Block]]:
    """Return each arm's blocks, plus the time that tf.data should lose as it ends iterators.

    Its autotuning thread wakes at doubling intervals. If it misses the signal to end, as it often
    does on few cores, the epoch waits for the next waking. That is too erratic to time in a few
    short epochs. So only its frequency is counted, over all arms, and its mean length is added.
    """
    seen = [stall for arm in arms for each in arm if each.epoch for stall in each.epoch.stalls]
    share = MEAN_STALL * sum(seen) / len(seen) if seen else 0.0
    return [[_stalled(block, share) for block in arm] for arm in _with_one_start(arms)]


def _stalled(block: Block, share: float) -> Block:
    if not (block.epoch and block.epoch.stalls):
        return block
    parts = dict(block.epoch.parts)
    ages = [parts.get(VALIDATION, 0.0)]
    if block.epoch.rebuilds:
        ages.append(parts[STEPS] + parts.get(INPUT, 0.0))
    lost = share * sum(min(age, LONGEST_STALL) for age in ages)
    parts[EPOCH_START] += lost
    return replace(block, seconds=block.seconds + lost, epoch=replace(block.epoch, parts=parts))
