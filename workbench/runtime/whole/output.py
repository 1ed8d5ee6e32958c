"""Keeps the last lines that a script prints, which are often its result."""

import re
from typing import Any, TextIO

LINES, KEPT_CHARACTERS = 2, 2000
_COLOURS = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


class LastOutput:
    """Stands in for `sys.stdout`, and passes everything on."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._text = stream, ""

    def write(self, text: str) -> int:
        written = self._stream.write(text)
        self._text = (self._text + text)[-KEPT_CHARACTERS:]
        return written

    def last_lines(self) -> str:
        lines = re.split(r"[\b\r\n]+", _COLOURS.sub("", self._text))
        return "\n".join([line for line in lines if line.strip()][-LINES:])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
