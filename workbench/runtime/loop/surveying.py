"""The first run of a script: finds its loops, and captures their outlines."""

import ast
import contextlib
import linecache
import re
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from workbench.common import syntax
from workbench.common.user_files import is_users_file
from workbench.outline.code import Site
from workbench.outline.job import JobFacts
from workbench.outline.script_requests import Capture, SetUpTime, Survey, SurveyedLoop
from workbench.runtime.capture.recorder import Recorder
from workbench.runtime.capture.repeated_calls import RepeatedCalls
from workbench.runtime.guard_records import is_ours, is_own_file
from workbench.runtime.loop.config_files import ConfigReads
from workbench.runtime.loop.errors import error_of, shortage_of
from workbench.runtime.loop.fit_loop import FitLoop
from workbench.runtime.loop.hand_loop import HandLoop
from workbench.runtime.loop.loop import Loop, LoopEvent, Steering
from workbench.runtime.loop.running import ScriptRun
from workbench.runtime.loop.shortening import cut_short
from workbench.runtime.loop.stack_choice import StackChoice
from workbench.runtime.loop.watchdog import Watchdog

COUNTING_SECONDS = 20
REPEATING_SECONDS = 6  # the same, where all that is left to see is how often one loop runs
MANY_FITS = 30  # in a row, on one model
TRAINS = re.compile(r"\.fit(?:_generator)?\(|GradientTape\(|train_on_batch\(")
_REPEATS = (ast.For, ast.While, ast.ListComp, ast.FunctionDef)


def survey(
    run: ScriptRun, request: Capture, answer_now: Callable[[Survey], None]
) -> Steering[Survey]:
    """Run the script and capture its loops. `answer_now` ends the worker if the rest takes long."""
    recorder, only = Recorder(is_own_file), request.only
    nothing = Survey((), False, ())
    stack = StackChoice(
        restart=lambda variables: answer_now(replace(nothing, needs=tuple(variables.items()))),
        refuse=lambda advice: answer_now(replace(nothing, refusal=advice)),
    )
    stack.install()
    recorder.install()
    repeats = RepeatedCalls(recorder.calls, lambda: bool(run.hooks.running))
    repeats.install()
    configs = ConfigReads()
    captured: dict[Site, JobFacts] = {}
    seen: list[Site] = []
    set_up_seconds = 0.0
    deadline = time.monotonic() + request.seconds
    watchdog = Watchdog(lambda: answer_now(so_far(counted_all=False)))

    def so_far(counted_all: bool, error: str | None = None) -> Survey:
        sites, files = list(run.sites), configs.files()
        facts = {site: replace(job, config_files=files) for site, job in list(captured.items())}
        for site in list(facts)[:1]:
            facts[site] = replace(facts[site], repeated_calls=repeats.described())
        loops = (
            SurveyedLoop(site, sites.index(site) + 1, runs, facts.get(site))
            for site, runs in Counter(sites).items()
        )
        set_up = SetUpTime(set_up_seconds, run.set_up.kept_seconds)
        return Survey(tuple(loops), counted_all, tuple(run.files), error, set_up)

    def capture(describe: Callable[..., JobFacts], *arguments: Any) -> None:
        assert loop
        if only == -1:
            captured.clear()
        # The other loops can be tuned without a later one that defies description.
        with contextlib.suppress(Exception) if captured else contextlib.nullcontext():
            captured[loop.site] = describe(*arguments)
        if only == -1:
            return watchdog.start(deadline, when_idle=False)
        is_all = _trains_in_one_place(run) and not _may_repeat_calls(run, loop, repeats)
        if in_plain_sight and is_all:
            answer_now(so_far(counted_all=True))
        seconds = REPEATING_SECONDS if is_all else COUNTING_SECONDS
        watchdog.start(min(deadline, time.monotonic() + seconds), when_idle=False)

    def capture_by_hand(epoch: int) -> None:
        if epoch == 1 and isinstance(loop, HandLoop):
            capture(recorder.capture_loop, loop.site, loop.epoch_site)

    event = yield run
    while event is LoopEvent.FOUND:
        loop = run.loop
        assert loop
        stack.has_trained = True
        if not seen:
            set_up_seconds = loop.began - run.began + run.set_up.recalled_seconds
        if isinstance(loop, FitLoop):
            repeats.note_fit(loop.fit, loop.model, loop.arguments)
        is_endless = repeats.count("fit") > MANY_FITS * len(run.sites)
        if captured and is_endless and only != -1 and _trains_in_one_place(run):
            answer_now(so_far(counted_all=False))
        is_new = loop.site not in seen
        if is_new:
            seen.append(loop.site)
        if not (is_new and only in (None, -1, len(seen))):
            event = yield from cut_short(loop)
            continue
        in_plain_sight = _runs_once(run, loop_depth=0 if isinstance(loop, FitLoop) else 2)
        if isinstance(loop, FitLoop):
            capture(recorder.capture_fit, loop.model, loop.arguments)
        event = yield from cut_short(loop, after_epoch=capture_by_hand)
    watchdog.cancel()
    if not captured and (shortage := shortage_of(run.error)):
        raise shortage
    error = error_of(run.error) if run.error else None
    if isinstance(run.error, SystemExit) and not run.sites:
        error = f"{error}\nIts arguments go in args=, or after -- on the command line."
    return so_far(run.error is None, error)


def _runs_once(run: ScriptRun, loop_depth: int) -> bool:
    """Tell whether no loop is around this one, and each function on the way has one caller."""
    if len(run.hooks.running) > loop_depth or run.joins_threads:
        return False
    source = _source_of(run)
    frame, in_library = sys._getframe(), False
    while frame := frame.f_back:  # type: ignore[assignment]
        code = frame.f_code
        is_function = is_own_file(code.co_filename) and code.co_name != "<module>"
        if is_own_file(code.co_filename) and in_library:
            return False  # which may call it again, as a search does for each trial
        in_library |= not is_users_file(code.co_filename) and not is_ours(code.co_filename)
        if is_function and len(re.findall(rf"\b{re.escape(code.co_name)}\b", source)) != 2:
            return False
    return True


def _trains_in_one_place(run: ScriptRun) -> bool:
    return len(TRAINS.findall(_source_of(run))) <= 1


def _may_repeat_calls(run: ScriptRun, loop: Loop, repeats: RepeatedCalls) -> bool:
    """Tell whether there is more to see: `predict` in a loop, or a step's later arguments."""
    if isinstance(loop, HandLoop) and repeats.has_numbers:
        return True
    trees = (syntax.parse("".join(linecache.getlines(file))) for file in run.files)
    repeating = (x for tree in trees for x in ast.walk(tree) if isinstance(x, _REPEATS))
    return any(getattr(x, "attr", "") == "predict" for node in repeating for x in ast.walk(node))


def _source_of(run: ScriptRun) -> str:
    return "".join(line for file in run.files for line in linecache.getlines(file))
