"""Compares which examples two runs' epochs hold: their values, their labels, and how fresh."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from workbench.equivalence import samples
from workbench.equivalence.findings import Aspect, Finding, Kind
from workbench.outline.recording import Reading

Epochs = Sequence[Reading]
ERRORS = 4.5  # standard errors
LEAST_STALER = 0.05  # of an epoch
ROUNDING = 1e-5
LEAST_CONFLICTS = 3
MANY_PASSES = 4
VALUES = ("projections", "means", "spreads")
COLUMNS = ("inputs", "labels", *VALUES, "sums", "alignments")


def in_examples(name: str, old: Epochs, new: Epochs) -> Iterator[Finding]:
    """Yield how the examples differ. The epochs are the same ones in both."""
    whole = all(each.whole for each in (*old, *new))
    if whole and (found := _in_numbers(name, old, new)):
        yield found
        if found.aspect is not Aspect.BATCHES:
            return
    checks = [_in_freshness(name, old, new)]
    if whole and not found:
        checks.append(_in_repeated_examples(name, old, new))
    if old[0].forms == new[0].forms:
        checks += [_in_pairing(name, old, new), _in_values(name, old, new)]
    elif whole and not found:
        checks.append(_in_padded(name, old, new))
    yield from itertools.islice(itertools.chain(*checks), 1)


def once_over(reading: Reading) -> Reading:
    """Return the first pass, if a reading is several passes over the same examples.

    After many, the last may be a part of one: its examples then count only a little more.
    """
    counts = Counter(_pairs(reading))
    passes = math.gcd(*counts.values())
    if passes < 2 and (fewest := min(counts.values(), default=0)) >= MANY_PASSES:
        passes = fewest if all(n % fewest <= n // fewest for n in counts.values()) else 1
    if passes < 2 or not reading.whole:
        return reading
    once = {pair: n // passes for pair, n in counts.items()}
    count = sum(once.values())
    ends = [0, *(end for end in itertools.accumulate(reading.batch_sizes) if end < count), count]
    columns = {name: getattr(reading, name)[:count] for name in COLUMNS}
    first = replace(
        reading, batch_sizes=tuple(b - a for a, b in itertools.pairwise(ends)), **columns
    )
    return first if Counter(_pairs(first)) == once else reading


def _in_padded(name: str, old: Epochs, new: Epochs) -> Iterator[Finding]:
    """Where most inputs are only padded to another length, find those that have lost values."""
    if not _all_equal([Counter(each.sums) for each in old]) or old[0].pipeline.draws:
        return
    kept = samples.are_kept(old[0].sums, new[0].sums)
    if 0.5 < kept.mean() < 1:
        share = f"{int((1 - kept).sum()):,} of {len(kept):,}"
        yield Finding(
            Aspect.EXAMPLES, f"{share} {name} inputs are cut short, or have other values."
        )


def _in_numbers(name: str, old: Epochs, new: Epochs) -> Finding | None:
    counts = [len(each.inputs) for each in old]
    # A random filter keeps another number in each epoch.
    by_chance = (
        ERRORS * math.sqrt(max(counts)) if old[0].pipeline.draws and old[0].length is None else 0
    )
    spread = max(by_chance, 2 * (max(counts) - min(counts)))
    for before, after in zip(old, new, strict=True):
        if (missing := abs(len(before.inputs) - len(after.inputs))) > spread:
            within_a_batch = missing <= max(*before.batch_sizes, *after.batch_sizes)
            numbers = f"{len(after.inputs):,}, and not {len(before.inputs):,}"
            aspect = Aspect.BATCHES if within_a_batch else Aspect.EXAMPLES
            return Finding(aspect, f"an epoch's {name} examples number {numbers}.")
    return None


def _in_repeated_examples(name: str, old: Epochs, new: Epochs) -> Iterator[Finding]:
    """Where each of the original's epochs holds the same examples, so must the other's."""
    same_inputs, same_labels = (a == b for a, b in zip(old[0].forms, new[0].forms, strict=True))
    # One epoch cannot show that Python draws, or that a stage picks. Under a global seed, a map's
    # draws start over in each epoch, and so they may not show either.
    may_draw = old[0].pipeline.draws or (len(old) == 1 and old[0].pipeline.may_vary)
    same_examples = _all_equal([Counter(each.inputs) for each in old])
    are_masks = len(old[0].alignments) > 0
    if same_labels and not (may_draw and (are_masks or len(old) == 1)):
        is_sample = old[0].pipeline.may_vary and (may_draw or not same_examples)
        if _labels_differ(old, new, is_sample):
            yield Finding(Aspect.EXAMPLES, f"the {name} labels or their weights differ.")
    for each in new if same_inputs and same_examples and not may_draw else ():
        if Counter(each.inputs) != Counter(old[0].inputs) and not _within_rounding(old[0], each):
            yield Finding(Aspect.EXAMPLES, f"the {name} examples differ.")


def _labels_differ(old: Epochs, new: Epochs, is_sample: bool) -> bool:
    """Tell whether an epoch's labels are further from the original's than its own are apart."""
    own = min((_shared_labels(a, b) for a, b in itertools.pairwise(old)), default=1.0)
    count = len(old[0].batch_sizes) if old[0].alignments else len(old[0].labels)
    by_chance = ERRORS / math.sqrt(2 * count) if is_sample or own < 1 else 0.0
    return any(_shared_labels(a, b) < own - by_chance for a, b in zip(old, new, strict=True))


def _shared_labels(first: Reading, second: Reading) -> float:
    return float(samples.are_kept(first.labels, second.labels).mean())


def _all_equal(values: Sequence[object]) -> bool:
    return all(each == values[0] for each in values)


def _within_rounding(old: Reading, new: Reading) -> bool:
    """Tell whether the examples of each label have nearly the same values."""
    same_labels, scale = old.forms[1] == new.forms[1], _scale(old)

    def ordered(reading: Reading, column: str) -> np.ndarray:
        values = np.asarray(getattr(reading, column))
        return values[np.lexsort([values, np.asarray(reading.labels)] if same_labels else [values])]

    if len(old.inputs) != len(new.inputs):
        return False
    gaps = [abs(ordered(old, x) - ordered(new, x)).max() for x in VALUES]
    return bool(max(gaps) <= ROUNDING * scale)


def _scale(reading: Reading) -> float:
    return float(np.nan_to_num(np.hypot(reading.means, reading.spreads)).mean())


def _in_pairing(name: str, old: Epochs, new: Epochs) -> Iterator[Finding]:
    """Find inputs that have come apart from their labels or masks."""
    inputs = {each for reading in old for each in reading.inputs}
    pairs = {each for reading in old for each in _pairs(reading)}
    known, is_endless = [], _draws_endlessly(old)
    for reading in new:
        again = [pair for pair in _pairs(reading) if pair[0] in inputs]
        # Two examples that are alike may meet the same draw, so a few matches prove nothing.
        if 2 * len(again) >= len(reading.inputs) or not is_endless:
            known += again
    conflicts = sum(pair not in pairs for pair in known)
    # Where the original itself gives an input several labels, some are new by chance.
    labels_vary = len(pairs) > len(inputs)
    by_chance = 0.0
    if labels_vary:
        seen = Counter(each for reading in old for each in _pairs(reading))
        repeated = Counter(each for reading in old for each in reading.inputs)
        once = sum(n == 1 and repeated[pair[0]] > 1 for pair, n in seen.items())
        by_chance = 3 * len(known) * once / sum(n for n in repeated.values() if n > 1)
    if conflicts >= LEAST_CONFLICTS + by_chance:
        share = f"{conflicts:,} of {sum(len(each.inputs) for each in new):,}"
        yield Finding(Aspect.EXAMPLES, f"{share} {name} inputs come with another label or mask.")
    if all(len(each.alignments) == len(each.inputs) for each in (*old, *new)):
        before, after = (np.concatenate([x.alignments for x in side]) for side in (old, new))
        worse = (after < before.min() - 0.02).sum() * min(1.0, len(before) / len(after))
        if worse >= samples.OUTLIERS or _are_unlike(old, new, "alignments", 1.0):
            yield Finding(Aspect.EXAMPLES, f"the {name} masks no longer fit their images as well.")


def _draws_endlessly(epochs: Epochs) -> bool:
    """Tell whether inputs are drawn, and recur only where the draws start over, unlike flips."""
    kept = (samples.are_kept(a.inputs, b.inputs).mean() for a, b in itertools.pairwise(epochs))
    return epochs[0].pipeline.draws and all(each in (0, 1) for each in kept)


def _pairs(reading: Reading) -> Iterator[tuple[int, int]]:
    return zip(reading.inputs, reading.labels, strict=True)


def _in_values(name: str, old: Epochs, new: Epochs) -> Iterator[Finding]:
    """Where examples are drawn at random, their values must at least be spread alike."""
    for before, after in zip(old, new, strict=True):
        if any(_are_unlike([before], [after], x, _scale(before)) for x in VALUES):
            text = f"the {name} inputs of epoch {before.epoch.epoch} have different values."
            yield Finding(Aspect.EXAMPLES, text)


def _are_unlike(old: Epochs, new: Epochs, column: str, scale: float) -> bool:
    values, counts = [], []
    for side in (old, new):
        found = np.nan_to_num(np.concatenate([getattr(each, column) for each in side]))
        values.append(np.round(found / (scale or 1.0) + 0.000123, 3))  # so that no tie is split
        sizes = [size for each in side for size in each.batch_sizes]
        counts.append(samples.independent_count(values[-1], sizes))
    return samples.are_unlike(values[0], values[1], (counts[0], counts[1]))


def _in_freshness(name: str, old: Epochs, new: Epochs) -> Iterator[Finding]:
    """Find examples that come again, where the original augments or samples them anew."""
    errors = []
    for later, column in itertools.product(range(1, len(old)), ("inputs", "labels")):
        (before, old_error), (after, new_error) = (
            _kept_share(side[later - 1], side[later], column) for side in (old, new)
        )
        errors.append(error := ERRORS * math.hypot(old_error, new_error))
        if after - before > max(LEAST_STALER, error):
            first, second = (old[at].epoch for at in (later - 1, later))
            epochs = f"epoch {second.epoch} repeats {after:.0%} of epoch {first.epoch}'s"
            if first.call != second.call:
                epochs = f"call {second.call + 1} repeats {after:.0%} of call {first.call + 1}'s"
            what = "their augmentation or sampling is frozen"
            text = f"{epochs} {name} {column}, and not {before:.0%}: {what}."
            yield Finding(Aspect.FRESHNESS, text)
    # Endless data may pass over its source several times in one reading.
    count = min(sum(len(each.inputs) for each in side) for side in (old, new))
    distinct = [len({*[x for each in side for x in each.inputs][:count]}) for side in (old, new)]
    if distinct[0] > 100 and distinct[1] < 0.5 * distinct[0]:
        numbers = (
            f"{distinct[1]:,} of {count:,} {name} inputs are distinct, and not {distinct[0]:,}"
        )
        yield Finding(Aspect.FRESHNESS, f"{numbers}: their augmentation or sampling is frozen.")
    is_other = old[0].pipeline.stages != new[0].pipeline.stages
    # A cache of tf.data is dropped unless it is filled, so it shows only in whole epochs.
    is_blind = old[0].pipeline.is_tf_data or min(errors, default=0.0) > 0.5
    if is_other and is_blind and not all(each.whole for each in (*old, *new)):
        text = f"an epoch of the {name} data takes too long to read and compare."
        yield Finding(Aspect.FRESHNESS, text, Kind.TOO_LONG)


def _kept_share(earlier: Reading, later: Reading, column: str) -> tuple[float, float]:
    """Return the share of an epoch that the one before held too, with its standard error."""
    kept = samples.are_kept(getattr(earlier, column), getattr(later, column))
    count, share = samples.independent_count(kept, later.batch_sizes), float(kept.mean())
    if earlier.whole or share == 1:
        return share, math.sqrt(share * (1 - share) / count)
    if not earlier.length:
        return share, 1.0
    read = min(1.0, len(earlier.batch_sizes) / earlier.length)  # so only this share can show
    return min(1.0, share / read), math.sqrt(
        max(share * (1 - share), read * (1 - read)) / count
    ) / read
