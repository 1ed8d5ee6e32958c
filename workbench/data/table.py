"""Reads the cells of a CSV or TSV list of images, as spreadsheets save it."""

import csv
import functools
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from workbench.common.reading import read_lines
from workbench.data.catalog import OTHER_JOBS, PICTURE_NAME, first_few
from workbench.data.labels import NUMBER, spellings
from workbench.data.splits import split_role
from workbench.errors import WorkbenchError

LARGEST_LIST = 1_000_000_000
DELIMITERS = ("\t", ";", ",", "|")
# Without case, spaces and punctuation; the likeliest first.
PATH_HEADERS = (
    *("path", "filepath", "imagepath", "imgpath", "filename", "file", "imagefile", "image", "img"),
    *("imagename", "imageid", "photo", "id", "idcode"),
)
LABEL_HEADERS = ("label", "class", "classname", "labelname", "category", "target", "classid", "y")
SPLIT_HEADERS = ("split", "set", "subset", "dataset", "partition")
BOX_HEADER = re.compile(r"(roi|bbox|box)?(xmin|minx|x1|xcenter|left)|b?box(es|x)?|boundingbox(es)?")
MASK_HEADER = re.compile(r"(mask|segmentation)s?(path|file|filename)?|encodedpixels|rle(mask)?")
ONE = re.compile(r"1([.,]0+)?(E\+00)?|true", re.I)
ZERO = re.compile(r"(0([.,]0+)?(E\+00)?|false)?", re.I)
TOP_ROWS, TOP_CHARACTERS = 60, 100_000  # the header is looked for among these

RowCells = list[str]
Numbered = tuple[int, RowCells]  # with the line that the row starts on


class TableRow(NamedTuple):
    line: int
    path: str
    label: str  # empty where the row has none
    split: str


@dataclass(frozen=True)
class Table:
    rows: list[TableRow]
    label_column: str  # its header, if it has one
    has_boxes: bool
    has_masks: bool


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    header: RowCells  # empty where there is none
    first_line: int  # of the data
    path: int
    label: int | None
    split: int | None = None
    one_hot: tuple[int, ...] = ()


def read_table(file: str, path_column: str | None, label_column: str | None) -> Table:
    lines = read_lines(file, LARGEST_LIST)
    try:
        layout = _find_layout(lines, file, path_column, label_column)
        if not label_column and (layout.label is None or _plain(_label_header(layout)) == "y"):
            layout = _with_one_hot(layout, lines)
        if layout.label is None and not layout.one_hot:
            raise _unclear(file, layout.header, [cells for _, cells in _top(_data(lines, layout))])
        rows = list(_read_rows(lines, layout, file))
    except csv.Error as error:
        raise WorkbenchError(f"Cannot read {file}: {error}. Save it again as CSV.") from None
    if not layout.one_hot:
        classes = spellings({row.label for row in rows})
        if any(label != name for label, name in classes.items()):
            rows = [row._replace(label=classes[row.label]) for row in rows]
    others = [cell for at, cell in enumerate(layout.header) if at not in layout.one_hot]
    boxes, masks = (_has_header(others, kind) for kind in (BOX_HEADER, MASK_HEADER))
    return Table(rows, _label_header(layout), boxes, masks)


def _read_rows(lines: list[str], layout: _Layout, file: str) -> Iterator[TableRow]:
    tidy, rows, all_zeros = functools.cache(_tidy), 0, 0
    for line, cells in _data(lines, layout):
        rows += 1
        if layout.header and any(cells[len(layout.header) :]):
            raise WorkbenchError(
                f"Line {line} of {file} has more cells than its header. If a name or a label holds "
                f"{layout.delimiter!r}, put it in quotes."
            )
        path, label = _cell(cells, layout.path), _cell(cells, layout.label)
        if layout.one_hot:
            hot = [layout.header[at] for at in layout.one_hot if _mark(_cell(cells, at))]
            if len(hot) > 1:
                raise WorkbenchError(
                    f"{file} gives several tags per picture: line {line} has {first_few(hot, 3)}. "
                    f"{OTHER_JOBS} To train on one column alone, name it with label_key=."
                )
            label = "".join(hot)
            all_zeros += not hot and any(_cell(cells, at) for at in layout.one_hot)
        if "\n" in path + label:
            raise csv.Error(f"a quote on line {line} is not closed there")
        yield TableRow(line, path, tidy(label), tidy(_cell(cells, layout.split)))
    if all_zeros > 1 + rows // 10:
        columns = first_few([layout.header[at] for at in layout.one_hot], 3)
        raise WorkbenchError(
            f"In {file}, {all_zeros:,} of {rows:,} rows are zero in all of {columns}, so those are "
            f"flags or tags, and not one class each. Name the label's column with label_key=. "
            f"{OTHER_JOBS}"
        )


def _rows(lines: Iterable[str], delimiter: str) -> Iterator[Numbered]:
    """The rows that are not blank."""
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield line, cells
        line = reader.line_num + 1


def _data(lines: list[str], layout: _Layout) -> Iterator[Numbered]:
    for line, cells in _rows(lines, layout.delimiter):
        if line >= layout.first_line and cells != layout.header:  # joined files repeat it
            yield line, cells


def _top(rows: Iterable[Numbered]) -> list[Numbered]:
    return list(itertools.islice(rows, TOP_ROWS))


def _find_layout(
    lines: list[str], file: str, path_column: str | None, label_column: str | None
) -> _Layout:
    top = "\n".join(lines[:1000])[:TOP_CHARACTERS].split("\n")
    tables = {delimiter: _top(_rows(top, delimiter)) for delimiter in DELIMITERS}
    path_names = (_plain(path_column),) if path_column else PATH_HEADERS
    label_names = (_plain(label_column),) if label_column else LABEL_HEADERS
    headed = []
    for delimiter, rows in tables.items():
        pictures_by_row = [_picture_columns([row]) for row in rows]
        for at, (line, cells) in enumerate(rows):
            if pictures_by_row[at] or sum(map(bool, cells)) < 2:
                continue
            pictures = sorted({column for each in pictures_by_row[at:] for column in each})
            paths, labels = _named(cells, path_names), _named(cells, label_names)
            if not path_column:
                paths = [column for column in paths if column in pictures] or pictures or paths
            if not paths:
                continue
            label = next((column for column in labels if column != paths[0]), None)
            split = next(iter(_named(cells, SPLIT_HEADERS)), None)
            layout = _Layout(delimiter, cells, line + 1, paths[0], label, split)
            if label is not None:
                return layout
            above_data = not any(pictures_by_row[:at]) and any(pictures_by_row[at + 1 : at + 2])
            if above_data or paths[0] in _named(cells, path_names):
                headed.append((paths[0] in _named(cells, path_names), layout, rows[at + 1 :]))

    if headed:
        _, layout, data = max(headed, key=lambda each: (each[0], len(each[1].header)))
    else:
        delimiter = max(tables, key=lambda d: sum(bool(_picture_columns([r])) for r in tables[d]))
        data = [row for row in tables[delimiter] if _picture_columns([row])]
        if not tables[delimiter]:
            raise WorkbenchError(
                f"{file} is empty. List one image per row, under the header path,label."
            )
        if not data or path_column:
            widest = max((cells for rows in tables.values() for _, cells in rows[:5]), key=len)
            raise _unclear(file, widest, [])
        layout = _Layout(delimiter, [], data[0][0], _picture_columns(data)[0], None)
    if label_column:
        raise _unclear(file, layout.header or data[0][1], [])
    return _with_the_other_column(layout, _picture_rows(data) or data)


def _with_the_other_column(layout: _Layout, data: list[Numbered]) -> _Layout:
    """Take the one column besides path and split as the label, where no header names it."""
    filled = {column for _, cells in data for column, cell in enumerate(cells) if cell}
    others = filled - {layout.path, layout.split}
    if layout.header and not layout.header[0]:  # the index that pandas writes
        others -= {0}
    if len(others) != 1:
        return layout
    label = min(others)
    if all(split_role(cell) for _, cells in data if (cell := _cell(cells, label))):
        return layout
    return replace(layout, label=label)


def _with_one_hot(layout: _Layout, lines: list[str]) -> _Layout:
    """Detect one-hot labels, a column of zeros and ones for each class, and set the layout."""
    columns = {at for at, cell in enumerate(layout.header) if cell} - {layout.path, layout.split}
    used: set[int] = set()
    others: Counter[int] = Counter()
    rows = 0
    for _, cells in _data(lines, layout):
        rows += 1
        for at, cell in enumerate(cells):
            if mark := _mark(cell):
                used.add(at)
            elif mark is None:
                others[at] += 1
    # A row of totals or a stray cell does not change what a column is.
    columns = {at for at in columns & used if others[at] <= min(rows // 4, 1 + rows // 100)}
    if len(columns) >= 2 and layout.label in (None, *columns):
        return replace(layout, label=None, one_hot=tuple(sorted(columns)))
    if _named(layout.header, ("x",)):  # then y is a coordinate
        return replace(layout, label=None)
    return layout


@functools.lru_cache(maxsize=64)
def _mark(cell: str) -> bool | None:
    """Return True for a one, False for a zero or an empty cell, and None for anything else."""
    return bool(ONE.fullmatch(cell)) if ONE.fullmatch(cell) or ZERO.fullmatch(cell) else None


def _unclear(file: str, header: RowCells, data: list[RowCells]) -> WorkbenchError:
    columns = header or next(iter(data), [])
    numbers = min((sum(bool(NUMBER.fullmatch(cell)) for cell in row) for row in data), default=0)
    message = (
        f"Cannot tell which columns of {file} hold the image's path and its label; it has "
        f"{first_few([cell[:60] for cell in columns], most=20)}. Call them path and label in the "
        "header, or name them with image_key= and label_key=."
    )
    if _has_header(header, MASK_HEADER):
        message += f" This looks like segmentation masks. {OTHER_JOBS}"
    elif _has_header(header, BOX_HEADER):
        message += f" This looks like boxes. {OTHER_JOBS}"
    elif numbers >= 2:
        message += f" The numbers may be measurements or boxes. {OTHER_JOBS}"
    return WorkbenchError(message)


def _picture_rows(rows: list[Numbered]) -> list[Numbered]:
    return [row for row in rows if _picture_columns([row])]


def _picture_columns(rows: list[Numbered]) -> list[int]:
    """The columns that name a picture file, in rows that have other cells too."""
    cells = (item for _, row in rows if sum(map(bool, row)) > 1 for item in enumerate(row))
    return sorted({column for column, cell in cells if PICTURE_NAME.search(cell[-8:].lower())})


def _named(cells: RowCells, names: tuple[str, ...]) -> list[int]:
    plain = [(at, _plain(cell)) for at, cell in enumerate(cells) if cell]
    return [at for name in names for at, cell in plain if cell in (name, name + "s")]


def _has_header(header: RowCells, kind: re.Pattern[str]) -> bool:
    plain = {_plain(cell) for cell in header}
    corner_and_size = {"x", "y", "w", "h"} <= plain or {"x", "y", "width", "height"} <= plain
    return any(map(kind.fullmatch, plain)) or (kind is BOX_HEADER and corner_and_size)


def _label_header(layout: _Layout) -> str:
    return _cell(layout.header, layout.label)


def _plain(header: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", header)).casefold()


def _cell(cells: RowCells, column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def _tidy(text: str) -> str:
    """Normalise whitespace and Unicode, to remove the differences that cannot be seen."""
    return unicodedata.normalize("NFC", " ".join(text.split()))
