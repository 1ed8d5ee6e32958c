"""Tells which column of a GPU log holds what: from its header, or else where that is plain."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from workbench.diagnostics.smi_formats import LogRow
from workbench.errors import WorkbenchError

RECORD_COMMAND = (
    "nvidia-smi --query-gpu=timestamp,index,utilization.gpu,memory.used,power.draw,"
    "temperature.gpu --format=csv -l 1"
)
# nvidia-smi's own names, then dmon's, then others whose unit does not matter.
FIELDS = {
    "timestamp": "time",
    "index": "gpu", "uuid": "gpu", "gpu_uuid": "gpu", "pci.bus_id": "gpu", "gpu_bus_id": "gpu",
    "utilization.gpu": "utilization",
    "memory.used": "memory",
    "power.draw": "power", "power.draw.average": "power", "power.draw.instant": "power",
    "temperature.gpu": "temperature",
    "clocks_throttle_reasons.active": "throttle", "clocks_event_reasons.active": "throttle",
    "date": "date", "time": "time", "gpu": "gpu", "sm": "utilization", "fb": "memory",
    "pwr": "power", "gtemp": "temperature",
    "datetime": "time", "gpu_id": "gpu", "gpu_index": "gpu", "gpu_idx": "gpu", "idx": "gpu",
    "device": "gpu", "device_id": "gpu", "card": "gpu", "serial": "gpu",
}  # fmt: skip
VAGUE_IDS = ("gpu", "device", "card")  # which may hold a model's name, the same for several cards
LOAD = "(util|utili[sz]ation)"
OWN_UTILIZATION = re.compile(
    rf"(gpu\d*({LOAD}|load|usage|use|percent|pct)|{LOAD}(gpu)?)(percent|pct)?"
)
OTHER_MEMORY_UNIT = re.compile(r"[\[(]\s*([KGT]i?B|B|bytes|%)\s*[\])]", re.I)
QUANTITY = re.compile(r"(\d{1,12}(?:[.,]\d+)?(?:[Ee][-+]\d\d)?)\s*(%|MiB|W|C|)")
# As in [N/A] and [Not Supported]. One word in brackets is a unit.
MISSING = re.compile(r"\[[^\] /]*[ /][^\]]*\]|N/A|-|ERR!|nan|NaN")
GPU_ID = re.compile(r"GPU-[0-9a-f-]+|[0-9A-F]{4,8}:[0-9A-F]{2}:[0-9A-F]{2}\.\d", re.I)
TIME = re.compile(r"\d{4}[/-]\d\d[/-]\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?")

HOTTEST = 95  # degrees. A GPU shuts down at about this.

Columns = dict[str, int]  # by meaning


@dataclass(frozen=True)
class Layout:
    width: int
    columns: Columns
    header: tuple[str, ...]  # empty where there is none
    notes: tuple[str, ...] = ()


def find_layout(first_rows: list[LogRow], path: Path) -> Layout:
    rows = [cells for row in first_rows if any(cells := [cell.strip() for cell in row])]
    readings = list(filter(is_reading, rows))
    # Stopping a log cuts its last line.
    widths = Counter(map(len, readings))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    above = list(itertools.takewhile(lambda row: not is_reading(row), rows))
    headers = [row for row in rows if is_header(row)]
    if not headers:
        full = [row for row in above if len(row) == width and 2 * sum(map(bool, row)) > width]
        headers = sorted(full, key=lambda row: not _named_columns(row))
    if headers and readings:
        return _from_header(headers[0], path)

    columns = _guess_columns([row for row in readings if len(row) == width], path)
    if "utilization" not in columns:
        raise not_a_log(path)
    in_order = sorted(columns, key=columns.__getitem__)
    taken = ", ".join(f"column {columns[name] + 1} as {name}" for name in in_order)
    note = f"The log has no header, so this takes {taken}. A header line overrides that."
    return Layout(width, columns, (), (note,))


def not_a_log(path: Path, detail: str = "") -> WorkbenchError:
    return WorkbenchError(
        f"{path} is neither an .xplane.pb trace nor an nvidia-smi log with GPU utilisation. "
        f"{detail}Record one with: {RECORD_COMMAND}"
    )


def is_reading(row: LogRow) -> bool:
    """Whether the row is a reading, and not a title, a header or a line of units."""
    return any(QUANTITY.fullmatch(c) or TIME.fullmatch(c) or _is_gap(c) for c in row)


def is_header(row: LogRow) -> bool:
    return not is_reading(row) and any(map(_names_utilization, field_names(row)))


def field_names(row: LogRow) -> tuple[str, ...]:
    """Return the header's names, lower-cased and without units such as "[%]"."""
    return tuple(re.split(r"[\[(]", cell)[0].strip("# ").lower().replace(" ", "_") for cell in row)


def _is_gap(cell: str) -> bool:
    return bool(MISSING.fullmatch(cell)) and cell != "-"


def _names_utilization(name: str) -> bool:
    own = OWN_UTILIZATION.fullmatch(re.sub(r"[\W_]", "", name.replace("%", "pct")))
    return FIELDS.get(name) == "utilization" or bool(own)


def _named_columns(header: LogRow) -> Columns:
    columns: Columns = {}
    for index, name in sorted(enumerate(field_names(header)), key=lambda x: x[1] in VAGUE_IDS):
        if meaning := FIELDS.get(name):
            columns.setdefault(meaning, index)
    return columns


def _from_header(header: LogRow, path: Path) -> Layout:
    columns, names, notes = _named_columns(header), field_names(header), []
    listed = ", ".join(repr(cell[:40]) for cell in header[:20])
    if "pid" in names and "sm" in names:
        raise not_a_log(path, "It is from pmon, which lists processes. ")
    if sum(FIELDS.get(name) == "utilization" for name in names) > 1:
        raise not_a_log(path, f"Its columns are {listed}. Give each GPU a line, and not a column. ")
    if "memory" in columns and OTHER_MEMORY_UNIT.search(cell := header[columns["memory"]]):
        del columns["memory"]
        notes.append(f"The column {cell!r} is left out, since it is not in MiB.")
    if "utilization" not in columns:
        own = [index for index, name in enumerate(names) if _names_utilization(name)]
        if len(own) != 1:
            fix = "If one of them is the GPU's utilisation, name it utilization.gpu in the header. "
            raise not_a_log(path, f"Its columns are {listed}. {fix}")
        columns["utilization"] = own[0]
        notes.append(f"The column {header[own[0]]!r} is read as GPU utilisation, in percent.")
    return Layout(len(header), columns, names, tuple(notes))


def _guess_columns(rows: list[LogRow], path: Path) -> Columns:
    """Tell the columns by their units. Among equals the first is taken, as people query them."""
    columns: Columns = {}
    bare: dict[int, list[float]] = {}
    for index, cells in enumerate(zip(*rows, strict=True)):
        present = [cell for cell in cells if cell and not MISSING.fullmatch(cell)]
        matches = [match for cell in present if (match := QUANTITY.fullmatch(cell))]
        values = [float(match[1].replace(",", ".")) for match in matches]
        if not present:
            continue
        if TIME.fullmatch(present[0]) or TIME.fullmatch(present[-1]):
            columns.setdefault("time", index)
        elif GPU_ID.fullmatch(present[0]):
            columns.setdefault("gpu", index)
        elif len(matches) < 0.9 * len(present):
            continue
        elif unit := matches[0][2]:
            # A constant size or power is the card's total or limit.
            if unit == "%" or len(set(values)) > 1:
                meanings = {"%": "utilization", "MiB": "memory", "W": "power", "C": "temperature"}
                columns.setdefault(meanings[unit], index)
        elif _is_gpu_index(values):
            columns.setdefault("gpu", index)
        elif max(values) <= 100 and all(match[1].isdecimal() for match in matches):
            bare[index] = values
    if "utilization" in columns:
        if warm := [index for index, values in bare.items() if min(values) >= 10]:
            columns.setdefault("temperature", warm[0])
        return columns

    alone = bool(rows) and len(rows[0]) == 1
    candidates = [i for i, values in bare.items() if alone or (max(values) and not _counts(values))]
    # Without units, a temperature looks alike, but that never reads 0 or 100.
    sure = [index for index in candidates if {0, 100} & set(bare[index])]
    first = bare[candidates[0]] if candidates else []
    # Another percentage, such as the memory's, can read 0 too.
    rivals = bool(sure) and sure[0] != candidates[0] and max(first) >= HOTTEST
    if rivals or (len(candidates) > 1 and not sure and _may_be_temperature(first)):
        listed = " and ".join(str(index + 1) for index in candidates[:8])
        raise WorkbenchError(
            f"{path} has no header and no units, and columns {listed} could each be the GPU's "
            "utilisation. Add a header line that calls the right one utilization.gpu."
        )
    if candidates and ("time" in columns or sure or alone):
        columns["utilization"] = (sure or candidates)[0]
    return columns


def _may_be_temperature(values: list[float]) -> bool:
    """Whether a column is moderate and slow like a temperature, even with GPUs interleaved."""
    strides = range(1, min(8, len(values) - 1) + 1)
    steps = (median(abs(a - b) for a, b in zip(values, values[n:], strict=False)) for n in strides)
    return 20 <= median(values) < 90 and min(steps, default=0) <= 2


def _counts(values: list[float]) -> bool:
    """Whether the column rises evenly, as seconds or row numbers do."""
    steps = {later - earlier for earlier, later in itertools.pairwise(values)}
    return len(values) > 4 and len(steps) == 1 and min(steps) > 0


def _is_gpu_index(values: list[float]) -> bool:
    ids = sorted(set(values))
    in_turn = all(value == ids[row % len(ids)] for row, value in enumerate(values))
    return in_turn and 1 < len(ids) <= len(values) / 2 and ids[-1] < 16
