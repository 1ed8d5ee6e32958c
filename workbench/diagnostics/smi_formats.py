"""Turns each form of nvidia-smi's output into rows of cells: CSV, dmon and the plain table."""

import csv
import re
from collections.abc import Callable, Iterator

LogRow = list[str]
Parser = Callable[[list[str]], list[LogRow]]

TABLE_HEADER = [
    "timestamp", "index", "temperature.gpu", "power.draw", "memory.used", "utilization.gpu",
]  # fmt: skip
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
TABLE_DATE = re.compile(rf"\w{{3}} ({'|'.join(MONTHS)}) +(\d\d?) (\d\d:\d\d:\d\d) (\d{{4}})")
TABLE_GPU = re.compile(r"\| +(\d+) ")


def parser_for(first_lines: list[str]) -> Parser:
    """A function from the next lines of this log to their rows."""
    top = [line.strip() for line in first_lines[:200]]
    if any(line.startswith("|") and "GPU-Util" in line for line in top):
        return _TableParser()
    if any(re.match(r"#[^,;]*\bgpu\s+\w+\s+\w+[^,;]*$", line) for line in top):  # dmon
        return lambda lines: [line.replace("#", "").split() for line in lines]
    text = "".join(top)
    delimiter = next((mark for mark in ";\t" if 2 * text.count(mark) > text.count(",")), ",")
    return lambda lines: list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))


class _TableParser:
    """Parses the table of `nvidia-smi -l`: a date, then a line of names and figures per GPU."""

    def __init__(self) -> None:
        self._time = self._gpu = ""
        self._header = [TABLE_HEADER]

    def __call__(self, lines: list[str]) -> list[LogRow]:
        header, self._header = self._header, []
        return [*header, *self._readings(lines)]

    def _readings(self, lines: list[str]) -> Iterator[LogRow]:
        for line in map(str.strip, lines):
            if line.count("|") != 4:
                if date := TABLE_DATE.match(line):
                    month, day, clock, year = date.groups()
                    self._time = f"{year}-{MONTHS.index(month) + 1:02}-{int(day):02} {clock}"
                continue
            _, left, middle, right, _ = line.split("|")
            if ":" in middle and (gpu := TABLE_GPU.match(line)):  # beside its bus address
                self._gpu = gpu[1]
            elif self._gpu and len(cells := left.split()) >= 4 and right.strip():
                _fan, temperature, _state, power = cells[:4]
                memory = middle.partition(" /")[0].strip()
                yield [self._time, self._gpu, temperature, power, memory, right.split()[0]]
                self._gpu = ""
