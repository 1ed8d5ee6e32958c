"""Compares two plans. For a user's program that takes each costly loop, and gives the whole."""

import math
from collections.abc import Callable
from dataclasses import replace

from workbench.diagnostics.program_time import ProgramTime
from workbench.jobs.plan import Plan, Program, ProgramLoop
from workbench.measure import sentences
from workbench.measure.context import RunContext
from workbench.measure.estimating import estimate_gain
from workbench.measure.paired import PairedComparison, has_verdict, is_plain, lasting
from workbench.measure.profiling import Profiler
from workbench.measure.results import Comparison, not_measured
from workbench.measure.whole_comparison import compare_whole, needs_whole_runs, with_profiles
from workbench.measure.whole_run import known_time, with_program
from workbench.outline.whole_run import Lines
from workbench.runtime.protocol import Failure

MOST_LOOPS = 3
SMALLEST_LOOP = 0.05  # of the program. A change in a smaller one could hardly show.
Explain = Callable[[Comparison], Comparison]


class JobComparison:
    """Times two plans in pairs of blocks. The verdict on a program is from its start to its exit.

    Args:
        earlier: A comparison of the same plans, whose pairs are kept.
        enough: The stopping rule for each loop.
        screens: A program's loop that decides: the others are timed only if that one gains.
    """

    def __init__(
        self,
        context: RunContext,
        before: Plan,
        after: Plan,
        earlier: Comparison | None = None,
        enough: Callable[[Comparison], bool] | None = None,
        screens: Lines = (),
    ) -> None:
        self._context, self._plans = context, (before, after)
        self._earlier, self._enough, self._screens = earlier, enough, screens
        self.by_restart = False
        self._after: ProgramTime  # once it has been estimated
        self._timed: dict[Lines, Comparison] = {}

    def measure(
        self,
        seconds: float | None,
        profiler: Profiler | None = None,
        explain: Explain = lambda result: result,
    ) -> Comparison:
        before, after = self._plans
        if not (before.program and after.program):
            return self._paired(self._context, before, after, seconds, profiler, explain)
        if needs_whole_runs(before, after):
            return self._by_whole_runs(seconds, profiler, explain)
        try:
            time = known_time(self._context, before.program)
        except Failure as failure:
            failure = self._context.explained(failure)
            result = not_measured(before.config, after.config, failure)
            return replace(result, error=f"The job fails without this change. {failure}")
        main, *others = self._loops(time, after.program)
        if self._screens:
            result = self._loop(self._context, main.line, seconds)
            others = others if (result.speedup or 0) > 1 else []
        for loop in others:
            context = self._context.part(f"Measuring the loop at {time.place(loop.line)}", 0)
            if (other := self._loop(context, loop.line, seconds)).error:
                return other

        def whole(result: Comparison) -> Comparison:
            return explain(self._whole(time, main, result))

        if not self._screens:  # the panel is told of the verdict ahead of the profiles
            result = self._loop(self._context, main.line, seconds, profiler, whole)
        elif not result.error:
            result = whole(result)
        if result.error:
            return result
        old, new = (
            with_program(run, each, main.line)
            for run, each in ((result.before, time), (result.after, self._after))
        )
        return replace(result, before=old, after=new)

    def _by_whole_runs(
        self, seconds: float | None, profiler: Profiler | None, explain: Explain
    ) -> Comparison:
        context, enough = self._context, self._enough or has_verdict
        if self._earlier and has_verdict(self._earlier) and not self._enough:
            enough = lasting(math.inf)
        result = explain(compare_whole(context, *self._plans, self._earlier, seconds, enough))
        if not result.error:
            context.monitor.report("verdict", result.sentence, comparison=result)
        if profiler:
            profiler.lessons.add(result)
        return with_profiles(result, context, profiler) if profiler else result

    def _loops(self, time: ProgramTime, changed: Program) -> list[ProgramLoop]:
        """Return the loops to time, the one that the result shows first."""
        loops = [x for x in time.costliest_first() if x.knobs != changed.loop_at(x.line).knobs]
        first = self._screens or (self._earlier.after._loop if self._earlier else ())
        main, *others = sorted(loops or time.costliest_first()[:1], key=lambda x: x.line != first)
        spent = time.by(lambda each: each.loop)
        large = [x for x in others if spent.get(x.line, 0.0) >= SMALLEST_LOOP * time.total]
        return [main, *large][:MOST_LOOPS]

    def _loop(
        self,
        context: RunContext,
        line: Lines,
        seconds: float | None,
        profiler: Profiler | None = None,
        explain: Explain = lambda result: result,
    ) -> Comparison:
        old, new = (plan.program.loop_at(line).plan for plan in self._plans if plan.program)

        def kept(result: Comparison) -> Comparison:
            self._timed[line] = result
            return explain(result)

        goes_on = bool(self._earlier and self._earlier.after._loop == line)
        return self._paired(context, old, new, seconds, profiler, kept, goes_on)

    def _paired(
        self,
        context: RunContext,
        before: Plan,
        after: Plan,
        seconds: float | None,
        profiler: Profiler | None,
        explain: Explain,
        goes_on: bool = True,
    ) -> Comparison:
        earlier = self._earlier if goes_on else None
        paired = PairedComparison(context, before, after, earlier, self._enough)
        try:
            return paired.measure(seconds, profiler, explain)
        finally:
            self.by_restart |= paired.by_restart

    def _whole(self, time: ProgramTime, main: ProgramLoop, result: Comparison) -> Comparison:
        """Return the main loop's comparison, with the figures and the verdict of the program."""
        changed = self._plans[1].program
        assert changed
        timed = [(x.line, self._timed[x.line]) for x in changed.loops if x.line in self._timed]
        gain = estimate_gain(time, changed, timed)
        self._after = gain.after
        known = self._context.programs.get(changed.key)
        is_sound = gain.low or all(is_plain(each) for _, each in timed)
        if is_sound and (known is None or known.estimated) and changed.key != time.program.key:
            self._context.programs[changed.key] = gain.after
        notes = [
            f"An epoch of the loop at {time.place(line)}: {sentences.of_ratio(each)}."
            for line, each in (timed if len(time.loops()) > 1 else ())
        ]
        old, new = with_program(result.before, time), with_program(result.after, gain.after)
        figures = (None, None, None) if time.is_open_ended else (gain.speedup, gain.low, gain.high)
        return replace(
            result,
            before=old,
            after=new,
            verdict=gain.verdict,
            run_speedup=figures[0],
            run_low=figures[1],
            run_high=figures[2],
            remark=result.remark if gain.verdict == "unresolved" else "",
            notes=(*notes, *time.notes(), *result.notes),
            _plans=self._plans,
        )
