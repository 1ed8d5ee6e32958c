"""Reads a log of nvidia-smi, a block of lines at a time."""

import csv
import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from operator import is_not, itemgetter
from pathlib import Path
from statistics import median
from typing import Any

from workbench.common.reading import read_blocks
from workbench.diagnostics.gpu_counters import throttle_reasons
from workbench.diagnostics.samples import GpuSample, GpuSeries, Samples
from workbench.diagnostics.smi_columns import (
    MISSING,
    QUANTITY,
    RECORD_COMMAND,
    Layout,
    field_names,
    find_layout,
    is_header,
    is_reading,
    not_a_log,
)
from workbench.diagnostics.smi_formats import LogRow, parser_for
from workbench.errors import WorkbenchError

LARGEST_LOG = 1_000_000_000
MOST_CELLS = 200_000
MOST_GPUS = 256
MOST_SAMPLES = 10_000  # of each GPU, for charts; the figures count every reading
COUNTERS = ("utilization", "memory", "power", "temperature")
TOTAL = re.compile(r"(grand |sub)?total|sum|average|mean", re.I)
CLOCK = re.compile(
    r"(?:(\d{4})[/-]?(\d\d)[/-]?(\d\d)[ T])?(\d\d?):(\d\d):(\d\d)(?:[.,](\d+))?(Z|[+-][\d:]+)?"
)


@dataclass(frozen=True)
class SmiLog:
    samples: Samples
    timed: bool  # if not, a sample's `seconds` counts readings
    notes: tuple[str, ...]  # what was assumed or left out


@dataclass(frozen=True)
class LoggedSeries(GpuSeries):
    """A GPU's series from a log. `samples` may be thinned; the figures count every reading."""

    every_utilization: list[float] = field(default_factory=list, repr=False)
    figures: dict[str, Any] = field(default_factory=dict)

    @property
    def utilizations(self) -> list[float]:
        return self.every_utilization

    @property
    def throttle_reasons(self) -> list[str]:
        return self.figures["throttle_reasons"]

    def summary(self) -> dict[str, Any]:
        return super().summary() | self.figures


def read_smi_log(path: Path) -> SmiLog:
    blocks = _row_blocks(path)
    first = next(blocks, [])
    if not any(cell.strip() for row in first for cell in row):
        raise WorkbenchError(f"{path} is empty. Record a log with: {RECORD_COMMAND}")
    log = _Log(path, find_layout(first, path))
    for rows in itertools.chain([first], blocks):
        log.add(rows)
    return log.finish()


def _row_blocks(path: Path) -> Iterator[list[LogRow]]:
    """Yield rows in blocks: a long one to find the columns, then ones that fit the CPU cache."""
    parse = None
    for block in read_blocks(path, LARGEST_LOG):
        step = 2048 if parse else len(block)
        parse = parse or parser_for(block)
        for lines in (block[start : start + step] for start in range(0, len(block), step)):
            try:
                if '"' in "".join(lines) and any(line.count('"') % 2 for line in lines):
                    raise csv.Error("quote that is not closed")
                yield parse(lines)
            except csv.Error as error:
                raise not_a_log(path, f"As a table, it has a {error}. ") from None


class _Log:
    def __init__(self, path: Path, layout: Layout) -> None:
        self.path, self.layout, self.columns = path, layout, layout.columns
        self.gpus: dict[str, _Gpu] = {}
        self.parsers = {meaning: _Values(meaning) for meaning in COUNTERS}
        self.left_out = self.count = self.gpus_in_turn = 0

    def add(self, rows: list[LogRow]) -> None:
        readings = self._readings(rows)
        groups: dict[str, list[LogRow]] = {}
        if (column := self.columns.get("gpu")) is not None:
            names = dict.fromkeys(map(itemgetter(column), readings))  # in their first order
            groups = {name.strip(): [] for name in names}
            appends = {name: groups[name.strip()].append for name in names}
            for row in readings:
                appends[row[column]](row)
        elif readings:
            turn = self.gpus_in_turn = self.gpus_in_turn or self._count_gpus(readings[:2000])
            groups = {str(n): readings[(n - self.count) % turn :: turn] for n in range(turn)}
        self.count += len(readings)
        if len(self.gpus.keys() | groups.keys()) > MOST_GPUS:
            raise WorkbenchError(
                f"{self.path} names over {MOST_GPUS} GPUs. Check that its header fits its columns."
            )
        for name, group in groups.items():
            self.gpus.setdefault(name, _Gpu(self.columns, self.parsers)).add(group)

    def finish(self) -> SmiLog:
        if not self.count:
            raise not_a_log(self.path)
        self._check_percentages()
        times = {name: self._times([row for _, row in gpu.kept]) for name, gpu in self.gpus.items()}
        timed = all(len(times[name]) == len(gpu.kept) for name, gpu in self.gpus.items())
        series = []
        for name, gpu in self.gpus.items():
            seconds: list[float] = [number for number, _ in gpu.kept]
            if timed:
                start = min(each[0] for each in times.values() if each)
                seconds = [(time - start).total_seconds() for time in times[name]]
            series.append(gpu.series(f"GPU {name.removeprefix('GPU-')}", seconds))

        notes = list(self.layout.notes)
        if count := self.left_out:
            width = self.layout.width
            notes.append(f"Lines left out for not being readings of {width} columns: {count}.")
        if not timed and "gpu" not in self.columns:
            notes.append("The log does not say which GPU a line is from, so all count as one.")
        if not any(gpu.utilizations for gpu in series):
            notes.append("The log has no utilisation readings, as under MIG and some WSL drivers.")
        return SmiLog(Samples(gpus=tuple(series)), timed, tuple(notes))

    def _readings(self, rows: list[LogRow]) -> list[LogRow]:
        """Return the rows, less repeated headers, titles, totals and lines cut short."""
        width, at = self.layout.width, self.columns["utilization"]
        gpu = self.columns.get("gpu")
        whole = rows if set(map(len, rows)) == {width} else [x for x in rows if len(x) == width]
        # Cells repeat, so each different one is judged once.
        cells = set(map(itemgetter(at), whole))
        values = set(filter(_is_value, cells))
        totals = {row[0] for row in rows[-10:] if row and TOTAL.match(row[0])}
        named = gpu is None or all(map(itemgetter(gpu), whole))
        if whole is rows and values == cells and all(cells) and named and not totals:
            return rows  # as nearly all are
        readings, others = [], []
        for row in rows:
            fits = len(row) == width and row[at] in values and (gpu is None or row[gpu])
            if fits and row[0] not in totals and (row[at] or is_reading(row)):
                readings.append(row)
            else:
                others.append(tuple(row))
        judged = {row: self._is_left_out(row) for row in set(others)}
        self.left_out += sum(map(judged.__getitem__, others))
        return readings

    def _is_left_out(self, row: tuple[str, ...]) -> bool:
        """Whether skipping the row is a loss, unlike a blank line, a header or its units."""
        cells = [cell.strip() for cell in row]
        if not any(cells) or field_names(cells) == self.layout.header:
            return False
        if is_header(cells) and not cells[0][:1].isdigit():  # or else it follows a cut line
            raise WorkbenchError(
                f"{self.path} joins logs with different columns. Split it at each header."
            )
        return is_reading(cells) or "%" not in cells

    def _check_percentages(self) -> None:
        values = {value for gpu in self.gpus.values() for value in set(gpu.utilizations)}
        if (highest := max(values, default=0)) > 1:
            raise WorkbenchError(
                f"{self.path} has a GPU utilisation of {highest:.0%}, over 100%. "
                "Check that its header matches its columns."
            )
        if highest <= 0.01 and values - {0, 0.01}:
            raise WorkbenchError(
                f"The utilisation in {self.path} stays between 0 and 1, which could be a share or "
                "a percentage. Write it in percent."
            )

    def _times(self, rows: list[LogRow]) -> list[datetime]:
        """Return each row's time, or an empty list unless every row has one."""
        at = [self.columns[name] for name in ("date", "time") if name in self.columns]
        times: list[datetime] = []
        days = timedelta()
        for row in rows if "time" in self.columns else ():
            if not (time := _time(" ".join(row[index].strip() for index in at))):
                return []
            if time.year == 1 and times and times[-1] - (time + days) > timedelta(hours=12):
                days += timedelta(days=1)  # a clock without a date has passed midnight
            times.append(time + days)
        return times

    def _count_gpus(self, rows: list[LogRow]) -> int:
        """Infer the number of GPUs from the times: they are logged in bursts, with pauses."""
        gaps = [later - earlier for earlier, later in itertools.pairwise(self._times(rows))]
        seconds = [gap.total_seconds() for gap in gaps]
        for count in range(2, min(16, len(seconds)) + 1):
            inside = [gap for index, gap in enumerate(seconds) if (index + 1) % count]
            between = seconds[count - 1 :: count]
            if 4 * median(inside) < median(between) and max(inside) < min(between):
                return count
        return 1


class _Gpu:
    """One GPU's figures so far, and an evenly spaced part of its rows."""

    def __init__(self, columns: dict[str, int], parsers: dict[str, "_Values"]) -> None:
        self.columns, self.parsers = columns, parsers
        self.utilizations: list[float] = []
        self.kept: list[tuple[int, LogRow]] = []
        self.count, self.stride = 0, 1
        self.peaks: dict[str, float] = {}
        self.power_sum, self.power_count = 0.0, 0
        self.reasons: set[str] = set()

    def add(self, rows: list[LogRow]) -> None:
        self.utilizations += self._values(rows, "utilization")
        for meaning in ("memory", "temperature"):
            if values := self._values(rows, meaning):
                self.peaks[meaning] = max(self.peaks.get(meaning, 0), max(values))
        power = self._values(rows, "power")
        self.power_sum += math.fsum(power)
        self.power_count += len(power)
        for cell in set(self._cells(rows, "throttle")):
            self.reasons.update(_reasons(cell))

        first = -self.count % self.stride
        self.kept += zip(
            itertools.count(self.count + first, self.stride), rows[first :: self.stride]
        )
        self.count += len(rows)
        while len(self.kept) > MOST_SAMPLES:
            self.kept, self.stride = self.kept[::2], 2 * self.stride

    def series(self, name: str, seconds: list[float]) -> LoggedSeries:
        samples = tuple(map(self._sample, (row for _, row in self.kept), seconds))
        used = self.utilizations
        figures = {
            "samples": self.count,
            "mean_utilization": math.fsum(used) / len(used) if used else None,
            "peak_memory": self.peaks.get("memory"),
            "mean_power": self.power_sum / self.power_count if self.power_count else None,
            "peak_temperature": self.peaks.get("temperature"),
            "throttle_reasons": sorted(self.reasons),
        }
        return LoggedSeries(name, samples, used, figures)

    def _cells(self, rows: list[LogRow], meaning: str) -> Iterable[str]:
        return map(itemgetter(self.columns[meaning]), rows) if meaning in self.columns else ()

    def _values(self, rows: list[LogRow], meaning: str) -> list[float]:
        values = map(self.parsers[meaning].__getitem__, self._cells(rows, meaning))
        return list(filter(functools.partial(is_not, None), values))  # type: ignore[arg-type]

    def _sample(self, row: LogRow, seconds: float) -> GpuSample:
        cells = {meaning: row[index] for meaning, index in self.columns.items()}
        values = {meaning: self.parsers[meaning][cells.get(meaning, "")] for meaning in COUNTERS}
        return GpuSample(seconds, **values, throttle_reasons=_reasons(cells.get("throttle", "")))


class _Values(dict[str, float | None]):
    """One column's cells as numbers. Cells repeat, so each is parsed once."""

    def __init__(self, meaning: str) -> None:
        self.meaning = meaning

    def __missing__(self, cell: str) -> float | None:
        if len(self) > MOST_CELLS:
            self.clear()
        self[cell] = value = _value(cell, self.meaning)
        return value


@functools.lru_cache(maxsize=4096)
def _is_value(cell: str) -> bool:
    return bool(QUANTITY.fullmatch(cell.strip()) or MISSING.fullmatch(cell.strip()) or not cell)


def _value(cell: str, meaning: str) -> float | None:
    """Parse a cell as a number. "[N/A]" and the like give None, which is not zero."""
    if meaning == "memory":  # whole mebibytes, so such a mark can only group thousands
        cell = re.sub(r"(?<=\d)[.,\s](?=\d{3}\b)", "", cell)
    if not (match := QUANTITY.fullmatch(cell.strip())):
        return None
    number = float(match[1].replace(",", "."))
    if meaning == "memory":
        return number * 2**20
    return number / 100 if meaning == "utilization" else number


def _reasons(cell: str) -> tuple[str, ...]:
    bits = re.fullmatch(r"0x[0-9a-fA-F]{1,16}", cell.strip())
    return throttle_reasons(int(bits[0], 16)) if bits else ()


def _time(cell: str) -> datetime | None:
    if not (match := CLOCK.fullmatch(cell)):
        return None
    year, month, day, hour, minute, second = (int(part or 1) for part in match.groups()[:6])
    try:
        whole = datetime(year, month, day, hour, minute, second)
        return whole + timedelta(seconds=float(f"0.{match[7] or 0}"))
    except (ValueError, OverflowError):
        return None
