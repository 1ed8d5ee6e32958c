"""Hints on a script's slow set-up, which no knob edits."""

import re
from collections.abc import Iterator

from workbench.diagnostics.program_time import IMPORT, ProgramTime
from workbench.outline.parts import SET_UP
from workbench.outline.whole_run import Lines

LEAST_SECONDS, LEAST_SHARE, MOST_LINES = 1.0, 0.05, 3
HINTS = {
    r"\.apply\(|iterrows|itertuples|\.i?loc\[": (
        "If that goes through a table row by row, work on whole columns, or on their NumPy arrays."
    ),
    r"np\.(append|concatenate|[vh]stack)\(|pd\.concat\(": (
        "If that is in a loop, it copies everything each time: collect a list, and join it once."
    ),
    r"read_(csv|excel|json)|loadtxt|genfromtxt": (
        "Parsing text is slow: convert the file once, as to Parquet or .npy."
    ),
    r"imread|load_img|Image\.open|librosa\.": (
        "Read the files on several threads, or save the finished arrays once, and load those."
    ),
}
USUAL_HINT = "If its result is the same in each run, save that once, and load it."


def set_up_advice(time: ProgramTime) -> dict[Lines, str]:
    """Return the costliest lines ahead of training, each with what to try by hand."""
    seconds = time.by(lambda x: x.lines[:1] if x.part == SET_UP and x.call != IMPORT else ())
    least = max(LEAST_SECONDS, LEAST_SHARE * time.total)
    costly = [each for each in seconds if each and seconds[each] >= least][:MOST_LINES]
    return {lines: _hint_for(time.line(lines).text) for lines in costly}


def set_up_hints(time: ProgramTime) -> Iterator[str]:
    """Yield `set_up_advice` as sentences."""
    for lines, hint in set_up_advice(time).items():
        seconds = time.by(lambda x: x.lines[:1] if x.part == SET_UP else ())[lines]
        yield f"Set-up at {time.place(lines)} takes {seconds:.0f} s, and no knob edits it. {hint}"


def _hint_for(source: str) -> str:
    return next((text for form, text in HINTS.items() if re.search(form, source)), USUAL_HINT)
