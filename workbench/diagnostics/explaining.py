"""Gives a program's costliest lines their causes, and a diagnosis its place in the program."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

from workbench.diagnostics.causes import Cause, avoidable_in, causes_in, plain_causes
from workbench.diagnostics.diagnosis import (
    COSTLY_INPUT,
    Diagnosis,
    advised_again,
    main_limit,
)
from workbench.diagnostics.evidence import Evidence
from workbench.diagnostics.limits import Limit
from workbench.diagnostics.program_time import IMPORT, Line, ProgramTime
from workbench.diagnostics.report import Profile
from workbench.diagnostics.set_up_hints import set_up_advice
from workbench.diagnostics.stages import WORK
from workbench.diagnostics.suggestions import outline_of
from workbench.knobs.checklist import BUILT_IN, Checklist
from workbench.knobs.proposal import Findings
from workbench.outline import parts
from workbench.outline.whole_run import Activity, Lines

MOST_LINES, SMALLEST_LINE = 10, 0.01  # of the program
LEADING = 0.2  # of what follows the import, which a cause must cost to lead the diagnosis
MOST_NAMED = 4
UNKNOWN = "The workbench does not know why: look at those lines."
PAID_ONCE = "More epochs do not repeat that. If your real runs are longer, measure one of those."
OF_INPUT = ("input-bound", "limited by storage")


def explained(
    time: ProgramTime, profile: Profile | None = None, loop: Lines = ()
) -> tuple[tuple[Line, ...], Profile | None]:
    """Return the costliest lines, and the profile of that loop as a part of this program.

    A profile times a few epochs, at another moment. So only the split of a step is taken from it,
    and every other share is the program's own.
    """
    causes = causes_in(time, loop, profile.operations if profile else ())
    texts, advice = plain_causes(time), set_up_advice(time)
    knobs: Mapping[Lines, tuple[str, ...]] = {}
    diagnosis, evidence = (profile.diagnosis, profile.evidence) if profile else (None, None)
    if profile and diagnosis and diagnosis._again and evidence:
        found, of_steps, diagnosis = _in_program(time, loop, diagnosis._again, evidence)
        drawn = _seconds_by_part(time, diagnosis)
        of_steps = _among_parts(of_steps, drawn)
        of_epoch = _among_parts(main_limit(of_steps, found, evidence), drawn)
        main = _main_line(time, loop)
        if main:
            own = of_steps if of_epoch.verdict == "limited by a callback" else of_epoch
            texts.setdefault(main, own.summary)
        diagnosis = replace(diagnosis, _limit=of_epoch)
        leading = _leading(time, causes, diagnosis, loop, drawn)
        limit = leading or _compiling(time, of_epoch) or of_epoch
        diagnosis = replace(diagnosis, verdict=limit.verdict, summary=limit.summary, _limit=limit)
        diagnosis = advised_again(diagnosis, evidence, found)
        if limit is of_epoch and diagnosis.by_hand and main not in causes:
            advice[main] = diagnosis.by_hand
        knobs = _knobs_by_line(diagnosis, evidence, found, causes, main or loop)
        computing = diagnosis.split.compute if diagnosis.split else None
        profile = replace(profile, diagnosis=diagnosis, compute_share=computing)
    texts |= {line: _sentences(cause.text, cause.remedy) for line, cause in causes.items()}
    part_of = dict(reversed(list(time.by(lambda each: (each.lines[:1], each.part)))))
    lines = tuple(
        replace(
            time.line(line, spent, texts.get(line)),
            part=part_of[line],
            knobs=knobs.get(line, ()),
            advice=advice.get(line),
        )
        for line, spent in time.by_line.items()
        if line and spent >= SMALLEST_LINE * time.total
    )[:MOST_LINES]
    return lines, profile


def _in_program(
    time: ProgramTime, loop: Lines, again: Callable[[Evidence], Diagnosis | None], timed: Evidence
) -> tuple[Findings, Limit, Diagnosis]:
    """Return the findings, the steps' limit and the diagnosis, with the program's own seconds."""
    profiled = again(timed)
    assert profiled and profiled._findings
    epoch, first, unseen = _epoch_in(time, loop, timed)
    steps, waited, wait = epoch[parts.STEPS], epoch[parts.INPUT], timed.input_wait
    shared = max(0.0, profiled.input_cost * (steps + waited) - waited)
    if wait is not None and wait < 1:
        shared = steps * max(0.0, profiled.input_cost - wait) / (1 - wait)
    # Epochs so short that no step was sampled say nothing of their parts.
    diagnosis = again(_as_in_program(timed, epoch, shared)) if steps else profiled
    assert diagnosis and diagnosis._findings and diagnosis._limit_of_steps
    avoidable, of_steps = avoidable_in(time), diagnosis._limit_of_steps
    share = time.in_epochs(loop) / time.total
    stalls = time.seconds(lambda each: each.loop == loop and each.part == parts.STALLS)
    stalled = stalls and stalls / time.in_epochs(loop)
    found = replace(diagnosis._findings, avoidable=avoidable, program_share=share, stalled=stalled)
    pipeline = time.seconds(lambda each: each.part == parts.INPUT) + unseen - first + shared
    diagnosis = replace(
        diagnosis,
        _findings=replace(profiled._findings, avoidable=avoidable),  # which a tuning goes by
        steps_share=time.seconds(lambda each: _is_stepping(each, each.loop)) / time.total,
        input_seconds=pipeline,
        first_batch_seconds=first,
    )
    if steps and of_steps.verdict in OF_INPUT:
        cause = f"the input pipeline takes {pipeline / time.total:.0%} of the program"
        cause += _costliest_stage(time, loop, diagnosis)
        if shared > pipeline / 2:
            cause += ". It slows the steps, as they share the CPU"
        of_steps = replace(of_steps, cause=cause, part=parts.INPUT)
    return found, of_steps, diagnosis


def _among_parts(limit: Limit, drawn: Mapping[str, float]) -> Limit:
    """Mark the limit as minor, if another part of the program takes longer than its own."""
    is_smaller = drawn.get(limit.part, 0.0) < max(drawn.values())
    return replace(limit, is_minor=bool(limit.part) and is_smaller)


def _seconds_by_part(time: ProgramTime, diagnosis: Diagnosis) -> dict[str, float]:
    """Return the parts as the program's bar has them, but without TensorFlow's import."""
    seconds = time.by(lambda each: "" if each.call == IMPORT else each.part) | {"": 0.0}
    return parts.regrouped(seconds, diagnosis.first_batch_seconds, diagnosis.input_seconds or 0.0)


def _epoch_in(
    time: ProgramTime, loop: Lines, timed: Evidence
) -> tuple[dict[str, float], float, float]:
    """Return the seconds of the loop's epochs by part, and of two kinds of waiting among them.

    Those are for each epoch's first batch, and inside the steps' graph, where no sample sees it.
    """
    epoch: dict[str, float] = defaultdict(float)
    for each, seconds in time.sheet.seconds.items():
        if each.loop == loop and parts.is_in_epochs(each.part):
            epoch[parts.EPOCH_START if each.part == parts.STALLS else each.part] += seconds
    first = unseen = 0.0
    jobs = (each.facts for each in time.program.loops if each.line == loop)
    if any(job.fit and job.dialect.fetches_in_graph for job in jobs):
        unseen = epoch[parts.STEPS] * min(timed.input_wait or 0.0, 0.99)
        epoch[parts.STEPS] -= unseen
        epoch[parts.INPUT] += unseen
    if (wait := timed.input_wait) is not None and wait < 1 and timed.epoch_parts:
        beyond_usual = epoch[parts.INPUT] - epoch[parts.STEPS] * wait / (1 - wait)
        first = min(max(beyond_usual, 0.0), _timed_start(timed) * sum(epoch.values()))
    epoch[parts.INPUT] -= first
    epoch[parts.EPOCH_START] += first
    return epoch, first, unseen


def _as_in_program(timed: Evidence, epoch: Mapping[str, float], shared: float) -> Evidence:
    """Return the evidence of steps that wait as the program's did, and lose `shared` seconds."""
    training = epoch[parts.STEPS] + epoch[parts.INPUT]
    wait, cost = epoch[parts.INPUT] / training, (epoch[parts.INPUT] + shared) / training
    rate, ceiling = timed.examples_per_second, timed.ceiling
    own = rate / max(1 - cost, 0.01) if rate and (ceiling or shared) else None
    is_seen = timed.input_wait is not None or wait >= COSTLY_INPUT
    longer = (1 - (timed.input_wait or 0.0)) / (1 - wait) if is_seen else 1.0
    return replace(
        timed,
        input_wait=wait if is_seen else None,
        step_seconds=timed.step_seconds and timed.step_seconds * longer,
        ceiling=own,
        ceiling_high=own and ceiling and timed.ceiling_high and timed.ceiling_high * own / ceiling,
        epoch_parts={part: seconds for part, seconds in epoch.items() if seconds},
    )


def _timed_start(evidence: Evidence) -> float:
    """Return the share of an epoch that its start took, in the epochs that were profiled."""
    return evidence.epoch_parts.get(parts.EPOCH_START, 0.0) / sum(evidence.epoch_parts.values())


def _costliest_stage(time: ProgramTime, loop: Lines, diagnosis: Diagnosis) -> str:
    """Say what the pipeline mostly does, and at which line if only one can be meant."""
    if not diagnosis.stages or not (work := WORK.get(name := diagnosis.stages[0].name)):
        return ""
    stages = [
        x for each in time.program.loops if each.line == loop for x in each.facts.train.stages
    ]
    own = next((x for x in stages if x.kind in ("sequence", "generator")), None)
    if name == "python" and own and own.name:
        work = f"the Python code of {own.name}"
    kinds = ("map", "interleave", "loader", "sequence", "generator")
    meant = [x for x in stages if x.kind in kinds and name != "batch"]
    if meant[1:]:
        meant = [
            x
            for x in meant
            if (x.runs_python if name == "python" else x.random == (name == "augment"))
        ]
    site = meant[0].site if len(meant) == 1 else None
    place = f" ({time.place(((site.file, site.line),))})" if site else ""
    return f", {'mostly' if diagnosis.stages[0].share >= 0.5 else 'above all'} for {work}{place}"


def _main_line(time: ProgramTime, loop: Lines) -> Lines:
    """Return the line that runs the loop's steps, if it does little else."""
    stepping = time.by(lambda x: x.lines[:1] if _is_stepping(x, loop) else ())
    line = next(filter(None, stepping), ())
    in_epochs = time.seconds(lambda x: x.lines[:1] == line and parts.is_in_epochs(x.part))
    return line if line and in_epochs > time.by_line[line] / 2 else ()


def _knobs_by_line(
    diagnosis: Diagnosis,
    evidence: Evidence,
    found: Findings,
    causes: Mapping[Lines, Cause],
    main: Lines,
) -> dict[Lines, tuple[str, ...]]:
    """Give each suggestion to the lines whose cause it removes, or else to the loop's own."""
    outline = outline_of(evidence, evidence.has_gpu, diagnosis._batch_size)
    by_line: dict[Lines, tuple[str, ...]] = defaultdict(tuple)
    for knob in (Checklist(BUILT_IN)[each.knob] for each in diagnosis.suggestions):
        proposed = list(knob.propose(outline, found))
        lines = []
        for line, cause in causes.items():
            others = {key: share for key, share in found.avoidable.items() if key != cause.key}
            needs_it = list(knob.propose(outline, replace(found, avoidable=others))) != proposed
            if needs_it or (not cause.key and knob.remedies == cause.verdict):
                lines.append(line)
        for line in lines or [main]:
            by_line[line] += (knob.name,)
    return by_line


def _leading(
    time: ProgramTime,
    causes: Mapping[Lines, Cause],
    diagnosis: Diagnosis,
    loop: Lines,
    drawn: Mapping[str, float],
) -> Limit | None:
    """Return what costs the program more than the limit of this loop's epochs does."""
    assert diagnosis._limit
    alike: dict[str, list[Cause]] = defaultdict(list)
    for cause in sorted(causes.values(), key=lambda each: -each.seconds):
        alike[cause.verdict].append(cause)
    group = max(alike.values(), key=lambda each: sum(x.seconds for x in each), default=[])
    spent, rival = sum(each.seconds for each in group), diagnosis._limit.cost * time.in_epochs(loop)
    least = _least_to_lead(time)
    unexplained = time.by(lambda x: x.lines[:1] if _is_unexplained(x, causes) else ())
    unexplained.pop((), None)
    training = time.seconds(lambda each: each.loop)
    if (outside := sum(unexplained.values())) > max(spent, training, least):
        places = _listed(time, [x for x, s in unexplained.items() if s >= 0.1 * outside])
        text = f"code outside the training loops takes {outside / time.total:.0%} of the program"
        text += f", most of all at {places}" if places else ""
        return Limit("limited by other code", 0.0, text, UNKNOWN, beats_knobs=True)
    # Where the profiled steps are a small part, what limits them is not what limits the program.
    stepping = time.seconds(lambda each: _is_stepping(each, loop))
    least = min(least, max(stepping, least / 2))
    if diagnosis._limit.is_minor:  # it must not be called the largest beside a larger one
        least = min(least, drawn.get(diagnosis._limit.part, 0.0))
    if not group or spent < least or (spent < rival / 2 and group[0].verdict != diagnosis.verdict):
        return None
    group = sorted(group, key=lambda each: -sum(x.seconds for x in group if x.key == each.key))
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


def _compiling(time: ProgramTime, of_epoch: Limit) -> Limit | None:
    """Return compiling as the limit, if it outlasts all the epochs and they have no large fault."""
    spent = time.seconds(lambda each: each.part == parts.COMPILING)
    epochs = time.seconds(lambda each: each.loop and parts.is_in_epochs(each.part))
    is_plain = of_epoch.is_minor or (of_epoch.in_the_step and not of_epoch.beats_knobs)
    if not is_plain or spent < max(epochs, _least_to_lead(time)):
        return None
    text = (
        f"tracing and compiling take {spent / time.total:.0%} of the program, and all its epochs "
        f"only {epochs / time.total:.0%}"
    )
    return Limit("limited by compiling", 0.0, text, PAID_ONCE, beats_knobs=True)


def _least_to_lead(time: ProgramTime) -> float:
    return LEADING * time.seconds(lambda each: each.call != IMPORT)


def _is_stepping(activity: Activity, loop: Lines) -> bool:
    return activity.loop == loop and activity.part in (parts.STEPS, parts.INPUT, parts.VALIDATION)


def _is_unexplained(activity: Activity, causes: Mapping[Lines, Cause]) -> bool:
    is_known = activity.call == IMPORT or activity.part in (parts.EXIT, parts.COMPILING)
    return not (activity.loop or is_known or activity.lines[:1] in causes)


def _listed(time: ProgramTime, lines: list[Lines]) -> str:
    places = [time.place(line) for line in lines[:MOST_NAMED]]
    return " and ".join(filter(None, [", ".join(places[:-1]), *places[-1:]]))


def _sentences(clause: str, remedy: str) -> str:
    # A name from the code keeps its case.
    first = clause.split()[0]
    start = clause.capitalize()[0] if first in ("the", "lengths") else clause[0]
    return f"{start}{clause[1:]}. {remedy}"
