"""Gets two workers ready for the toggle that the user is likeliest to try next."""

import contextlib

from workbench.errors import WorkbenchError
from workbench.jobs.job import Job
from workbench.jobs.plan import Plan
from workbench.knobs.knob import Config
from workbench.measure.context import RunContext
from workbench.measure.results import Run
from workbench.runtime import requests
from workbench.runtime.protocol import Failure
from workbench.workers.worker import Worker


def warm_workers(job: Job, knobs: Config, last: Run | None, context: RunContext) -> None:
    plan = job.plan(knobs, context)
    scripts = [plan.script]
    if not context.hardware.gpu_exclusive and (spare := _spare(job, plan, knobs, last, context)):
        scripts.append(spare.script)
    warm = [w for w in context.pool.workers if w.key == plan.script.worker_key and not w.ended]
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
            if context.hardware.gpu:  # they must not autotune at once
                _await_start(worker, context, spare=worker is not workers[0])
        for worker in workers:
            if worker.busy:
                _await_start(worker, context, spare=worker is not workers[0])
        context.pool.note_sizes()


def _await_start(worker: Worker, context: RunContext, spare: bool) -> None:
    try:
        worker.result(context.on_wait)
    except Failure as failure:
        if not (spare and failure.kind == "memory"):  # a job that fits only once has not failed
            raise


def _spare(
    job: Job, plan: Plan, knobs: Config, last: Run | None, context: RunContext
) -> Plan | None:
    """Return the plan to warm a second worker with, if the job has a use for one."""
    diagnosis = last.profile.diagnosis if last and last.profile else None
    advised = {advice.knob for advice in diagnosis.suggestions} if diagnosis else None
    if (spare := job.spare_knobs(knobs, advised)) is None:
        return None
    if spare != knobs:
        with contextlib.suppress(WorkbenchError):
            return job.plan(spare, context)
    return plan
