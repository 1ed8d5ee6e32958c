"""A notebook file. Only the sources of changed cells are rewritten, in the JSON as it stands."""

import codecs
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench.edit.sources.cells import Cells
from workbench.edit.sources.lines import line_origins, split_lines
from workbench.errors import WorkbenchError

_BETWEEN = re.compile(r"[\s,:]*")


class NotebookFile(Cells):
    def __init__(self, path: Path, saved: bytes) -> None:
        self.path, self.saved = path, saved
        try:
            notebook = json.loads(saved.decode("utf-8-sig"))
            if "worksheets" in notebook:
                raise WorkbenchError(f"{path} has an old format. Open and save it in JupyterLab.")
            language = _language(notebook.get("metadata") or {})
            cells = {
                index: "".join(cell["source"])
                for index, cell in enumerate(notebook["cells"])
                if cell["cell_type"] == "code"
            }
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise WorkbenchError(
                f"{path} is not a valid notebook ({type(error).__name__}: {error}). "
                "Check that it opens in JupyterLab, and save it from there."
            ) from None
        if "python" not in language.lower():
            raise WorkbenchError(f"{path} is a notebook in {language}. Give one in Python.")
        super().__init__(cells, {index: f"{path.name}, cell {index + 1}" for index in cells})

    def content(self, text: str) -> bytes:
        document = self.saved.decode("utf-8-sig")
        escaped = document.isascii() and "\\u" in document
        cells = list(_items(document, _member(document, document.index("{"), "cells").start))
        for cell in reversed(self.changed_cells(text)):
            span = _member(document, cells[cell.index].start, "source")
            source = _laid_out_like(document[span], cell.after, escaped)
            document = document[: span.start] + source + document[span.stop :]
        return document.encode("utf-8-sig" if self.saved.startswith(codecs.BOM_UTF8) else "utf-8")


def _language(metadata: dict[str, Any]) -> str:
    kernel, language = metadata.get("kernelspec") or {}, metadata.get("language_info") or {}
    return str(kernel.get("language") or language.get("name") or "python")


def _items(document: str, start: int) -> Iterator[slice]:
    """Yield the span of each item of the array at `start`, or of an object's keys and values."""
    end = start + 1
    while (gap := _BETWEEN.match(document, end)) and document[gap.end()] not in "]}":
        _, end = json.JSONDecoder().raw_decode(document, gap.end())
        yield slice(gap.end(), end)


def _member(document: str, start: int, key: str) -> slice:
    items = _items(document, start)
    return {json.loads(document[name]): next(items) for name in items}[key]


def _laid_out_like(old: str, source: str, escaped: bool) -> str:
    if old.startswith('"'):
        return json.dumps(source, ensure_ascii=escaped)
    items = list(_items(old, 0))
    spelled = {json.loads(old[item]): old[item] for item in items}
    opening, closing = old[: items[0].start], old[items[-1].stop :]
    gaps = [old[one.stop : other.start] for one, other in itertools.pairwise(items)]
    usual = gaps[0] if gaps else "," + opening[1:]
    lines = [spelled.get(x) or json.dumps(x, ensure_ascii=escaped) for x in split_lines(source)]
    origins = line_origins([old[item] for item in items[:-1]], lines)
    ended = (x + (gaps[origins[n]] if n in origins else usual) for n, x in enumerate(lines[:-1]))
    return opening + "".join([*ended, *lines[-1:]]) + closing
