"""Measures a knob at many values. Each takes turns with one reference, so drift favours none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from workbench.common.drawing import Result
from workbench.errors import format_bytes
from workbench.jobs.plan import Plan
from workbench.measure import sentences
from workbench.measure.context import RunContext
from workbench.measure.paired import LONGEST_SECONDS, PairedComparison, lasting
from workbench.measure.profiling import Profiler
from workbench.measure.results import Comparison, timings
from workbench.measure.statistics import throughput
from workbench.runtime.protocol import FailureKind, Stopped

POINT_SECONDS = 3
LONGEST_STEP_SECONDS = 5  # an open-ended batch sweep ends here


@dataclass(frozen=True)
class Entry:
    values: Mapping[str, Any]
    plan: Plan
    reference: Plan


@dataclass(frozen=True)
class Point:
    """The figures for one value of a sweep.

    `speedup` is against the reference. Each `low` and `high` is an end of a 95% interval.
    """

    values: Mapping[str, Any]
    examples_per_second: float | None = None
    low: float | None = None
    high: float | None = None
    speedup: float | None = None
    seconds_per_epoch: float | None = None
    cpu_utilization: float | None = None
    cpu_low: float | None = None
    cpu_high: float | None = None
    gpu_utilization: float | None = None
    peak_memory: int | None = None
    peak_gpu_memory: int | None = None
    error: str | None = None
    error_kind: FailureKind | None = None

    @property
    def label(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.values.items())


@dataclass(frozen=True, repr=False)
class Sweep(Result):
    """The speed at each of a knob's values.

    `fastest` is a value, or a list of one for each knob. `largest` is the last batch to fit.
    """

    knobs: tuple[str, ...]
    points: tuple[Point, ...] = ()
    fastest: Any = None
    largest: int | None = None
    memory_limit: int | None = None
    unit: str = "images"
    notes: tuple[str, ...] = ()

    @property
    def measured(self) -> list[Point]:
        return [point for point in self.points if point.examples_per_second]

    def __str__(self) -> str:
        failed = [f"{p.label} failed: {p.error.splitlines()[0]}" for p in self.points if p.error]
        return "\n".join([self._headline(), *failed, *self.notes])

    def _headline(self) -> str:
        if not self.measured:
            return "Nothing was measured."
        if self.knobs == ("width",):
            off = (p for p in self.measured if p.values["width"] % 8)
            ratios = ", ".join(f"{p.values['width']}: {p.speedup:.2f}x" for p in off)
            return f"Speed at each width, against the multiple of 8 beside it: {ratios}."
        best = _fastest(self.measured)
        text = f"Fastest: {best.label}, at {sentences.rate(best.examples_per_second or 0)} "
        text += f"{self.unit}/s."
        close = [p for p in self.measured if p is not best and (p.high or 0) >= (best.low or 0)]
        if close:
            text += f" Not clearly slower: {'; '.join(point.label for point in close)}."
        if self.largest and self.memory_limit:
            tried = "that fits" if self.points[-1].error_kind == "memory" else "tried, and it fits"
            limit = format_bytes(self.memory_limit)
            text += f" {self.largest} is the largest batch {tried} in {limit}."
        return text


def run_sweep(
    context: RunContext, entries: Sequence[Entry], seconds: float | None, open_ended: bool = False
) -> Sweep:
    knobs, results = tuple(entries[0].values), []
    memory_limit, notes = context.pool.memory_cap(), list(entries[0].reference.notes)
    if context.hardware.gpu and context.hardware.gpu_memory:
        memory_limit = context.hardware.gpu_memory
    try:
        for done, entry in enumerate(entries):
            part = context.part(f"Sweeping: {Point(entry.values).label}", done / len(entries))
            part.monitor.check()
            result = _measure(part, entry, seconds or POINT_SECONDS)
            if knobs == ("batch_size",) and _outgrew_the_data(result):
                notes.append(f"The data set does not fill a batch of {entry.values['batch_size']}.")
                break
            results.append(result)
            if result.before.error or (knobs == ("batch_size",) and _too_large(result, open_ended)):
                break
    except Stopped:
        notes.append("Stopped before the last value.")
    points = tuple(
        _point(entry, r, entries, results) for entry, r in zip(entries, results, strict=False)
    )
    units = (result.after.unit for result in results if result.after.examples_per_second)
    sweep = Sweep(knobs, points, unit=next(units, entries[0].plan.unit), notes=tuple(notes))
    if not sweep.measured:
        return sweep
    best = list(_fastest(sweep.measured).values.values())
    warnings = dict.fromkeys(warning for result in results for warning in result.warnings)
    sweep = replace(sweep, fastest=best if best[1:] else best[0], notes=(*notes, *[*warnings][:2]))
    if knobs == ("batch_size",):
        largest = max(point.values["batch_size"] for point in sweep.measured)
        return replace(sweep, largest=largest, memory_limit=memory_limit)
    return sweep


def _measure(context: RunContext, entry: Entry, seconds: float) -> Comparison:
    # A used worker keeps memory from its earlier values, which would read as this one's.
    context.pool.keep_only(entry.reference.script)
    paired = PairedComparison(context, entry.reference, entry.plan, enough=lasting(seconds))
    # Only a trace gives a GPU's utilisation.
    return paired.measure(
        max(seconds, LONGEST_SECONDS), Profiler() if context.hardware.gpu else None
    )


def _outgrew_the_data(result: Comparison) -> bool:
    config, blocks = result.after.config, result._blocks[1]
    asked = config["batch_size"] * config["steps_per_execution"] * sum(b.steps for b in blocks)
    return sum(block.examples for block in blocks) < asked / 2


def _too_large(result: Comparison, open_ended: bool) -> bool:
    if result.error:
        return result.error_kind == "memory"
    step = result.after.config["batch_size"] / (result.after.examples_per_second or 1)
    return open_ended and step > LONGEST_STEP_SECONDS


def _point(
    entry: Entry, result: Comparison, entries: Sequence[Entry], results: Sequence[Comparison]
) -> Point:
    if not result.speedup:
        return Point(entry.values, error=result.error, error_kind=result.error_kind)
    alike = (r for e, r in zip(entries, results, strict=False) if e.reference is entry.reference)
    reference = throughput(timings([block for each in alike for block in each._blocks[0]]))[0]
    run, rate = result.after, reference * result.speedup
    busy, low, high = throughput([(b.cpu_seconds, b.seconds) for b in result._blocks[1]])
    share = (run.cpu_utilization or 0) / busy
    return Point(
        entry.values,
        rate,
        low=result.low and reference * result.low,
        high=result.high and reference * result.high,
        speedup=result.speedup,
        seconds_per_epoch=entry.plan.total_examples and entry.plan.total_examples / rate,
        cpu_utilization=run.cpu_utilization,
        cpu_low=low * share,
        cpu_high=min(1.0, high * share),
        gpu_utilization=run.gpu_utilization,
        peak_memory=run.peak_memory,
        peak_gpu_memory=run.peak_gpu_memory,
    )


def _fastest(points: Sequence[Point]) -> Point:
    return max(points, key=lambda point: point.examples_per_second or 0)
