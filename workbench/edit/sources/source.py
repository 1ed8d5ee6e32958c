"""What every kind of source offers, and the plain Python file."""

import abc
import ast
import re
import tokenize
import warnings
from pathlib import Path

from workbench.common.diffs import unified_diff
from workbench.edit.sources.lines import (
    encoded_like,
    normalised,
    split_lines,
    with_line_ends_of,
)
from workbench.errors import WorkbenchError

_CODING = re.compile(r"[ \t\f]*#.*?coding[:=][ \t]*[-\w.]+")


class Source(abc.ABC):
    """One file of the user's code, as it was when it was read.

    Attributes:
        path: Absolute, with symbolic links left as they are.
        text: Plain Python, each line ended by a line feed. Workers run it, and knobs edit it.
        saved: The bytes of the file.
        is_notebook: Whether the code expects IPython's `display` and `get_ipython`.
    """

    path: Path
    text: str
    saved: bytes
    is_notebook = False

    @abc.abstractmethod
    def place(self, line: int) -> str:
        """Where the user finds this line of `text`, counted from 1."""

    @abc.abstractmethod
    def content(self, text: str) -> bytes:
        """The file as it would be saved with this edited text."""

    @abc.abstractmethod
    def diff(self, text: str) -> str:
        """What this edited text changes, for display."""

    @property
    def changed_on_disk(self) -> bool:
        try:
            return self.path.read_bytes() != self.saved
        except OSError:
            return True

    def _check_syntax(self, code: str, first_line: int = 1) -> None:
        if not (as_script := syntax_error(code)):
            return
        invalid = syntax_error(code, allow_await=self.is_notebook)
        error = invalid or as_script
        place = self.place(first_line + (error.lineno or 1) - 1)
        if not invalid:
            raise WorkbenchError(
                f"{place} uses await, async for or async with outside a function, which is not "
                "supported: the cells run as a plain script. Move that code into an "
                "`async def main()`, and call `asyncio.run(main())`. Jupyter needs "
                "`nest_asyncio.apply()` before that call."
            )
        quoted = f"\n    {error.text.strip()}" if error.text else ""
        raise WorkbenchError(f"{place} is not valid Python: {error.msg}.{quoted}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r})"


def syntax_error(code: str, allow_await: bool = False) -> SyntaxError | None:
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if allow_await else 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            compile(code, "<source>", "exec", flags, dont_inherit=True)
        except SyntaxError as error:
            return error
        except ValueError as error:  # a null byte, before Python 3.12
            return SyntaxError(str(error))
    return None


class PythonFile(Source):
    def __init__(self, path: Path, saved: bytes) -> None:
        self.path, self.saved = path, saved
        try:
            self._encoding, _ = tokenize.detect_encoding(iter(saved.splitlines(True)).__next__)
            self._decoded = saved.decode(self._encoding)
        except (SyntaxError, UnicodeError, LookupError) as error:
            raise WorkbenchError(
                f"Python cannot read {path}: {error}. Save it as UTF-8, or name its encoding "
                "on its first line, as in `# coding: cp1252`."
            ) from None
        self.text = normalised(self._decoded)
        self._check_syntax(self.text)

    def place(self, line: int) -> str:
        return f"{self.path.name}:{line}"

    def content(self, text: str) -> bytes:
        if text == self.text:
            return self.saved
        edited = with_line_ends_of(self._decoded, self._head_first(text))
        try:
            return encoded_like(self.saved, edited, self._encoding)
        except UnicodeEncodeError as error:
            raise WorkbenchError(
                f"{self.path} is saved as {self._encoding}, which cannot hold "
                f"{error.object[error.start : error.end]!r}. Save it as UTF-8."
            ) from None

    def diff(self, text: str) -> str:
        return unified_diff(self.text, self._head_first(text), self.path.name, self.path.name)

    def _head_first(self, text: str) -> str:
        """A #! line and an encoding's name count only at the very top."""
        head = split_lines(self.text)[:2]
        while head and not (head[-1].startswith("#!") or _CODING.match(head[-1])):
            head.pop()
        lines = split_lines(text)
        if not all(line in lines and line.lstrip()[:1] in ("#", "") for line in head):
            return text
        for line in head:
            lines.remove(line)
        return "".join(head + lines)
