"""Turns a notebook's cell into plain Python, line for line, and edited lines back.

A line of IPython's own syntax gets a stand-in, which quotes it in a comment. IPython's translator
is of no use here: it gives calls to a running shell, hides the Python inside `%%time` in a string,
and cannot be reversed.
"""

import re
import shlex
from collections.abc import Iterator

from workbench.edit.sources.lines import normalised, split_lines
from workbench.edit.sources.source import syntax_error

_RUN_THEIR_BODY = {"time", "capture", "prun", "workbench", "memit", "scalene", "snakeviz", "wandb"}
_REFUSED = {
    "pushd": "Use os.chdir",
    "popd": "Use os.chdir",
    "pylab": "Import NumPy and Matplotlib by name",
    "run": "Import the file, or give one .py file without options or variables",
    "cd": "Use os.chdir",
    "env": "Set os.environ",
    "set_env": "Set os.environ",
    "writefile": "Write the file with open()",
    "file": "Write the file with open()",
    "store": "Load the variable from a file",
    "cython": "Import a compiled module",
}
_OS = '__import__("os")'
_CONTINUED = "# (the line above, continued)"
_TOKEN = re.compile(
    r"""\#[^\n]* | \\\n | [][(){}\n]
    | '''(?:\\.|[^\\])*?''' | \"\"\"(?:\\.|[^\\])*?\"\"\"
    | '(?:\\.|[^\\'\n])*' | "(?:\\.|[^\\"\n])*" """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"(?P<target>[\w.,()\[\]'\" *]+?=\s*)?(?P<escape>[!%])(?!=)(?P<rest>.*)")
_HELP = re.compile(r"\?.*|[\w.*%\[\]]+\?\??")
_WITHOUT_PERCENT = re.compile(r"(pip|conda|cd|ls|pwd|mkdir|rm|cp|mv|cat)( +[^=(\s].*)?")
_FUTURE = re.compile(r"from\s+__future__\s+import\b")
_TIMED = re.compile(r"(\s*)(.*)  # %time")


class RefusedMagic(Exception):
    def __init__(self, name: str, line: int) -> None:
        super().__init__(
            f"%{name} cannot be replayed in this form outside a notebook. {_REFUSED[name]} instead."
        )
        self.line = line


class CellCode:
    """One cell.

    Attributes:
        lines: Plain Python, without line ends.
        is_python: Whether lines can be added to it. They cannot to a `%%bash` cell.
        stand_ins: What each stand-in replaces, both without their indentation.
    """

    def __init__(self, source: str) -> None:
        self.source = source
        self.lines: list[str] = []
        self.stand_ins: dict[str, str] = {}
        self.is_python = True
        self.postpones_annotations = False
        self._head: list[str] = []  # up to the last `%%` line, which must stay on top
        rest = [line[:-1] for line in split_lines(normalised(source))]
        while (first := _first_written(rest)).lstrip().startswith("%%"):
            count = rest.index(first) + 1
            self._head, rest = self._head + rest[:count], rest[count:]
            name, arguments = _name_and_arguments(first.strip()[2:])
            if name not in _RUN_THEIR_BODY:
                self.is_python = False
                code = _cell_stand_in(name, arguments, "".join(f"{line}\n" for line in rest))
                self.lines = [f"{code}  # {first.strip()}"] if code else []
                return
        self.lines = [f"# {line.strip()}" for line in self._head]
        self._margin = _indentation(first)  # IPython ignores the first line's indentation
        if first.lstrip().startswith("#") and not syntax_error("\n".join(rest)):
            self._margin = ""
        body = "".join(line.removeprefix(self._margin) + "\n" for line in rest)
        for statement in _statements(body):
            self._add(statement, alone=statement.strip() == body.strip())

    def _add(self, statement: str, alone: bool) -> None:
        written = statement.strip()
        joined = " ".join(part.strip() for part in written.split("\\\n"))
        if alone and _WITHOUT_PERCENT.fullmatch(joined):
            joined = "%" + joined
        indentation, lines = _indentation(statement), statement[:-1].split("\n")
        code: str | None = None
        if _FUTURE.match(joined):  # allowed in any cell, but only at the top of a file
            self.postpones_annotations |= "annotations" in joined
            code = "pass"
        elif _HELP.fullmatch(joined):
            code = "pass"
        elif escape := _escape(joined):
            target = escape["target"] or ""
            name, arguments = _name_and_arguments(escape["rest"])
            if escape["escape"] == "!":
                code = f"{target}[]" if target else "pass"
            elif name == "time" and arguments and not syntax_error(arguments, allow_await=True):
                line = f"{target}{arguments}  # %time"
                self.stand_ins[line] = written
                self.lines += [indentation + line, *[_CONTINUED] * (len(lines) - 1)]
                return
            else:
                value = _line_stand_in(name, arguments, len(self.lines) + 1)
                code = f"{target}{value}" if target or value else "pass"
        if code is None:
            self.lines += lines
            return
        line = f"{code}  # {' '.join(written.split())}"
        self.stand_ins[line] = written
        self.lines += [indentation + line, *[_CONTINUED] * (len(lines) - 1)]

    def restored(self, lines: list[str], stand_ins: dict[str, str]) -> str:
        """The cell with these edited lines. `stand_ins` are those of the whole notebook."""
        lines, written = list(lines), []
        for line in self.lines[: len(self._head)]:
            if line in lines:
                lines.remove(line)
        stand_ins = stand_ins | self.stand_ins
        for line in lines:
            if line.strip() == _CONTINUED:
                continue
            if line.strip() in stand_ins:
                line = _indentation(line) + stand_ins[line.strip()]
            elif timed := _TIMED.fullmatch(line):
                # %time takes one line, so it is dropped from a statement that now has several.
                magic = "" if syntax_error(timed[2]) else "%time "
                line = timed[1] + magic + timed[2]
            written += [self._margin + part if part else part for part in line.split("\n")]
        return "".join(f"{line}\n" for line in self._head + written)


def _escape(line: str) -> re.Match[str] | None:
    match = _ESCAPE.fullmatch(line)
    if match and match["target"] and syntax_error(match["target"] + "0"):
        return None  # such as print("loss = %f" % loss)
    return match


def _statements(body: str) -> Iterator[str]:
    """Logical lines, so that a % or ! inside a string or brackets is left alone."""
    start = 0
    while start < len(body):
        end = body.index("\n", start) + 1
        if _escape(body[start:end].strip()):
            while body[:end].endswith("\\\n") and end < len(body):
                end = body.index("\n", end) + 1
        else:
            depth, end = 0, len(body)
            for token in _TOKEN.finditer(body, start):
                depth += (token[0] in "([{") - (token[0] in ")]}")
                if token[0] == "\n" and depth <= 0:
                    end = token.end()
                    break
        yield body[start:end]
        start = end


def _line_stand_in(name: str, arguments: str, line: int) -> str | None:
    """An expression that does what the magic does, or None for one that cannot bear on training."""
    if name == "pwd":
        return f"{_OS}.getcwd()"
    if name not in _REFUSED or (name == "store" and "-r" not in arguments.split()):
        return None
    if not re.search(r"[${]", arguments):  # IPython would fill in variables
        if name == "cd" and not (folder := re.sub(r"^-q\s+", "", arguments)).startswith("-"):
            folder = folder.strip("'\"").replace("\\ ", " ") or "~"
            path = f"{_OS}.path.expanduser({folder!r})"
            return f"{_OS}.path.isdir({path}) and {_OS}.chdir({path})"  # as IPython goes on
        if name in ("env", "set_env"):
            key, separator, value = arguments.partition("=" if "=" in arguments else " ")
            if separator:
                return f"{_OS}.environ.update([{(key.strip(), value.strip())!r}])"
            return f"{_OS}.environ.get({key!r})" if key else f"dict({_OS}.environ)"
        if name == "run" and re.fullmatch(r"[^-\s]\S*\.py", file := arguments.strip("'\"")):
            names = f'__import__("runpy").run_path({file!r}, run_name="__main__").items()'
            return f'globals().update(pair for pair in {names} if pair[0][:2] != "__")'
    raise RefusedMagic(name, line)


def _cell_stand_in(name: str, arguments: str, body: str) -> str | None:
    if name in ("writefile", "file") and not re.search(r"[${]", arguments):
        try:
            *options, file = shlex.split(arguments)
        except ValueError:
            raise RefusedMagic(name, 1) from None
        mode, path = "a" if options else "w", f"{_OS}.path.expanduser({file!r})"
        return f'with open({path}, "{mode}", encoding="utf-8") as _file: _file.write({body!r})'
    if name in _REFUSED:
        raise RefusedMagic(name, 1)
    return None


def _name_and_arguments(magic: str) -> tuple[str, str]:
    name, _, arguments = magic.strip().replace("\t", " ").partition(" ")
    return name, arguments.strip()


def _first_written(lines: list[str]) -> str:
    return next((line for line in lines if line.strip()), "")


def _indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
