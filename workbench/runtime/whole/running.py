"""Answers the request to run a script from its start to its exit."""

import atexit
import gc
import math
import sys
from collections.abc import Callable

from workbench.outline.parts import SET_UP
from workbench.outline.script_requests import RunWhole
from workbench.outline.whole_run import Activity, Count, Ending, Event, Lines, Timesheet
from workbench.runtime import clock, steps
from workbench.runtime.guard.trial import main_threads_lines
from workbench.runtime.loop.errors import error_of, failure_of, lines_of_error, shortage_of
from workbench.runtime.loop.loop import LoopEvent, Steering
from workbench.runtime.loop.running import ScriptRun
from workbench.runtime.loop.timing import IMPORT_SECONDS, LONGEST_FIRST_EPOCH
from workbench.runtime.loop.watchdog import IDLE_SECONDS, Watchdog
from workbench.runtime.whole.following import Follower
from workbench.runtime.whole.ledger import Ledger
from workbench.runtime.whole.output import LastOutput
from workbench.runtime.whole.repeats import DRIFT
from workbench.runtime.whole.sampler import Sampler
from workbench.runtime.whole.stalls import IteratorStalls

# Past its allowance, a script still has each loop to compile and to watch.
OVERRUN, OVERRUN_SECONDS = 2, 30
REAL_IDLE_SECONDS = 60  # for which a run that is asked to be whole may wait after its training


def run_whole(
    run: ScriptRun, request: RunWhole, answer_now: Callable[[Timesheet], None]
) -> Steering[Timesheet]:
    """Run the script under the profiler. `answer_now` ends the worker, if it does not end."""
    ledger = Ledger()
    follower = Follower(run, ledger, request.seconds - IMPORT_SECONDS, request.places)
    sys.stdout = output = LastOutput(sys.stdout)
    sampler = Sampler(ledger, follower.position)
    stalls = IteratorStalls(
        ledger, lambda: not (run.hooks.paused and run.loop and run.loop.worker_wait)
    )
    run.joins_threads = run.hooks.follows_loss = True
    run.fetches.is_wanted = lambda: not run.hooks.paused  # within `fit`, the sampler sees them

    def begin() -> None:  # under the guard, which must be installed before any thread starts
        follower.calls.install()
        stalls.install()
        gc.unfreeze()  # a script's own collections go through all of TensorFlow
        sampler.start()

    def project_set_up(seconds: dict[Lines, float]) -> None:
        total = sum(seconds.values())
        ledger.project({Activity(lines, SET_UP): spent for lines, spent in seconds.items()}, total)
        for doubt in (Event.TOO_LONG, Event.TOO_SHORT):
            ledger.add(Count(doubt), DRIFT * total)

    def timesheet(ending: Ending) -> Timesheet:
        sampler.stop()
        if ending is Ending.WAITS:
            ledger.drop_wait(watchdog.idle_seconds)
        failed_at = lines_of_error(run.error)
        totals, memory = ledger.totals(), steps.peak_memory()
        evaluated = {f"evaluate {name}": x for name, x in follower.calls.evaluated.items()}
        return Timesheet(
            {key: seconds for key, seconds in totals.items() if isinstance(key, Activity)},
            {key: count for key, count in totals.items() if isinstance(key, Count)},
            clock.now() - run.began,
            IMPORT_SECONDS,
            ending,
            failed_at or main_threads_lines(),
            error_of(run.error) if run.error else None,
            tuple(follower.unknowns),
            dict(follower.calls.traced),
            tuple(follower.growth.values()),
            memory.host,
            memory.gpu,
            follower.metrics | evaluated,
            output.last_lines(),
        )

    def give_up() -> None:
        if clock.now() >= deadline:
            answer_now(timesheet(Ending.UNFINISHED))
        elif follower.may_train_again or follower.may_wake:
            watchdog.start(deadline, when_idle=True)
        else:
            answer_now(timesheet(Ending.WAITS))

    idle_seconds = REAL_IDLE_SECONDS if math.isinf(request.seconds) else IDLE_SECONDS
    watchdog, deadline = Watchdog(give_up, idle_seconds), math.inf
    run.before_start, run.set_up.on_recall = begin, project_set_up
    event = yield run
    while event is LoopEvent.FOUND:
        assert run.loop
        if math.isinf(deadline):
            filling = LONGEST_FIRST_EPOCH if run.script.has_cache else 0
            overrun = OVERRUN * request.seconds + OVERRUN_SECONDS + filling
            deadline = min(clock.now() + overrun, run.began + request.longest)
        watchdog.start(deadline, when_idle=False)
        event = yield from follower.follow(run.loop)
        if event is LoopEvent.LEFT:
            is_last = len(run.sites) >= request.runs or follower.has_cut
            watchdog.start(deadline, when_idle=is_last and follower.has_trained_everywhere)
            event = yield True
    if run.error and (shortage_of(run.error) or not run.sites):
        watchdog.cancel()
        raise failure_of(run.error)
    stalls.free_the_rest()
    if not run.exits_at_once:
        follower.begin_exit()
        atexit._run_exitfuncs()  # here, where the script's own handlers get their lines
    watchdog.cancel()
    return timesheet(Ending.FAILED if run.error else Ending.EXITED)
