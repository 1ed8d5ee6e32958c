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
    scripts = [plan.script, _likely_next(job, plan, knobs, last, context).script]
    if context.hardware.gpu_exclusive:
        del scripts[1:]
    if plan.script.timed_by_epoch:
        del scripts[1:]  # no other configuration can use its worker, and its start is timed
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


def _likely_next(
    job: Job, plan: Plan, knobs: Config, last: Run | None, context: RunContext
) -> Plan:
    """Filling a cache is the one slow part of a data toggle."""
    diagnosis = last.profile.diagnosis if last and last.profile else None
    advised = diagnosis and "cache" in {advice.knob for advice in diagnosis.suggestions}
    if advised or (job.cache_fills_quickly and not diagnosis and not plan.config["cache"]):
        with contextlib.suppress(WorkbenchError):
            return job.plan({**knobs, "cache": True}, context)
    return plan
