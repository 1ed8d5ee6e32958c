"""Estimates a changed program's time from that of the original, and from their loops in pairs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from workbench.diagnostics.program_time import IMPORT, ProgramTime
from workbench.jobs.plan import Program
from workbench.measure.results import Comparison, Run
from workbench.measure.sentences import SMALLEST_ONE_OFF
from workbench.measure.statistics import FEWEST_PAIRS, SAME_WITHIN
from workbench.outline import parts
from workbench.outline.whole_run import Activity, Count, Event, Lines

# Two starts of one script differ by about this share of a cost that is paid once.
ONE_OFF_NOISE = 0.3
SMALLEST_COMPILING = 0.15  # seconds
SMALLEST_SHARE = 0.01  # of an epoch. A smaller part's own ratio is mostly noise.


@dataclass(frozen=True)
class ProgramGain:
    """The changed program's time, and the speed-up with its range, where the loops bound it."""

    after: ProgramTime
    speedup: float
    low: float | None
    high: float | None
    verdict: str


def estimate_gain(
    before: ProgramTime, changed: Program, loops: Sequence[tuple[Lines, Comparison]]
) -> ProgramGain:
    """Apply each loop's comparison to all of its runs. `loops` are in the program's order."""
    seconds: dict[Activity, float] = defaultdict(float, before.sheet.seconds)
    slowest = fastest = doubt = earlier = 0.0  # seconds that are added, at either end
    for line, result in loops:
        assert result.speedup
        epochs = before.in_epochs(line) * _more_examples(result)
        _scale_epochs(seconds, line, result, epochs / result.speedup)
        slowest += epochs / (result.low or result.speedup) - epochs / result.speedup
        fastest += epochs / (result.high or result.speedup) - epochs / result.speedup
        once = _one_off_changes(result, earlier)
        earlier += sum(once.values())  # which the start of a later loop has paid too
        for part, more in once.items():
            times = max(1.0, before.count(Event.COMPILATION, line))
            if part == parts.SET_UP:  # a cost may be each fit's, and a gain is not taken to be
                times = times if more > 0 else 1.0
            doubt += ONE_OFF_NOISE * abs(_add(seconds, line, part, times * more))
    total = sum(seconds.values())
    counts, scale = dict(before.sheet.counts), total / before.total
    for event, more in ((Event.TOO_LONG, doubt - fastest), (Event.TOO_SHORT, doubt + slowest)):
        counts[Count(event)] = scale * before.count(event) + more
    counts[Count(Event.ITERATOR_AGE)] = scale * before.count(Event.ITERATOR_AGE)
    sheet = replace(before.sheet, seconds=dict(seconds), counts=counts, growth=())
    after, speedup = ProgramTime(sheet, changed, estimated=True), before.total / total
    results = [result for _, result in loops]
    if not all(each.low and each.high for each in results):
        return ProgramGain(after, speedup, None, None, "unresolved")
    low = before.total / (total + slowest + doubt)
    high = before.total / max(total + fastest - doubt, before.sheet.import_seconds, total / 2)
    is_sure = bool(doubt) or any(_more_examples(each) != 1 for each in results)
    return ProgramGain(after, speedup, low, high, _verdict(low, high, results, is_sure))


def _more_examples(result: Comparison) -> float:
    """Return by what factor an epoch has grown, as when larger batches keep their number."""
    old, new = (
        (x.examples_per_second or 0) * (x.epoch_seconds or 0) for x in (result.before, result.after)
    )
    return new / old if old and new and abs(new / old - 1) > SAME_WITHIN else 1.0


def _verdict(low: float, high: float, loops: Sequence[Comparison], work_differs: bool) -> str:
    if any(each.pairs < FEWEST_PAIRS for each in loops):
        return "unresolved"
    if low >= 1 - SAME_WITHIN and high <= 1 + SAME_WITHIN:
        return "same"
    verdicts = {each.verdict for each in loops}
    if low > 1 and ("faster" in verdicts or work_differs):
        return "faster"
    if high < 1 and ("slower" in verdicts or work_differs):
        return "slower"
    return "unresolved"


def _scale_epochs(
    seconds: dict[Activity, float], loop: Lines, result: Comparison, total: float
) -> None:
    """Make the loop's epochs take `total`, with each part changed as it did in the comparison."""
    old, new = (_shares_of_epoch(run) for run in (result.before, result.after))
    scaled = {}
    for each, spent in seconds.items():
        if each.loop == loop and parts.is_in_epochs(each.part):
            is_known = old.get(each.part, 0.0) >= SMALLEST_SHARE
            scaled[each] = spent * (new.get(each.part, 0.0) / old[each.part] if is_known else 1.0)
    if whole := sum(scaled.values()):
        seconds.update({each: total * spent / whole for each, spent in scaled.items()})


def _shares_of_epoch(run: Run) -> Mapping[str, float]:
    epochs = {part: s for part, s in (run.breakdown or {}).items() if parts.is_in_epochs(part)}
    return {part: seconds / (sum(epochs.values()) or 1) for part, seconds in epochs.items()}


def _one_off_changes(result: Comparison, earlier: float) -> dict[str, float]:
    """Return by how much each cost of a loop's first run has changed, if beyond its noise."""
    old, new, changes = result.before.breakdown or {}, result.after.breakdown or {}, {}
    for part in parts.ONE_OFF if old and new else ():
        more = new.get(part, 0.0) - old.get(part, 0.0) - (earlier if part == parts.SET_UP else 0)
        least = SMALLEST_ONE_OFF if part == parts.SET_UP else SMALLEST_COMPILING
        # The set-up that they share includes the import, which is timed only once.
        noisy = max(
            x.warmup.build_seconds if x.warmup else 0 for x in (result.before, result.after)
        )
        if abs(more) > least + ONE_OFF_NOISE * (
            noisy if part == parts.SET_UP else old.get(part, 0)
        ):
            changes[part] = more
    return changes


def _add(seconds: dict[Activity, float], loop: Lines, part: str, more: float) -> float:
    """Add seconds to a part, or take away at most what it has. Returns the change."""
    of_loop = () if part == parts.SET_UP else loop
    if more > 0:
        seconds[Activity(loop, part, of_loop)] += more
        return more
    own = [x for x in seconds if x.part == part and x.loop == of_loop and x.call != IMPORT]
    has = sum(seconds[each] for each in own)
    for each in own:
        seconds[each] *= max(0.0, 1 + more / has) if has else 1.0
    return max(more, -has)
