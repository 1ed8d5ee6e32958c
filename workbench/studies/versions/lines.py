"""Finds the lines at which one version of a program wins or loses time against another."""

import difflib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

from workbench.diagnostics.explaining import explained
from workbench.diagnostics.program_time import IMPORT, Line, ProgramTime
from workbench.edit.sources.lines import bare_lines, line_origins
from workbench.outline.whole_run import Lines

MOST_LINES = 10
# A smaller change is noise: in seconds, as a share of the program, and as a share of the line.
LEAST_SECONDS, LEAST_OF_PROGRAM, LEAST_OF_LINE = 0.2, 0.02, 0.15
Place = tuple[str, int]


@dataclass(frozen=True)
class LineChange:
    """A line's seconds in both versions. An edited stretch counts as its costliest line.

    The place is in the later version, unless `is_gone`. `cause` says why the slower side is slow,
    where that is known.
    """

    file: str
    line: int
    text: str
    before: float
    after: float
    cause: str | None = None
    is_gone: bool = False

    @property
    def place(self) -> str:
        place = Line(self.file, self.line, 0.0).place
        return f"formerly {place}" if self.is_gone else place


def line_changes(old: ProgramTime, new: ProgramTime) -> tuple[LineChange, ...]:
    """Return the changes that stand out from the noise, the largest first."""
    groups = _groups(*(each.program.request.script.written for each in (old, new)))
    sides: dict[Hashable, tuple[dict[Lines, float], dict[Lines, float]]]
    sides = defaultdict(lambda: ({}, {}))
    for side, time in enumerate((old, new)):
        # Both are given one time for the import, at whichever line comes first.
        for lines, seconds in time.by(lambda x: () if x.call == IMPORT else x.lines[:1]).items():
            if lines:
                sides[groups[side].get(lines[0], lines[0])][side][lines] = seconds
    causes = [{x.place: x.cause for x in explained(each)[0]} for each in (old, new)]
    least, found = max(LEAST_SECONDS, LEAST_OF_PROGRAM * max(old.total, new.total)), []
    for group, (earlier, later) in sides.items():
        before, after = sum(earlier.values()), sum(later.values())
        if abs(before - after) < max(least, LEAST_OF_LINE * max(before, after)):
            continue
        cause = (
            causes[0].get(old.place(_costliest(earlier)))
            if before > after
            else causes[1].get(new.place(_costliest(later)))
        )
        now = _costliest(later) or _first_of(group, groups[1], new)
        line = new.line(now) if now else old.line(_costliest(earlier))
        found.append(LineChange(line.file, line.line, line.text, before, after, cause, not now))
    return tuple(sorted(found, key=lambda each: -abs(each.before - each.after)))[:MOST_LINES]


def _costliest(seconds: Mapping[Lines, float]) -> Lines:
    return max(seconds, key=seconds.__getitem__, default=())


def _first_of(group: Hashable, groups: Mapping[Place, Hashable], time: ProgramTime) -> Lines:
    members: Iterable[Lines] = ((place,) for place, each in groups.items() if each == group)
    return next((each for each in members if time.line(each).text[:1] not in ("", "#")), ())


def _groups(
    old: Mapping[str, str], new: Mapping[str, str]
) -> tuple[dict[Place, Hashable], dict[Place, Hashable]]:
    """Give each line of both versions a key, which it shares with the lines that stand for it."""
    before: dict[Place, Hashable] = {}
    after: dict[Place, Hashable] = {}
    for file in {**old, **new}:
        a, b = ([x.strip() for x in bare_lines(texts.get(file, ""))] for texts in (old, new))
        for _, i, i_end, j, j_end in difflib.SequenceMatcher(None, a, b, False).get_opcodes():
            before |= {(file, n + 1): (file, i, j) for n in range(i, i_end)}
            after |= {(file, n + 1): (file, i, j) for n in range(j, j_end)}
        for later, earlier in line_origins(a, b).items():  # those that stayed or moved
            before[file, earlier + 1] = after[file, later + 1] = (file, earlier + 1)
    return before, after
