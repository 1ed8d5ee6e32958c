"""Compares two recordings, part by part."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from workbench.equivalence import effects, examples, figures, order
from workbench.equivalence.findings import Aspect, Finding, Kind
from workbench.outline.code import Site
from workbench.outline.recording import LoopRecord, Reading, Recording

UNEVEN_VALIDATION = (
    "One version reads a part of the validation data once more than the rest, so their validation "
    "figures may differ a little."
)
Place = Callable[[Site], str]


def compare(
    old: Recording,
    new: Recording,
    nudged: Recording | None = None,
    rest_matters: bool = True,
    place: Place = str,
) -> list[Finding]:
    """Return how the second run differs from the first, and what could not be compared.

    Args:
        old: The original's run.
        new: The other version's, in lockstep with it.
        nudged: The original's again, with its weights moved by a rounding error before each step.
            Without it, a small gap is reported as one that may be rounding.
        rest_matters: Whether the edits bear on what the original did not reach, if it ended early.
        place: Words one of the original's lines for the user.
    """
    found = list(_in_endings(old, new, rest_matters, place))
    if any(each.differs for each in found) and new.error:
        return found
    for number, (before, after) in enumerate(zip(old.loops, new.loops, strict=False)):
        noisy = nudged.loops[number] if nudged and number < len(nudged.loops) else None
        found += [replace(x, loop=before.site) for x in _in_loop(before, after, noisy, new)]
    found += [*effects.in_outputs(old, new, nudged, place), *effects.in_files(old, new, nudged)]
    if new.ignored_seed and not old.ignored_seed:
        text = "each run gives different results: under XLA, tf.random ignores the script's seed."
        found.append(Finding(Aspect.STEP, text))
    if skipped := sum(loop.skipped_epochs for loop in old.loops if loop.has_own_code):
        text = f"The check ran the first and the last epochs, and skipped {skipped:,} between them."
        found.append(Finding(Aspect.RUN, text, Kind.REMARK))
    return found


def are_identical(old: Recording, new: Recording) -> bool:
    """Tell whether a seeded script would give the same results, to the last digit."""

    def digits(recording: Recording) -> list[object]:
        found: list[object] = [recording.draws]
        found += [{k: x.checksum for k, x in call.figures.items()} for call in recording.calls]
        for loop in recording.loops:
            found += [loop.random_states]
            found += [{k: x.checksum for k, x in each.items()} for each in loop.figures.values()]
        return found

    return digits(old) == digits(new) and _have_same_data(old, new)


def begin_alike(old: Recording, new: Recording) -> bool:
    """Tell whether two runs got the same batches, and each loop's first step the same loss."""
    firsts = (
        next(
            (
                (x["loss"], b.figures.get(at, {}).get("loss"))
                for at, x in a.figures.items()
                if "loss" in x
            ),
            None,
        )
        for a, b in zip(old.loops, new.loops, strict=False)
    )
    gaps = [figures.gap_between(*pair) for pair in firsts if pair]
    is_alike = bool(gaps) and max(gaps) < figures.LEAST["update"]
    return is_alike and old.error == new.error and _have_same_data(old, new)


def _have_same_data(old: Recording, new: Recording) -> bool:
    """Tell whether the loops got the very same batches, as far as both runs read them."""
    data = [
        pair
        for a, b in zip(old.loops, new.loops, strict=False)
        for pair in (*_same_epochs(a.train, b.train), *_same_epochs(a.validation, b.validation))
    ]
    return all(_is_same_data(*pair) for pair in data)


def are_out_of_step(old: Recording, new: Recording) -> bool:
    """Tell whether two runs may do the same work in loops that lockstep cannot pair."""
    before, after = ([(x.by_hand, len(x.epochs)) for x in run.loops] for run in (old, new))
    if before == after or not (before and after) or (new.error and not old.error):
        return False
    if {by_hand for by_hand, _ in before} != {by_hand for by_hand, _ in after}:
        return True
    epochs = [sum(n or 0 for loop in run.loops for n in loop.epochs) for run in (old, new)]
    return epochs[0] == epochs[1]


def _in_endings(
    old: Recording, new: Recording, rest_matters: bool, place: Place
) -> Iterator[Finding]:
    if new.error and failure_in(new.error) != failure_in(old.error):
        yield Finding(Aspect.RUN, f"the script fails.\n{new.error}")
    elif new.stopped and not old.stopped:
        yield Finding(Aspect.RUN, "the script does not end.")
    elif len(new.loops) != len(old.loops):
        yield Finding(
            Aspect.RUN, f"the script trains {len(new.loops)} times, and not {len(old.loops)}."
        )
    elif old.error or old.stopped:
        line = place(old.ended_at[0]) if old.ended_at else "its end"
        text = f"After training, the script was still running at {line}, and was stopped there."
        if old.error:
            text = f"With its loops shortened for the check, your unedited script fails at {line}."
        text += " The edits were not checked beyond that line"
        text += ", and they affect the code after it." if rest_matters else "."
        kind = Kind.UNCHECKED if rest_matters else Kind.UNCHECKED_ASIDE
        yield Finding(Aspect.RUN, f"{text}\n{old.error}" if old.error else text, kind)
    if old.unseen_fit:
        text = (
            f"The fit at {place(old.unseen_fit)} runs beside another loop, so it cannot be checked."
        )
        yield Finding(Aspect.STEP, text, Kind.UNCHECKED)


def _in_loop(
    old: LoopRecord, new: LoopRecord, nudged: LoopRecord | None, run: Recording
) -> Iterator[Finding]:
    if len(old.epochs) != len(new.epochs):
        yield Finding(
            Aspect.RUN, f"the script trains {len(new.epochs)} times, and not {len(old.epochs)}."
        )
    elif (pairs := [x for x in zip(old.epochs, new.epochs, strict=True) if x[0] != x[1]]) and all(
        pairs[0]
    ):
        yield Finding(
            Aspect.RUN, f"the script trains for {pairs[0][1]} epochs, and not {pairs[0][0]}."
        )
    yield from _in_data("training", old.train, new.train, run)
    passes = (list(map(examples.once_over, each.validation)) for each in (old, new))
    yield from _in_data("validation", next(passes), next(passes), run)
    for before, after in _same_epochs(old.validation, new.validation)[:1]:
        uneven = any(len(x.inputs) % len(examples.once_over(x).inputs) for x in (before, after))
        if uneven and len(before.inputs) != len(after.inputs):
            yield Finding(Aspect.EXAMPLES, UNEVEN_VALIDATION, Kind.REMARK)
    if new.has_other_inputs:
        text = (
            "the inputs have a different form, and the model computes something different from "
            "them."
        )
        yield Finding(Aspect.EXAMPLES, text)
    for name, (calls, batches) in old.batch_callbacks.items():
        now, of = new.batch_callbacks.get(name, (0, batches))
        if now * batches != calls * of:
            text = f"your callbacks are called {now:,} times for {of:,} batches, and not"
            yield Finding(Aspect.STEP, f"{text} {round(calls * of / batches):,}.")
    yield from figures.in_steps(old, new, nudged)
    yield from effects.in_promptness(old, new)
    yield from effects.in_callbacks(old.callbacks, new.callbacks)


def _in_data(
    name: str, old: Sequence[Reading], new: Sequence[Reading], run: Recording
) -> Iterator[Finding]:
    pairs = _same_epochs(old, new)
    if missing := [each for each in old if each.epoch not in {x.epoch for x in new}]:
        yield Finding(Aspect.EXAMPLES, f"epoch {missing[0].epoch.epoch} gets no {name} data.")
    if not pairs:
        return
    before, after = zip(*pairs, strict=True)
    alike = before[0].pipeline.stages == after[0].pipeline.stages
    if all(_is_same_data(a, b) and (alike or a.whole) for a, b in pairs):
        return
    for finding in (
        *examples.in_examples(name, before, after),
        *order.in_order(name, before, after),
    ):
        # Endless data has been read through all the same, if it has passed over its source twice.
        is_covered = 0 < 2 * run.largest_source <= sum(len(each.inputs) for each in after)
        if not (finding.kind is Kind.TOO_LONG and is_covered):
            yield finding


def _same_epochs(old: Sequence[Reading], new: Sequence[Reading]) -> list[tuple[Reading, Reading]]:
    others = {each.epoch: each for each in new if each.inputs}
    return [(each, others[each.epoch]) for each in old if each.epoch in others and each.inputs]


def _is_same_data(old: Reading, new: Reading) -> bool:
    """Tell whether the same batches came, as far as both were read."""
    columns = [(getattr(old, x), getattr(new, x)) for x in ("inputs", "labels", "batch_sizes")]
    if old.whole and new.whole:
        return all(a == b for a, b in columns)
    return old.length == new.length and all(a[: len(b)] == b[: len(a)] for a, b in columns)


def failure_in(error: str | None) -> str:
    """Return an error's last line without its numbers, which rounding or an address may change."""
    return re.sub(r"0x[0-9a-f]+|\d+\.\d+", "", (error or "").strip().rpartition("\n")[2])
