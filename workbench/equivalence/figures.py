"""Compares the figures of two runs, within the noise that rounding makes in the original."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from workbench.equivalence.findings import Aspect, Finding, Kind
from workbench.outline.recording import LEARNING_RATE, Figure, Figures, LoopRecord, Moment

# Shares below these are rounding in any job, so its noise need not be measured.
LEAST = {"update": 1e-3, "state": 1e-4, "log": 2e-5, "output": 1e-4, "count": 0.0}
NOISE_TIMES = 10
SMALLEST_LOG = 0.01  # below this, a log's difference is no longer taken as a share of it
SMALL_UPDATE = 0.02  # of the largest: such a gradient is what is left where others cancel
# Rounding can flip a ReLU or a tie, which moves one step's update or accuracy by up to this.
FLIP = 0.5
DROWNED = 0.25  # a typical update that moves by this much through rounding shows nothing


class Gap(NamedTuple):
    """How far one figure of the edited run is from the original's, as a share of the larger."""

    share: float
    moment: Moment
    old: Figure | None
    new: Figure | None

    @property
    def figure(self) -> Figure:
        found = self.old or self.new
        assert found
        return found


def gap_between(old: Figure | None, new: Figure | None, floor: float = 0.0) -> float:
    if old is None or new is None:
        one = old or new
        assert one
        norm = math.hypot(*one.values)
        return max(0.0, norm - one.slack) / max(norm, floor, 1e-30) if one.kind == "update" else 1.0
    if old.size != new.size:
        return 1.0
    if old.checksum == new.checksum and old.checksum:
        return 0.0
    finite = [[math.isfinite(x) for x in each.values] for each in (old, new)]
    if finite[0] != finite[1]:
        return 1.0
    a, b = ([x for x in each.values if math.isfinite(x)] for each in (old, new))
    floor = SMALLEST_LOG if old.kind == "log" else floor
    distance = max(0.0, math.dist(a, b) - 2 * max(old.slack, new.slack))
    return distance / max(math.hypot(*a), math.hypot(*b), floor, 1e-30)


def _gaps(old: LoopRecord, new: LoopRecord) -> dict[str, list[Gap]]:
    """Return each figure's gaps, in the order of the moments at which either run has it."""
    series = defaultdict(list)
    for moment, before in old.figures.items():
        if (after := new.figures.get(moment)) is None:
            continue
        updates = [x for x in before.values() if x.kind == "update"]
        largest = max((math.hypot(*x.values) / math.sqrt(x.size) for x in updates), default=0.0)
        for key in {**before, **after}:
            a, b = before.get(key), after.get(key)
            gap = Gap(0.0, moment, a, b)
            if "initial" not in {x.kind for x in (a, b) if x}:
                is_update = gap.figure.kind == "update"
                floor = SMALL_UPDATE * largest * math.sqrt(gap.figure.size) if is_update else 0.0
                series[key].append(gap._replace(share=gap_between(a, b, floor)))
    return series


def in_steps(old: LoopRecord, new: LoopRecord, nudged: LoopRecord | None) -> Iterator[Finding]:
    """Yield how the steps, logs and callbacks differ, the earliest first.

    `nudged` is the original again, with its weights moved by a rounding error before each step.
    """
    yield from _in_weights(old, new)
    if new.not_replayed:
        text = (
            "the training steps could not be run on the original script's batches: "
            f"{new.not_replayed}."
        )
        yield Finding(Aspect.STEP, text.replace("..", "."), Kind.UNCHECKED)
        return
    series, noise = _gaps(old, new), _noise(old, nudged)
    found = [x for key, gaps in series.items() if (x := _first_beyond(gaps, noise.get(key, 0.0)))]
    order = {moment: number for number, moment in enumerate(old.figures)}
    found.sort(key=lambda gap: (order[gap.moment], gap.old is not None is not gap.new, -gap.share))
    for kind in dict.fromkeys(gap.figure.kind for gap in found):
        first, *others = (gap for gap in found if gap.figure.kind == kind)
        certain = nudged is not None or kind == "count" or not (first.old and first.new)
        more = f" {len(others)} more weights differ." if others and kind == "update" else ""
        text = f"{_when(first.moment)}, {_described(first)}.{more}"
        yield Finding(Aspect.STEP, text, Kind.DIFFERS if certain else Kind.MAY_BE_ROUNDING)
    if not found and (why := _why_nothing_shows(old, new, series)):
        yield Finding(
            Aspect.STEP, f"the training steps could not be compared: {why}.", Kind.UNCHECKED
        )


def _why_nothing_shows(
    old: LoopRecord, new: LoopRecord, series: Mapping[str, Sequence[Gap]]
) -> str | None:
    steps = [x for moment, x in old.figures.items() if moment.what.startswith("step")]
    if not steps:
        return "the loop ended before a step could be compared" if any(old.epochs) else None
    if any(moment not in new.figures for moment in old.figures if moment.what == "step 1"):
        return "the edited script took fewer of them"
    if "loss" in steps[0] and not all(map(math.isfinite, steps[0]["loss"].values)):
        return "your script's own loss is not finite"
    shares = [x.share for gaps in series.values() for x in gaps if x.figure.kind == "update"]
    return (
        "rounding errors alone change them too much"
        if shares and median(shares) > DROWNED
        else None
    )


def _noise(old: LoopRecord, nudged: LoopRecord | None) -> dict[str, float]:
    """Return each figure's largest gap through rounding, and at least a typical one of its kind."""
    series = _gaps(old, nudged) if nudged else {}
    largest = {key: max(x.share for x in gaps) for key, gaps in series.items()}
    kinds = {key: gaps[0].figure.kind for key, gaps in series.items()}
    typical = {
        kind: median(share for key, share in largest.items() if kinds[key] == kind)
        for kind in set(kinds.values())
    }
    return {key: max(share, typical[kinds[key]]) for key, share in largest.items()}


def tolerance(kind: str, noise: float) -> float:
    return max(LEAST[kind], NOISE_TIMES * noise) if kind != "count" else 0.0


def _first_beyond(gaps: Sequence[Gap], noise: float) -> Gap | None:
    figure = gaps[0].figure
    limit = tolerance(figure.kind, noise)
    # No noise excuses what one version does and the other does not do at all.
    beyond = [
        at
        for at, x in enumerate(gaps)
        if x.share > limit or (x.share > FLIP > noise and not (x.old and x.new))
    ]
    if not beyond:
        return None
    is_set = figure.kind == "count" or figure.name == LEARNING_RATE
    is_smooth = is_set or (figure.kind == "log" and "loss" in figure.name)
    lasts = any(at + 1 in beyond for at in beyond) or len(beyond) >= max(2, len(gaps) / 4)
    is_large = any(gaps[at].share > FLIP for at in beyond)
    return gaps[beyond[0]] if is_smooth or lasts or is_large else None


def _in_weights(old: LoopRecord, new: LoopRecord) -> Iterator[Finding]:
    before, after = (_first_values(each) for each in (old, new))
    trained = {
        k for x in (old, new) for f in x.figures.values() for k in f if f[k].kind == "update"
    }
    known = [{key for figures in x.figures.values() for key in figures} for x in (old, new)]
    for key, figure in before.items():
        if key in trained and key not in known[1]:
            yield Finding(Aspect.SHAPES, f"the weight {figure.name} is gone, or has another shape.")
            return
    for key, figure in before.items():
        if key in after and not _drawn_alike(figure, after[key], key in trained):
            yield Finding(Aspect.STEP, f"the weight {figure.name} starts from different values.")
            return


def _first_values(loop: LoopRecord) -> Figures:
    found = (each for figures in loop.figures.values() for each in figures.items())
    return {key: figure for key, figure in found if figure.kind == "initial"}


def _drawn_alike(old: Figure, new: Figure, trains: bool) -> bool:
    """Tell whether two weights could come from one initializer."""
    scale = max(abs(x) for each in (old, new) for x in each.values)
    error = 6 * max(old.values[1], new.values[1]) * math.sqrt(2 / old.size) + 1e-3 * scale
    # One value says nothing of where it came from. If it never moves, it is a setting.
    is_draw = old.size == 1 and trains
    return is_draw or not any(
        abs(a - b) > error for a, b in zip(old.values, new.values, strict=True)
    )


def _when(moment: Moment) -> str:
    call = f" of call {moment.call + 1}" if moment.call else ""
    if moment.what in ("the logs", "the callbacks"):
        return f"after epoch {moment.epoch}{call}"
    if moment.what == "the end of training":
        return f"at {moment.what}{call}"
    what = "the start" if moment.what == "the epoch's start" else moment.what
    return f"at {what} of epoch {moment.epoch}{call}"


def _described(gap: Gap) -> str:
    name, old, new = gap.figure.name, gap.old, gap.new
    if gap.figure.kind == "update":
        if old and new:
            return f"the update of {name} is {percent(gap.share)} off"
        return f"{name} no longer trains" if old else f"{name} now trains, and did not before"
    if not (old and new):
        if gap.figure.kind == "state" or name.startswith("the optimizer"):
            return f"{name} no longer changes" if old else f"{name} now changes, and did not before"
        return f"{name} is missing" if old else f"{name} is new"
    if name == "stop_training":
        return (
            "a callback stops the training" if new.values[0] else "no callback stops the training"
        )
    if old.size == new.size == 1:
        return f"{name} is {apart(new.values[0], old.values[0])}"
    return f"{name} is {percent(gap.share)} off"


def percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share < 0.995 else f"{share:.0%}"


def apart(new: float, old: float) -> str:
    """Word two numbers with enough digits to tell them apart."""
    digits = next((n for n in range(4, 10) if f"{new:.{n}g}" != f"{old:.{n}g}"), 10)
    return f"{new:.{digits}g}, and not {old:.{digits}g}"
