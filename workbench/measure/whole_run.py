"""Runs a user's program from its start to its exit, or as much of it as a projection needs."""

import math
from dataclasses import replace

from workbench.diagnostics.causes import avoidable_in, warnings_on
from workbench.diagnostics.explaining import explained
from workbench.diagnostics.program_time import ProgramTime
from workbench.jobs.plan import Plan, Program
from workbench.jobs.script.judging import IN_TIME
from workbench.measure.context import RunContext
from workbench.measure.profiling import Profiler
from workbench.measure.results import Run
from workbench.measure.single import run_alone
from workbench.outline.script_requests import RunWhole
from workbench.outline.whole_run import Lines

SHORT_SECONDS = 60  # a program that takes no longer is run, not projected
QUICK_SECONDS = 20  # the same, where a comparison needs only the shares of its loops
LONGEST_EXIT = 30


def time_program(
    context: RunContext, program: Program, seconds: float, longest: float = math.inf
) -> ProgramTime:
    """Run the program, and cut its loops if it would take longer than `seconds`.

    One that has trained is left after `longest` at the latest, with its end unseen.
    """
    request, patient = limited(context, program, seconds, longest)

    def run() -> ProgramTime:
        if context.hardware.gpu:  # a suspended worker keeps its memory there
            context.pool.release_all()
        worker = context.start_for(request)
        try:
            worker.send(request)
            sheet = worker.result(patient.on_wait)
            return ProgramTime.of(sheet, worker.await_exit(patient.on_wait, LONGEST_EXIT), program)
        finally:
            worker.end()

    with context.device_lock(scripts=[request.script]):
        context.monitor.report("timing", "Running the program from start to exit")
        discarded, time = context.pool.guard.discarded, context.with_room(run, request.script)
        if time.sheet.error and context.pool.guard.discarded != discarded:
            time = run()  # it may have failed for want of the set-up that it skipped
        context.programs[program.key] = time
    return time


def limited(
    context: RunContext, program: Program, seconds: float, longest: float = math.inf
) -> tuple[RunWhole, RunContext]:
    """Return the request for a run of about `seconds`, and a context that waits that long."""
    limit = math.inf if math.isinf(seconds) else context.time_limit + seconds
    request = replace(program.request, seconds=seconds, longest=min(longest, IN_TIME * limit))
    return request, replace(context, time_limit=limit)


def known_time(context: RunContext, program: Program) -> ProgramTime:
    """Return the program's time as last measured or estimated, or else measure it."""
    known = context.programs.get(program.key)
    return known or time_program(context, program.recalling, QUICK_SECONDS)


def run_job(context: RunContext, plan: Plan, profiler: Profiler) -> Run:
    """Measure and profile a job. A program is run whole first, to find its costliest loop."""
    if not plan.program:
        return run_alone(context, plan, profiler)
    time = time_program(context, plan.program, SHORT_SECONDS)
    loop = time.costliest_first()[0]
    return with_program(run_alone(context, loop.plan, profiler), time, loop.line)


def with_program(run: Run, time: ProgramTime, loop: Lines = ()) -> Run:
    """Return the run of one loop, with the figures of the whole program."""
    lines, profile = explained(time, run.profile, loop)
    low, high = time.range if time.is_projected and not time.is_open_ended else (None, None)
    return replace(
        run,
        run_seconds=None if time.is_open_ended else time.total,
        run_low=low,
        run_high=high,
        to_exit=time.has_exited,
        breakdown=time.by(lambda each: each.part),
        lines=lines,
        loops=time.loops(),
        profile=profile,
        _loop=loop,
        _avoidable=avoidable_in(time),
        notes=tuple(dict.fromkeys((*time.notes(), *run.notes))),
        warnings=tuple(dict.fromkeys((*run.warnings, *warnings_on(time)))),
    )


def whole_run(plan: Plan, time: ProgramTime) -> Run:
    """Return the result of a program that was only run whole."""
    sheet = time.sheet
    run = Run(
        plan.config,
        unit=plan.unit,
        source=plan.source,
        peak_memory=sheet.peak_memory,
        peak_gpu_memory=sheet.peak_gpu_memory,
        metrics={} if time.is_projected else dict(sheet.metrics),
        output="" if time.is_projected else sheet.output,
    )
    return with_program(run, time)
