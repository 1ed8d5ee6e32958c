"""Has two versions of a script recorded, with as many more runs as the judge needs."""

import math
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.equivalence import judge
from workbench.equivalence.findings import Aspect, Finding, Kind
from workbench.equivalence.remainder import bears_on_rest
from workbench.equivalence.trajectories import ENOUGH_UPDATES, in_trajectories, keeps_its_rows
from workbench.errors import Failure
from workbench.jobs.context import JobContext
from workbench.outline.code import Site
from workbench.outline.recording import Recording, Trajectory
from workbench.outline.script_requests import Record, RunFreely
from workbench.outline.user_script import UserScript

IN_TIME = 0.9  # of the time limit, by when a worker answers with what it has
MOST_TAPES = 2
FREE_SECONDS, LOCAL_SECONDS = 60, 10
UNKNOWN_THINNING = 64  # for data that does not say how long it is


@dataclass(frozen=True)
class Judgement:
    findings: tuple[Finding, ...]
    identical: bool  # to the last digit
    old: Recording
    new: Recording


@dataclass
class _Original:
    """A version that others are compared with. Its tape serves them all."""

    request: Record
    recording: Recording | None = None
    nudged: Recording | None = None


class Judge:
    """Judges versions of one script, and remembers what it has found."""

    def __init__(self, folder: Path, place: Callable[[Site], str] = str) -> None:
        self._folder, self._place = folder, place
        self._originals: dict[tuple[str, int], _Original] = {}
        self._judgements: dict[tuple[str, str, Aspect], Judgement] = {}

    def judge(
        self,
        old: UserScript,
        new: UserScript,
        context: JobContext,
        loops: int = 1,
        accepted: Aspect = Aspect.NONE,
    ) -> Judgement:
        """Compare two versions of a script that is known to have so many loops.

        No more runs are spent on differences that are `accepted` anyway. Raises the Failure that
        kept the two from being compared, if that is not the second's fault.
        """
        key = (old.key, new.key, accepted)
        if key not in self._judgements:
            context.preparing("Checking that the edits keep the script's meaning", None)
            found = self._judged(old, new, context, loops, accepted, thinning=1)
            if judge.are_out_of_step(found.old, found.new):
                before, after = _run_freely((old, new), context)
                findings = tuple(in_trajectories(before, after))
                found = replace(found, findings=findings, identical=False)
            objections = [x for x in found.findings if x.is_objection and x.aspect not in accepted]
            if objections and all(each.kind is Kind.TOO_LONG for each in objections):
                part = self._judged(old, new, context, loops, accepted, _thinning(found.old))
                if part.old.error == found.old.error:  # or else it cannot run on a part
                    others = (x for x in found.findings if x.kind is not Kind.TOO_LONG)
                    findings = tuple(dict.fromkeys((*others, *part.findings)))
                    found = replace(
                        found, findings=findings, identical=found.identical and part.identical
                    )
            self._judgements[key] = found
        return self._judgements[key]

    def judge_rewritten(
        self, old: UserScript, new: UserScript, fastest: UserScript, context: JobContext
    ) -> Judgement:
        """Compare two versions that are known to differ only in how they call each step.

        `fastest` is the second with further edits. It gets further, to show the later batches.
        """
        key = (old.key, new.key + fastest.key, Aspect.NONE)
        if key not in self._judgements:
            context.preparing("Checking that the edits keep the script's meaning", None)
            enough = LOCAL_SECONDS, ENOUGH_UPDATES
            before, after = _run_freely((old, new), context, enough)
            is_even = keeps_its_rows(after)
            if not (is_even or fastest.same_code(new)) and len(after.rows) == 1:
                (furthest,) = _run_freely([fastest], context, enough)
                is_even = keeps_its_rows(furthest)
            findings = tuple(in_trajectories(before, after, is_even))
            self._judgements[key] = Judgement(findings, False, Recording(), Recording())
        return self._judgements[key]

    def forget(self) -> None:
        self._judgements.clear()
        self._keep_tapes(0)

    def _judged(
        self,
        old: UserScript,
        new: UserScript,
        context: JobContext,
        loops: int,
        accepted: Aspect,
        thinning: int,
    ) -> Judgement:
        original = self._original(
            Record(old, "", True, loops, IN_TIME * context.time_limit, thinning=thinning)
        )
        try:
            before, after = self._recorded(original, new, context)
        except BaseException:
            self._drop(original)  # its tape may be cut off, and the user may make room
            raise
        rest_matters = len(before.loops) < loops or (
            bool(before.error or before.stopped)
            and bears_on_rest(old.texts, new.texts, before.ended_at)
        )
        findings = judge.compare(before, after, None, rest_matters, self._place)
        kinds = {each.kind for each in findings if each.aspect not in accepted}
        if Kind.MAY_BE_ROUNDING in kinds and Kind.DIFFERS not in kinds:
            if original.nudged is None:
                original.nudged = _nudged(before, original.request, context)
            findings = judge.compare(before, after, original.nudged, rest_matters, self._place)
        elif Kind.MAY_BE_ROUNDING in kinds:  # there is a surer reason
            findings = [each for each in findings if each.kind is not Kind.MAY_BE_ROUNDING]
        return Judgement(tuple(findings), judge.are_identical(before, after), before, after)

    def _recorded(
        self, original: _Original, new: UserScript, context: JobContext
    ) -> tuple[Recording, Recording]:
        def alone(request: Record) -> Recording:
            context.release_workers()
            if request.leads:
                Path(request.tape).write_bytes(b"")
            return context.inspect(request)[0]

        def following() -> Record:
            return replace(original.request, script=new, leads=False)

        after = None
        if original.recording is None:
            together = context.inspect_together([original.request, following()])
            before, after = together or (None, None)
            # The two may have collided over memory or a port. Or later code needs every epoch.
            if before is None or before.error:
                before, after = alone(original.request), None
            if before.error and not before.shortage and any(x.skipped_epochs for x in before.loops):
                original.request = replace(original.request, every_epoch=True)
                before = alone(original.request)
            _check_ran(before, original.request.script.loop)
            original.recording = before
        elif together := context.inspect_together([following()]):
            (after,) = together
        before = original.recording
        if after is None or (after.error and not before.error):
            after = alone(following())
        if after.stopped and not before.stopped:  # the other got past that wait
            after = alone(replace(following(), loops=math.inf))
        elif before.stopped and not after.stopped and original.request.loops < math.inf:
            original.request, original.recording = replace(original.request, loops=math.inf), None
            original.nudged = None
            Path(original.request.tape).write_bytes(b"")
            return self._recorded(original, new, context)
        if after.shortage == "disk":
            raise Failure(f"The edits could not be checked. {after.error}", "disk")
        return before, after

    def _original(self, request: Record) -> _Original:
        key = (request.script.key, request.thinning)
        if key not in self._originals:
            self._keep_tapes(MOST_TAPES - 1)
            descriptor, tape = tempfile.mkstemp(prefix="tape-", dir=self._folder)
            os.close(descriptor)
            self._originals[key] = _Original(replace(request, tape=tape))
        return self._originals[key]

    def _keep_tapes(self, count: int) -> None:
        while len(self._originals) > count:
            self._drop(next(iter(self._originals.values())))

    def _drop(self, original: _Original) -> None:
        self._originals.pop((original.request.script.key, original.request.thinning), None)
        Path(original.request.tape).unlink(missing_ok=True)


def _nudged(original: Recording, request: Record, context: JobContext) -> Recording:
    """Run the original with rounding errors. It skips slow set-up if it then begins alike."""
    nudged = context.inspect(replace(request, leads=False, nudges=True, recalls=True))[0]
    if nudged.recalled and not judge.begin_alike(original, nudged):
        return context.inspect(replace(request, leads=False, nudges=True))[0]
    return nudged


def _run_freely(
    scripts: Sequence[UserScript], context: JobContext, enough: tuple[float, int] | None = None
) -> list[Trajectory]:
    requests = [
        RunFreely(each, min(FREE_SECONDS, context.time_limit / 2), enough) for each in scripts
    ]
    runs = context.inspect_together(requests)
    if not runs or any(each.error for each in runs):  # they may have collided
        runs = [context.inspect(each)[0] for each in requests]
    return runs


def _check_ran(original: Recording, loop: int) -> None:
    if original.shortage or len(original.loops) < loop:
        cause = original.error or "The script did not reach its training loop."
        raise Failure(f"The edits could not be checked. {cause}", original.shortage or "error")


def _thinning(recording: Recording) -> int:
    """Return by how much the data must shrink, for an epoch to be as long as what was read."""
    cut = [x for loop in recording.loops for x in (*loop.train, *loop.validation) if not x.whole]
    shares = (x.length / len(x.batch_sizes) if x.length else UNKNOWN_THINNING for x in cut)
    return max(2, math.ceil(max(shares, default=2)))
