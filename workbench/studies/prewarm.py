"""Gets two workers ready for the toggle that the user is likeliest to try next."""

import contextlib

from workbench.errors import WorkbenchError
from workbench.jobs.job import Job
from workbench.jobs.plan import Plan
from workbench.knobs.knob import Config
from workbench.measure.context import RunContext
from workbench.measure.results import Run
from workbench.outline.script import Script
from workbench.runtime import requests
from workbench.runtime.protocol import Failure
from workbench.workers.worker import Worker


def warm_workers(job: Job, knobs: Config, last: Run | None, context: RunContext) -> None:
    plan = job.plan(knobs, context)
    scripts = [_timed_script(plan, last)]
    if not context.hardware.gpu_exclusive and (spare := _spare(job, plan, knobs, last, context)):
        scripts.append(_timed_script(spare, last))
    warm = [w for w in context.pool.workers if w.key == scripts[0].worker_key and not w.ended]
    if plan.script.tasks or (len(warm) < 2 and not context.pool.has_room_for(2 - len(warm))):
        return
    with context.device_lock(timing=False, scripts=[plan.script]):
        workers = context.take(scripts)
        context.monitor.report("warming", "Building and compiling")
        for worker, script in zip(workers, scripts, strict=True):
            if worker.script_key != script.key:
                worker.script_key = script.key
                worker.send(requests.Start(script))
            worker.send(requests.Rest())
            # On a GPU they must not autotune at once, and a program's first epoch is timed.
            if context.hardware.gpu or plan.program:
                _await_start(worker, context, spare=worker is not workers[0])
        for worker in workers:
            if worker.busy:
                _await_start(worker, context, spare=worker is not workers[0])
        context.pool.note_sizes()


def _timed_script(plan: Plan, last: Run | None) -> Script:
    """Return the script that a toggle will time: of a program, that for its costliest loop."""
    loops = plan.program.loops if plan.program and last else ()
    return next((x.plan for x in loops if last and x.line == last._loop), plan).script


def _await_start(worker: Worker, context: RunContext, spare: bool) -> None:
    try:
        worker.result(context.on_wait)
    except Failure:
        if not spare:  # a job that fits only once has not failed, nor has one whose toggle would
            raise


def _spare(
    job: Job, plan: Plan, knobs: Config, last: Run | None, context: RunContext
) -> Plan | None:
    """Return the plan to warm a second worker with, if the job has a use for one."""
    diagnosis = last.profile.diagnosis if last and last.profile else None
    advised = {x.knob: x.value for x in diagnosis.suggestions} if diagnosis else None
    if (spare := job.spare_knobs(knobs, advised)) is None:
        return None
    if spare != knobs:
        with contextlib.suppress(WorkbenchError):
            return job.plan(spare, context)
    return plan
