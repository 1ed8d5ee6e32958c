"""Gives a program's costliest lines their causes, and a diagnosis its place in the program."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from workbench.diagnostics.causes import Cause, avoidable_in, causes_in, plain_causes
from workbench.diagnostics.diagnosis import Diagnosis, advised_again
from workbench.diagnostics.limits import COSTLY_PART, Limit
from workbench.diagnostics.program_time import IMPORT, Line, ProgramTime
from workbench.diagnostics.report import Profile
from workbench.outline import parts
from workbench.outline.whole_run import Activity, Lines

MOST_LINES, SMALLEST_LINE = 10, 0.01  # of the program
LEADING = 0.2  # of what follows the import, which a cause must cost to lead the diagnosis
MOST_NAMED = 4
UNKNOWN = "The workbench does not know why: look at those lines."
OF_EPOCHS = "Suggested gains are those of an epoch"


def explained(
    time: ProgramTime, profile: Profile | None = None, loop: Lines = ()
) -> tuple[tuple[Line, ...], Profile | None]:
    """Return the costliest lines, and the profile of that loop with the program's main cause."""
    causes = causes_in(time, loop, profile.operations if profile else ())
    texts = plain_causes(time)
    if profile and profile.diagnosis and _disproves(time, profile.diagnosis, loop):
        profile = _led_by(profile, profile.diagnosis._limit_of_steps)
    diagnosis = profile.diagnosis if profile else None
    seconds = time.by_line
    if diagnosis and diagnosis._limit and diagnosis._limit.is_of_steps:
        stepping = time.by(lambda x: x.lines[:1] if _is_stepping(x, loop) else ())
        line = next(filter(None, stepping), None)
        if line and stepping[line] > seconds[line] / 2:
            texts[line] = diagnosis.summary
    texts |= {line: _sentences(cause.text, cause.remedy) for line, cause in causes.items()}
    lines = tuple(
        time.line(line, spent, texts.get(line))
        for line, spent in seconds.items()
        if line and spent >= SMALLEST_LINE * time.total
    )[:MOST_LINES]
    if profile and diagnosis and diagnosis._findings:
        found = replace(diagnosis._findings, avoidable=avoidable_in(time))
        limit = _leading(time, causes, diagnosis, loop)
        if limit or found.avoidable:
            profile = replace(profile, diagnosis=replace(diagnosis, _findings=found))
            profile = _led_by(profile, limit or diagnosis._limit)
    if loop and profile and profile.diagnosis and profile.diagnosis.suggestions:
        share = time.in_epochs(loop) / time.total
        scope = f"{OF_EPOCHS} at {time.place(loop)}. Such epochs are {share:.0%} of the program."
        notes = (note for note in profile.notes if not note.startswith(OF_EPOCHS))
        profile = replace(profile, notes=(*notes, scope))
    return lines, profile


def _disproves(time: ProgramTime, diagnosis: Diagnosis, loop: Lines) -> bool:
    """Tell whether the real epochs spent next to nothing on the start that a few timed ones did."""
    if time.is_projected or diagnosis.verdict != "limited by each epoch's start":
        return False
    stepping = time.seconds(lambda each: each.loop == loop and each.part == parts.STEPS)
    return stepping > (1 - COSTLY_PART / 2) * time.in_epochs(loop)


def _led_by(profile: Profile, limit: Limit | None) -> Profile:
    assert limit and profile.diagnosis and profile.evidence
    led = replace(profile.diagnosis, verdict=limit.verdict, summary=limit.summary, _limit=limit)
    return replace(profile, diagnosis=advised_again(led, profile.evidence))


def _leading(
    time: ProgramTime, causes: Mapping[Lines, Cause], diagnosis: Diagnosis, loop: Lines
) -> Limit | None:
    """Return what costs the program more than the limit of this loop's epochs does."""
    assert diagnosis._limit
    alike: dict[str, list[Cause]] = defaultdict(list)
    for cause in sorted(causes.values(), key=lambda each: -each.seconds):
        alike[cause.verdict].append(cause)
    group = max(alike.values(), key=lambda each: sum(x.seconds for x in each), default=[])
    spent, rival = sum(each.seconds for each in group), diagnosis._limit.cost * time.in_epochs(loop)
    least = LEADING * time.seconds(lambda each: each.call != IMPORT)
    unexplained = time.by(lambda x: x.lines[:1] if _is_unexplained(x, causes) else ())
    unexplained.pop((), None)
    training = time.seconds(lambda each: each.loop)
    if (outside := sum(unexplained.values())) > max(spent, training, least):
        places = _listed(time, [x for x, s in unexplained.items() if s >= 0.1 * outside])
        text = f"code outside the training loops takes {outside / time.total:.0%} of the program"
        text += f", most of all at {places}" if places else ""
        return Limit("limited by other code", 0.0, text, UNKNOWN, beats_knobs=True)
    if not group or spent < least or (spent < rival / 2 and group[0].verdict != diagnosis.verdict):
        return None
    first, share = group[0], spent / time.total
    text = f"at {time.place(first.line)}, {first.text}"
    if others := [each.line for each in group[1:] if each.seconds >= 0.1 * spent]:
        text += f". The same goes for {_listed(time, others)}"
    # Where a knob is the remedy, as tf_function is, it is still to be suggested.
    suggested = {each.knob for each in diagnosis.suggestions}
    has_knob = first.verdict == "overhead-bound" and "tf_function" in suggested
    cost = diagnosis._limit.cost if has_knob else min(1.0, spent / (time.in_epochs(loop) or spent))
    text += f". That takes {share:.0%} of the program"
    return Limit(first.verdict, cost, text, first.remedy, beats_knobs=not has_knob)


def _is_stepping(activity: Activity, loop: Lines) -> bool:
    return activity.loop == loop and activity.part in (parts.STEPS, parts.INPUT, parts.VALIDATION)


def _is_unexplained(activity: Activity, causes: Mapping[Lines, Cause]) -> bool:
    is_ours = activity.call == IMPORT or activity.part == parts.EXIT
    return not (activity.loop or is_ours or activity.lines[:1] in causes)


def _listed(time: ProgramTime, lines: list[Lines]) -> str:
    places = [time.place(line) for line in lines[:MOST_NAMED]]
    return " and ".join(filter(None, [", ".join(places[:-1]), *places[-1:]]))


def _sentences(clause: str, remedy: str) -> str:
    # A name from the code keeps its case.
    first = clause.split()[0]
    start = clause.capitalize()[0] if first in ("the", "lengths") else clause[0]
    return f"{start}{clause[1:]}. {remedy}"
