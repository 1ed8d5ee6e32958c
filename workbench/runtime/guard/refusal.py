"""Stops the script at a line that cannot be run safely, and names that line."""

from typing import NoReturn

from workbench.errors import WorkbenchError
from workbench.runtime.guard.trial import running_lines

_refused: list[str] = []


def refuse(what: str) -> NoReturn:
    """Stop the script with an error that names the user's file and line, followed by `what`."""
    where = next((f"{file}:{line}" for file, line in running_lines()), "The script")
    _refused.append(f"{where} {what}")
    raise WorkbenchError(_refused[-1])


def raise_if_refused() -> None:
    """Raise the first refusal again, since the script may have caught it and gone on."""
    if _refused:
        raise WorkbenchError(_refused[0])
