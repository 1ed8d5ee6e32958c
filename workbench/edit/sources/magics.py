"""Turns a notebook's cell into Python, line for line, and edited lines back into a cell.

IPython's transformer finds its own syntax. Each such line gets a stand-in, which quotes it in a
comment: nothing for a shell command, the Python itself for a magic that only wraps some, and
IPython's call for any other magic. The worker's shell decides which of those calls run.
"""

import ast
import functools
import itertools
import re
from typing import Any

from workbench.common import syntax
from workbench.edit.sources.lines import bare_lines, line_origins
from workbench.edit.sources.syntax import syntax_error
from workbench.outline.magics import REPLAYED_MAGICS

# IPython would hide their Python in a string, where it can be neither measured nor edited.
_WRAP_A_LINE = ("time", "timeit", "prun", "memit")
_WRAP_A_CELL = (*_WRAP_A_LINE, "capture", "workbench", "scalene", "snakeviz", "wandb")
_OPTIONS = re.compile(r"(?:(?:-[nrplsvTD] *[^\s-]\S*|--?[\w-]+)(?: +|$))*")
_CAPTURED = '__import__("types").SimpleNamespace(stdout="", stderr="", outputs=[], show=str)'
_CONTINUED = "# (the line above, continued)"
_CALL = re.compile(r"(?P<target>.*?)get_ipython\(\)\.(?P<method>\w+)\((?P<arguments>.*)\)")
_MAGIC_CALL = re.compile(r"(?m)^(.*?)get_ipython\(\)\.run_\w+_magic\('([^']*)'.*?\)(?=  # )")
_WRAPPED = re.compile(rf"(\s*)(.*)  # (%(?:{'|'.join(_WRAP_A_LINE)})\b.*)")
_WITHOUT_PERCENT = re.compile(r"(pip|conda|cd|ls|pwd|mkdir|rm|cp|mv|cat)( +[^=(\s].*)?")


class CellCode:
    """One cell as Python.

    Attributes:
        lines: Python, without line ends.
        is_python: Whether lines can be added to it. They cannot to a `%%bash` cell.
        stand_ins: What each stand-in replaces, both without their indentation.
    """

    def __init__(self, source: str) -> None:
        self.source = source
        self.stand_ins: dict[str, str] = {}
        self.is_python = True
        self.postpones_annotations = False
        self._written = bare_lines(source)
        self.lines = list(self._written)
        self._body = 0  # after the last `%%` line, which must stay on top
        self._margin = ""
        while (first := _first_written(self.lines[self._body :])).lstrip().startswith("%%"):
            at = self.lines.index(first, self._body)
            name, line = _name_and_arguments(first.strip()[2:])
            self._body = at + 1
            if name not in _WRAP_A_CELL:
                body = "".join(f"{each}\n" for each in self.lines[self._body :])
                call = f"get_ipython().run_cell_magic({name!r}, {line!r}, {body!r})"
                self.lines, self.is_python = [f"{call}  # {first.strip()}"], False
                return
            self.lines[at] = f"{_before_body(name, line)}  # {first.strip()}".lstrip()
        rest = self.lines[self._body :]
        if not first.lstrip().startswith("#") or syntax_error("\n".join(rest), allow_await=True):
            self._margin = _indentation(first)  # which IPython ignores
        self.lines[self._body :] = [line.removeprefix(self._margin) for line in rest]
        if _WITHOUT_PERCENT.fullmatch("\n".join(rest).strip().replace("\\\n", "")):
            self.lines[self._written.index(first, self._body)] = f"%{first.strip()}"
        self._replace_ipython_syntax()

    def drop_future_imports(self) -> None:
        """Replace `__future__` imports, which a file allows only at its top."""
        code = "\n".join(self.lines)
        if "__future__" not in code or syntax_error(code.replace("__future__", "_"), True):
            return
        for node in syntax.parse(code).body:
            if isinstance(node, ast.ImportFrom) and node.module == "__future__":
                self.postpones_annotations |= "annotations" in ast.unparse(node)
                self._replace(node.lineno - 1, node.end_lineno or node.lineno, "pass")

    def restored(self, lines: list[str], stand_ins: dict[str, str]) -> str:
        """Return the cell with these edited lines. `stand_ins` are those of the whole notebook."""
        origins, stand_ins = line_origins(self.lines, lines), stand_ins | self.stand_ins
        written = self._written[: self._body]
        for number, line in enumerate(lines):
            origin = origins.get(number)
            if line.strip() == _CONTINUED or (origin is not None and origin < self._body):
                continue
            if line.strip() in stand_ins:
                line = _indentation(line) + stand_ins[line.strip()]
            elif origin is not None:
                written.append(self._written[origin])
                continue
            elif wrapped := _WRAPPED.fullmatch(line):
                # A line magic takes one line, so it is dropped from a statement that has grown.
                magic = "" if syntax_error(wrapped[2], allow_await=True) else f"{wrapped[3]} "
                line = wrapped[1] + magic + wrapped[2]
            written.append(self._margin + line if line else line)
        return "".join(f"{line}\n" for line in written)

    def _replace_ipython_syntax(self) -> None:
        """Apply IPython's transformations one by one, to learn which lines each replaces."""
        readable = len(self.lines)
        for _ in range(readable + 1):
            old = [f"{line}\n" for line in self.lines[:readable]]
            try:
                changed, new = _transformer().do_one_token_transform(old)
            except SyntaxError as error:  # go on above it, so that this line is the one named
                readable = (error.lineno or 1) - 1
                continue
            if not changed:
                return
            start = next(n for n, line in enumerate(new) if line != old[n])
            self._replace(start, start + len(old) - len(new) + 1, *_stand_in(new[start].strip()))

    def _replace(self, start: int, end: int, code: str, comment: str = "") -> None:
        written = "\n".join(self._written[start:end]).lstrip()
        line = f"{code}  # {comment or ' '.join(written.split())}"
        while self.stand_ins.setdefault(line, written) != written:
            line = line.replace("  # ", "   # ", 1)  # it differs from another only in spacing
        continued = [_CONTINUED] * (end - start - 1)
        self.lines[start:end] = [_indentation(self.lines[start]) + line, *continued]


def without_skipped_magics(text: str) -> str:
    """Drop the stand-ins that do nothing in a worker, so that most notebooks need no IPython."""
    if re.search(r"\bregister_\w*magic", text):
        return text
    return _MAGIC_CALL.sub(
        lambda call: call[0] if call[2] in REPLAYED_MAGICS else _nothing(call[1], "None"), text
    )


@functools.cache
def _transformer() -> Any:
    from IPython.core.inputtransformer2 import SystemAssign, TransformerManager  # slow to import

    class ShellAssignment(SystemAssign):
        """Finds `x = !ls`, which IPython 7 misses on Python 3.12. Colab has that pair."""

        @classmethod
        def find(cls, tokens_by_line: list[list[Any]]) -> Any:
            for left, right in itertools.pairwise(itertools.chain(*tokens_by_line)):
                assigns = (left.string, right.string) == ("=", "!")
                if assigns and not syntax_error(right.line[: right.start[1]].strip() + "0"):
                    return cls(right.start)
            return None

    manager = TransformerManager()
    manager.token_transformers.append(ShellAssignment)
    return manager


def _stand_in(transformed: str) -> tuple[str, str]:
    """Return the code to run for a line that IPython has transformed, and any comment for it."""
    if not (call := _CALL.fullmatch(transformed)):
        return transformed, ""
    if call["method"] != "run_line_magic":
        return _nothing(call["target"], "[]"), ""
    name, line = _name_and_arguments(" ".join(syntax.literal(call["arguments"])))
    options, code = _options_and_code(line)
    # What %timeit and its like give is their own report, and not the code's value.
    is_wrapper = name == "time" or (name in _WRAP_A_LINE and not call["target"])
    if is_wrapper and code and not syntax_error(call["target"] + code, allow_await=True):
        return call["target"] + code, f"%{name} {options}".strip()
    return transformed, ""


def _before_body(name: str, line: str) -> str:
    """Return the code that stands for the rest of a wrapping magic's `%%` line."""
    _, code = _options_and_code(line)
    if name == "capture":
        return f"{code} = {_CAPTURED}" if code.isidentifier() else ""
    return code if name in _WRAP_A_LINE and not syntax_error(code) else ""


def _nothing(target: str, value: str) -> str:
    return target + (value if target.strip() else "pass")


def _name_and_arguments(magic: str) -> tuple[str, str]:
    name, arguments, *_ = *magic.split(maxsplit=1), "", ""
    return name, arguments.strip()


def _options_and_code(line: str) -> tuple[str, str]:
    code = _OPTIONS.sub("", line, count=1)
    return line.removesuffix(code), code


def _first_written(lines: list[str]) -> str:
    return next((line for line in lines if line.strip()), "")


def _indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
