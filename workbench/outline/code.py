"""Places and calls in the user's source, and the refusal that names such a place."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from workbench.errors import WorkbenchError
from workbench.outline.snippets import Snippet


@dataclass(frozen=True)
class Site:
    """Where a call stands in the user's source, as Python's frames give it.

    Lines count from 1. Columns count UTF-8 bytes from 0, and a method call that spans lines begins
    at its name. Python 3.10 has no columns: there `end_line` is 0, and `column` counts the calls
    of the same name that come earlier on the line.
    """

    file: str
    line: int
    column: int = 0
    end_line: int = 0
    end_column: int = 0

    def __str__(self) -> str:
        return f"{Path(self.file).name}:{self.line}"


@dataclass(frozen=True)
class Code:
    """An argument that is source text. Any other is written as a literal."""

    text: str


@dataclass(frozen=True)
class Opaque:
    """An argument that is no literal, such as an array or a function."""

    name: str  # of its type, or of the function that makes it


@dataclass(frozen=True)
class Call:
    """A call in the user's code, with its arguments by name."""

    name: str
    stack: tuple[Site, ...] = ()  # the user's frames, innermost first
    arguments: Mapping[str, Any] = field(default_factory=dict)
    parameters: tuple[str, ...] = ()  # those that can be given by position, in order

    @property
    def site(self) -> Site | None:
        return self.stack[0] if self.stack else None


@dataclass(frozen=True)
class CallEdit:
    """A change to one of a script's calls.

    In code, `{name}` stands for a variable that is assigned `ahead`, or else for what the call
    gives as that argument. `{name[0]}` is an item of that, and `{*name}` is all its items.

    Attributes:
        arguments: To set. None takes one away.
        method: To call in place of this one, on the same object.
        function: To call in its place.
        wrapper: A function to pass its result through.
        unwraps: Whether only its first argument is left.
        traces_once: Whether the tf.function that it calls will no longer be traced anew.
        literals: Arguments whose value the edit relies on, so that they must be written out.
        result: What must become of its result. Nothing may read one that is "unused". Code that
            reads a History is made to read "logs". "labels" may go only to fit and evaluate.
    """

    call: Call
    arguments: Mapping[str, Any] = field(default_factory=dict)
    method: str = ""
    function: str = ""
    wrapper: str = ""
    unwraps: bool = False
    traces_once: bool = False
    ahead: tuple[tuple[str, str], ...] = ()  # variables and their code
    comment: str = ""  # that goes above its statement
    literals: tuple[str, ...] = ()
    result: Literal["", "unused", "logs", "labels"] = ""
    snippets: tuple[Snippet, ...] = ()


class Obstacle(WorkbenchError):
    """Why a knob does not apply, or an edit cannot be made. `site` is the line to change."""

    def __init__(self, advice: str, site: Site | None = None) -> None:
        super().__init__(advice, site)
        self.advice, self.site = advice, site

    def __str__(self) -> str:
        return f"{self.site}: {self.advice}" if self.site else self.advice
