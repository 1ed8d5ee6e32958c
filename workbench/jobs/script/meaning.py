"""Tells from two dry runs whether an edit has changed what a script does."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from workbench.common.losses import Tolerance, losses_agree
from workbench.outline.script_requests import DryRun, LoopRecord, Reading


@dataclass(frozen=True)
class Leeway:
    """What the knobs say that they change."""

    learning: bool = False  # the arithmetic, or the data
    data: bool = False  # the batches or the pixels
    inputs: bool = False  # the loop is given something made from them, such as features
    draws: bool = False  # a random map gives its draws to other examples


def differences(
    original: DryRun, edited: DryRun, leeway: Leeway
) -> Iterator[tuple[LoopRecord | None, str]]:
    """Yield each way in which the edited run differs, with the original's loop that shows it."""
    # A script may fail only because its loops were cut short. Then so may the edited one.
    if edited.error and _last_line(edited.error) != _last_line(original.error or ""):
        yield None, f"it fails.\n{edited.error}"
    elif edited.stopped_at and not original.stopped_at:
        yield None, f"it does not end, and was stopped at {edited.stopped_at}."
    elif len(edited.loops) != len(original.loops):
        yield None, f"it trains {len(edited.loops)} times, and not {len(original.loops)}."
    for old, new in zip(original.loops, edited.loops, strict=False):
        yield from ((old, found) for found in _in_loop(old, new, leeway))


def _in_loop(old: LoopRecord, new: LoopRecord, leeway: Leeway) -> Iterator[str]:
    yield from _in_data("training", old.train, new.train, leeway)
    yield from _in_data("validation", old.validation, new.validation, leeway)
    if _changed_by_callbacks(old) and _changed_by_callbacks(new) is False and not leeway.data:
        yield "your callbacks change the training data, and those changes no longer arrive."
    if new.batch_callback_calls != old.batch_callback_calls and not leeway.learning:
        yield (
            f"your callbacks are called after {new.batch_callback_calls} of the first batches, "
            f"and not {old.batch_callback_calls}."
        )
    if old.loss is None or new.loss is None or not math.isfinite(old.loss):
        return
    same_batches = old.train[:1] == new.train[:1] and old.validation[:1] == new.validation[:1]
    close = losses_agree([old.loss], [new.loss], Tolerance.OTHER_DRAWS)
    if not math.isfinite(new.loss) or (same_batches and not close and not leeway.learning):
        yield f"the loss of the first steps is {new.loss:.4g}, and not {old.loss:.4g}."


def _in_data(
    name: str, old: Sequence[Reading], new: Sequence[Reading], leeway: Leeway
) -> Iterator[str]:
    if len(new) < len(old):
        yield f"the {name} data runs out in epoch {len(new) + 1}."
    if len(old) < 2 or len(new) < 2:
        return
    whole = all(reading.whole for reading in (*old, *new))
    if whole:
        allowance = max(*old[0].batch_sizes, *new[0].batch_sizes) if leeway.data else 0
        for before, after in zip(old, new, strict=True):
            if abs(sum(before.batch_sizes) - sum(after.batch_sizes)) > allowance:
                counts = f"{sum(after.batch_sizes):,}, and not {sum(before.batch_sizes):,}"
                yield f"an epoch's {name} examples number {counts}."
                return
    augmented = _varies(old[0].inputs, old[1].inputs, whole)
    # Under a global seed, a map's draws start over in each epoch, so they may not show as varying.
    redrawn = leeway.draws and name == "training"
    if whole and not leeway.data:
        if not _varies(old[0].labels, old[1].labels, whole) and any(
            Counter(each.labels) != Counter(old[0].labels) for each in new
        ):
            yield f"the {name} labels or their weights differ."
        elif not (augmented or redrawn or leeway.inputs) and any(
            Counter(_pairs(each)) != Counter(_pairs(old[0])) for each in new
        ):
            yield f"the {name} examples differ."
    frozen = augmented and not _varies(new[0].inputs, new[1].inputs, whole)
    if frozen and not (leeway.inputs and leeway.data):
        what = "augmentation" if whole else "order or augmentation"
        yield f"every epoch gets the same {name} examples: their {what} is frozen."
    elif name == "training" and _reordered(old, augmented):
        if not _reordered(new, augmented):
            yield "every epoch gets its examples in the same order."
        elif whole and _regrouped(old, augmented) and not _regrouped(new, augmented):
            yield "every epoch gets the same batches, where they were drawn anew."


def _changed_by_callbacks(loop: LoopRecord) -> bool | None:
    if not (loop.afterwards and loop.train and loop.afterwards.whole and loop.train[0].whole):
        return None
    return Counter(_pairs(loop.afterwards)) != Counter(_pairs(loop.train[0]))


def _varies(first: Sequence[int], second: Sequence[int], whole: bool) -> bool:
    """Whether other examples come. From parts of epochs, only whether anything differs."""
    if whole:
        return Counter(first) != Counter(second)
    return any(a != b for a, b in zip(first, second, strict=False))


def _identities(reading: Reading, augmented: bool) -> Sequence[int]:
    """Return what tells examples apart: their inputs, or their labels if inputs are augmented."""
    return reading.labels if augmented else reading.inputs


def _reordered(readings: Sequence[Reading], augmented: bool) -> bool:
    first, second = (_identities(each, augmented) for each in readings)
    return _varies(first, second, whole=False)


def _regrouped(readings: Sequence[Reading], augmented: bool) -> bool:
    def batches(reading: Reading) -> Counter[tuple[int, ...]]:
        left = iter(_identities(reading, augmented))
        return Counter(
            tuple(sorted(each for _, each in zip(range(size), left, strict=False)))
            for size in reading.batch_sizes
        )

    return batches(readings[0]) != batches(readings[1])


def _pairs(reading: Reading) -> Iterator[object]:
    return (
        zip(reading.inputs, reading.labels, strict=True) if reading.labels else iter(reading.inputs)
    )


def _last_line(error: str) -> str:
    """Return an error's last line, without objects' addresses, which differ between runs."""
    return re.sub(r"0x[0-9a-f]+", "", error.strip().rpartition("\n")[2])
