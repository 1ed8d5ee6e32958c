"""Gets two workers ready for the toggle that the user is likeliest to try next."""

import contextlib

from workbench.errors import WorkbenchError
from workbench.knobs.knob import Config
from workbench.measure.plan import Plan
from workbench.measure.results import Run
from workbench.measure.rig import Rig
from workbench.planning.planner import Planner


def warm_workers(planner: Planner, knobs: Config, last: Run | None, rig: Rig) -> None:
    plan = planner.plan(knobs, rig)
    scripts = [plan.script, _likely_next(planner, plan, knobs, last, rig).script]
    warm = [w for w in rig.pool.workers if w.key == plan.script.worker_key and not w.ended]
    if plan.script.tasks or (len(warm) < 2 and not rig.pool.has_room_for(2 - len(warm))):
        return
    with rig.turn(timing=False):
        workers = rig.take(scripts)
        rig.monitor.report("warming", "Building and compiling")
        for worker, script in zip(workers, scripts, strict=True):
            if worker.script_key != script.key:
                worker.script_key = script.key
                worker.send("start", script=script)
            worker.send("rest")
        for worker in workers:
            worker.result(rig.on_wait)
        rig.pool.note_sizes()


def _likely_next(planner: Planner, plan: Plan, knobs: Config, last: Run | None, rig: Rig) -> Plan:
    """Filling a cache is the one slow part of a data toggle."""
    diagnosis = last.profile.diagnosis if last and last.profile else None
    advised = diagnosis and "cache" in {advice.knob for advice in diagnosis.suggestions}
    # Before any diagnosis, only for data=, whose subset is known to fill quickly.
    if advised or (planner.data and not diagnosis and not plan.config["cache"]):
        with contextlib.suppress(WorkbenchError):
            return planner.plan({**knobs, "cache": True}, rig)
    return plan
