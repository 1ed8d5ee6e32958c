"""Compares how two runs mix their examples, and which of them share a batch."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from workbench.equivalence import samples
from workbench.equivalence.findings import Aspect, Finding
from workbench.outline.recording import Reading

Epochs = Sequence[Reading]
MANY_RUNS = 50  # with fewer, such as shuffled files, one epoch's distance is mostly chance
FEW_RUNS = 8
LEAST_DISTANCE_SHARE, LEAST_DISTANCE_SHARE_BY_CHANCE = 0.6, 0.25
LEAST_REGROUPED = 0.3
FULL_DISTANCE = 1 / 3  # between two places drawn at random
ERRORS = 6


class Mixing(NamedTuple):
    """How one epoch's order follows from another's."""

    distance: float  # that an example moves, as a share of the epoch
    runs: int  # stretches of examples that still follow one another
    together: float  # the share of a batch's pairs that share a batch again, beyond chance


def in_order(name: str, old: Epochs, new: Epochs) -> Iterator[Finding]:
    """Yield how the order and the batches differ. Only training depends on their being mixed."""
    if name == "training" and all(x.whole and len(x.batch_sizes) == 1 for x in (*old, *new)):
        return  # a step is the same in any order of its batch, and its size is the examples' count
    if name == "training" and _are_shuffled_as_asked(old, new):
        before, after = (max(x for each in side for x in each.batch_sizes) for side in (old, new))
        if before == after:
            yield from itertools.islice(_in_batch_labels(old, new), 1)
            return
    checks = [_in_fixed_order(name, old, new)]
    if name == "training":
        sizes = [Counter(x for each in side for x in each.batch_sizes) for side in (old, new)]
        usual = [max(each) for each in sizes]
        if usual[0] != usual[1]:
            yield Finding(Aspect.BATCHES, f"a batch has {usual[1]} examples, and not {usual[0]}.")
        else:
            checks.append(_in_batch_labels(old, new))
        checks.append(_in_mixing(old, new, same_size=usual[0] == usual[1]))
    yield from itertools.islice(itertools.chain(*checks), 1)


def _are_shuffled_as_asked(old: Epochs, new: Epochs) -> bool:
    """Tell whether the second is shuffled in full, where the first asked Keras for that."""
    mixings = _mixings(new)
    if not (old[0].pipeline.asks_shuffle and mixings):
        return False
    return (
        max(each.distance for each in mixings) > LEAST_DISTANCE_SHARE * FULL_DISTANCE
        and fmean(each.together for each in mixings) < LEAST_REGROUPED
    )


def _in_fixed_order(name: str, old: Epochs, new: Epochs) -> Iterator[Finding]:
    """An order that is the same in each epoch may be relied on, as by labels kept elsewhere."""
    if len(old) < 2:
        return
    for column, form in (("labels", 1), ("inputs", 0)):
        fixed, *later = (getattr(each, column) for each in old)
        if old[0].forms[form] != new[0].forms[form] or not all(
            _starts_alike(fixed, x) for x in later
        ):
            continue
        for each in (getattr(reading, column) for reading in new):
            same_examples = samples.are_kept(fixed, each).mean() > 0.9
            if same_examples and not _starts_alike(fixed, each):
                yield Finding(Aspect.ORDER, f"the {name} examples come in a different order.")


def _starts_alike(a: Sequence[int], b: Sequence[int]) -> bool:
    return a[: len(b)] == b[: len(a)]


def _in_mixing(old: Epochs, new: Epochs, same_size: bool) -> Iterator[Finding]:
    before, after = _mixings(old), _mixings(new)
    if not (before and after):
        yield from _in_label_order(old, new)
        return
    far, near = (max(each.distance for each in side) for side in (before, after))
    old_runs, new_runs = (max(each.runs for each in side) for side in (before, after))
    if far and not near:
        yield Finding(Aspect.ORDER, "every epoch gets its examples in the same order.")
    many = min(old_runs, new_runs) >= MANY_RUNS
    least = LEAST_DISTANCE_SHARE if many else LEAST_DISTANCE_SHARE_BY_CHANCE
    if near < least * far and new_runs >= FEW_RUNS:
        text = (
            f"an example's position moves by {near:.1%} of an epoch between epochs, and not "
            f"{far:.1%}"
        )
        yield Finding(Aspect.ORDER, f"the data is less well shuffled: {text}.")
    was, now = (fmean(each.together for each in side) for side in (before, after))
    if same_size and now - was > LEAST_REGROUPED:
        yield Finding(
            Aspect.ORDER, "every epoch gets the same batches, instead of newly drawn ones."
        )
    elif same_size and was - now > LEAST_REGROUPED:
        yield Finding(Aspect.ORDER, "examples that stayed in one batch are now spread over others.")


def _mixings(epochs: Epochs) -> list[Mixing]:
    found = (_mixing(a, b) for a, b in itertools.combinations(epochs[:4], 2))
    return [each for each in found if each]


def _mixing(first: Reading, second: Reading) -> Mixing | None:
    """Return None unless enough examples can be told apart, by their inputs or their labels."""
    was, now = max(
        (samples.positions(getattr(first, x), getattr(second, x)) for x in ("inputs", "labels")),
        key=lambda places: len(places[0]),
    )
    if len(was) < max(FEW_RUNS, 0.1 * len(second.inputs)):
        return None
    ranks = np.argsort(np.argsort(was))
    old, new = (samples.batch_numbers(x.batch_sizes)[at] for x, at in ((first, was), (second, now)))
    again = samples.pairs_within(old, new) / max(samples.pairs_within(old), 1)
    chance = samples.pairs_within(new) / math.comb(len(new), 2)
    return Mixing(
        float(abs(was - now).mean()) / len(second.inputs),
        1 + int((np.diff(ranks) != 1).sum()),
        (again - chance) / (1 - chance) if chance < 1 else 0.0,
    )


def _in_label_order(old: Epochs, new: Epochs) -> Iterator[Finding]:
    """Where augmentation hides which example is which, the labels still show a lost shuffle."""

    def same_place(epochs: Epochs) -> float:
        pairs = itertools.pairwise(each.labels for each in epochs)
        return fmean(a == b for first, second in pairs for a, b in zip(first, second, strict=False))

    if len(old) > 1 and same_place(new) > 0.99 > same_place(old) + 0.05:
        yield Finding(Aspect.ORDER, "every epoch gets its examples in the same order.")


def _in_batch_labels(old: Epochs, new: Epochs) -> Iterator[Finding]:
    """Compare how often two examples of one batch have the same label."""
    if old[0].forms[1] != new[0].forms[1]:
        return
    before, after = _label_agreements(old), _label_agreements(new)
    if min(len(before), len(after)) < FEW_RUNS:
        return
    error = math.sqrt(sum(each.var(ddof=1) / len(each) for each in (before, after)))
    was, now = before.mean(), after.mean()
    if abs(was - now) > max(ERRORS * error, 0.2 * max(was, now), 0.01):
        text = f"two examples of a batch share their label {now:.0%} of the time, and not {was:.0%}"
        yield Finding(Aspect.ORDER, f"the batches are mixed differently: {text}.")


def _label_agreements(epochs: Epochs) -> np.ndarray:
    shares = []
    for reading in epochs:
        ends = itertools.accumulate(reading.batch_sizes)
        for size, end in itertools.islice(zip(reading.batch_sizes, ends, strict=True), 500):
            if size > 1:
                counts = Counter(reading.labels[end - size : end]).values()
                shares.append(sum(math.comb(n, 2) for n in counts) / math.comb(size, 2))
    return np.array(shares)
