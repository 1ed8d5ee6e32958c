"""A workbench's state and history, and how a piece of work gets the workers."""

import contextlib
import copy
import functools
import logging
import shutil
import sys
import tempfile
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from workbench.common.drawing import Result, to_plain
from workbench.common.interpreter import Interpreter
from workbench.common.interrupts import uninterrupted
from workbench.common.stamps import file_stamp
from workbench.diagnostics.gpus import gpu_memory_holder
from workbench.diagnostics.hardware import find_hardware
from workbench.diagnostics.program_time import ProgramTime
from workbench.errors import WorkbenchError
from workbench.jobs.job import Job
from workbench.jobs.overview import CodeView, Overview
from workbench.knobs.checklist import changes_between
from workbench.measure.background import Background
from workbench.measure.conditions import machine_is_free
from workbench.measure.context import RunContext
from workbench.measure.history import alike, gains_since_start, latest_run
from workbench.measure.monitor import Listener, Monitor, Progress
from workbench.measure.profiling import Profiler
from workbench.measure.results import Comparison
from workbench.measure.sentences import STOPPED
from workbench.measure.whole_run import run_job
from workbench.outline.script import Script
from workbench.runtime.protocol import Failure, Stopped
from workbench.studies import edits, resuming, toggling
from workbench.studies.command import Words
from workbench.studies.inference.study import InferenceStudy
from workbench.studies.prewarm import warm_workers
from workbench.studies.storage.journal import Journal
from workbench.studies.storage.migration import keys_of
from workbench.studies.storage.study import Study
from workbench.studies.toggle_log import ToggleLog
from workbench.studies.toggling import Settings, with_found_rate
from workbench.studies.versions import comparing as versions
from workbench.studies.versions.result import Side, VersionComparison
from workbench.workers.guard_link import GuardLink
from workbench.workers.launcher import shared_launcher
from workbench.workers.pool import Pool

IDLE_SECONDS, GPU_IDLE_SECONDS = 600, 120
NARROWING_SECONDS = 8
NARROW_ENOUGH = 1.06  # the high end of an interval over its low end
ORIGIN_IS_GONE = (
    "The program as it was at the start is no longer at hand. compare_with() takes its commit, or "
    "its backup."
)
Knobs = Mapping[str, Any]
R = TypeVar("R", bound=Result)
C = TypeVar("C", bound=Comparison)
T = TypeVar("T")

log = logging.getLogger(__name__)
_shown: "weakref.WeakSet[Session]" = weakref.WeakSet()


def no_result(failure: Failure | None) -> NoReturn:
    """Raise the failure, for work that has no result if the job cannot be looked at."""
    raise WorkbenchError(f"The job cannot run. {failure}" if failure else STOPPED) from None


class Session:
    """A workbench's knobs, history and workers.

    It is made before its job, which needs its folder and hardware. `begin` then takes the job.
    """

    def __init__(
        self, time_limit: float, memory_limit: int | None, python: Interpreter, guard: GuardLink
    ) -> None:
        python.check()
        self.time_limit, self.hardware = time_limit, find_hardware(python)
        self.folder = Path(tempfile.mkdtemp(prefix="job-", dir=shared_launcher(python).folder))
        guard.set_up_folder = self.folder / "set-up"
        self.pool = Pool(self.hardware, memory_limit, guard)
        idle = GPU_IDLE_SECONDS if self.hardware.gpu else IDLE_SECONDS
        self.background = Background(idle, self.pool.release_everything)
        self._release = weakref.finalize(self, _release, self.background, self.pool, self.folder)
        self._release.atexit = False  # type: ignore[misc]  # the fork server cleans up then
        self.profiler, self.inference = Profiler(), InferenceStudy()
        self.journal = Journal(self.hardware)
        self.listeners: list[Listener] = []
        self._code: tuple[Knobs, CodeView] | None = None  # with the config that it belongs to
        self._resumable: tuple[Study | None] | None = None  # once it has been looked for
        self._followed_up: list[object] = []  # configs diagnosed, and toggles narrowed, unasked
        self._applied: edits.Applied | None = None  # until its row is made
        self._compared: Comparison | None = None  # on request, with nothing changed since
        self._results_before_edit = 0
        self._programs: dict[str, ProgramTime] = {}
        self._warmed = threading.Event()
        self._has_panel = False
        self._monitor = Monitor()
        self._replaced = False  # in the notebook, by another workbench
        self._start_failed = False
        self._told_of_holder = False
        self._check_gpu_memory()

    def begin(self, job: Job, knobs: Knobs, words: Words | None) -> None:
        """`words` name the job on the command line."""
        self.job, self.words = job, words
        start = Settings().changed(job.accept(knobs))
        self.toggles = ToggleLog(start, start)
        job.check(self.knobs)
        log.debug("A new workbench on %s, with %s", self.hardware, knobs)
        self._prewarm()

    # State

    @property
    def is_open(self) -> bool:
        return self._release.alive

    @property
    def settings(self) -> Settings:
        return self.toggles.settings

    @property
    def knobs(self) -> dict[str, Any]:
        """The knobs that the user has set, on top of the job's start."""
        return self.settings.knobs

    @property
    def history(self) -> list[Comparison]:
        return self.toggles.history

    def config(self) -> dict[str, Any]:
        """The value of every knob.

        Starts work only for values that nothing else is finding out, and that did not fail.
        """
        if self.is_open and not self._start_failed:
            self.background.wait_until(lambda: self.job.start_is_known)
            if not self.job.start_is_known or self.settings.needs_range_test:
                self._start_failed = bool(self.attempt(self.refresh, lambda failure: failure))
        return self.job.config(self.knobs)

    def overview(self) -> Overview:
        toggles, code = self.toggles, self._code
        overview = self._job_overview(toggles.settings.knobs)
        earlier = self._resumable[0] if self._resumable else None
        is_lost = toggles.fixed and not toggles.origin
        return replace(
            overview,
            code=code[1] if code and alike(code[0], overview.config) else None,
            can_undo=toggles.can_undo,
            can_redo=toggles.undone is not None,
            resumable=earlier,
            edited=self.edited(),
            results_before_edit=self._results_before_edit,
            refusals={**overview.refusals, **({"total": ORIGIN_IS_GONE} if is_lost else {})},
        )

    def edited(self) -> tuple[str, ...]:
        edited = tuple(self.job.edited()) if self.is_open else ()
        is_ours = self._applied and self._applied.explains(edited)
        return () if is_ours else edited

    def study(self) -> Study:
        overview = self._job_overview(self.knobs)
        job: dict[str, Any] = {"title": overview.title, "details": overview.details}
        if self.words:
            job["command"] = [list(each) for each in self.words]
        if review := self.job.known_review(self.knobs):
            job["checked"] = {**to_plain(review.equivalence), "notes": list(review.notes)}
        if self.toggles.fixed:
            changes = changes_between(self.job.as_written(), overview.config)
            job["knobs"] = to_plain({name: new for name, (_, new) in changes.items()})
        if edited := self.edited():
            job["edited"] = list(edited)
        return self.journal.study(job, overview.config, self.history, self._compared)

    def _job_overview(self, knobs: Knobs) -> Overview:
        """Return the job's overview, with the expected device until a worker has reported."""
        overview, gpus = self.job.overview(knobs), self.pool.reported_gpus
        *details, device = overview.details.split(" · ")
        if guard := self.pool.guard.in_force:
            details.append(f"your files are protected ({guard})")
        if gpus is not None and (gpus or self.hardware.gpu):
            names = " and ".join(dict.fromkeys(gpu.name for gpu in gpus))
            device = names or f"CPU only: the {self.hardware.gpu} is not used"
        return replace(overview, details=" · ".join([*details, device]))

    def accept(self, knobs: Knobs | None, more: Knobs | None = None) -> dict[str, Any]:
        self._check_open()
        accepted = self.job.accept({} if knobs is None else knobs)
        return accepted | (self.job.accept(more) if more else {})

    def keep(self, result: R) -> R:
        """Add a result to the study, which is saved when the work ends."""
        self.journal.add(result, self.job.config(self.knobs))
        self.job.mark_measured()
        return result

    def keep_compared(self, result: C) -> C:
        """Keep a comparison that is no row of the history. A summary is then about that."""
        self._compared = self.keep(result)
        return result

    def save(self, result: Result) -> None:
        """Keep a result in the middle of long work, and save it at once."""
        self.keep(result)
        self.journal.keep_current(self.study())

    @uninterrupted()
    def add_toggle(self, result: Comparison, after: Settings) -> None:
        if result.changes:
            self.keep(result)
            self._compared = None
        self.toggles = self.toggles.adding(result, after)

    def rewind(self, move: Callable[[ToggleLog], ToggleLog]) -> None:
        """Undo, redo or reset."""
        with self.working():
            self.toggles = move(self.toggles)

    def apply(self, context: RunContext) -> None:
        notes = self.job.apply(self.knobs, context)
        if written := self.job.changed_meanwhile():
            stamps = {str(file): file_stamp(str(file)) for file in written}
            self._applied = edits.Applied(stamps, self.job.known_review(self.knobs))
        context.notify(notes)
        self.refresh(context)

    def resume(self, saved: Study | None, context: RunContext) -> None:
        start = self.toggles.start
        script = self.job.plan(start.knobs, context).script
        if not (saved := saved or self._earlier_study(script)):
            raise WorkbenchError("No earlier study of this job was saved on this machine.")
        resuming.check_resumable(saved, self.study(), self.job, start, *keys_of(script))
        toggles = resuming.replayed(saved, self.job, start)
        self.job.check(toggles.settings.knobs)
        with uninterrupted():
            self.journal.take_over(saved, script)
            self.toggles = replace(toggles, undone=self.toggles if self.toggles.can_undo else None)
            self._resumable = (None,)
            last_edit = toggles.history[toggles.fixed - 1] if toggles.fixed else None
            places = (n for n, each in enumerate(saved.results) if each is last_edit)
            self._results_before_edit = next(places, 0)

    def _earlier_study(self, start: Script) -> Study | None:
        return self.journal.latest_with(*keys_of(start), *filter(None, [self.job.source]))

    def look_again(self, context: RunContext, wants_row: bool = False) -> None:
        """Refresh the job. If the user's files have changed, the history goes on across that."""
        was, edited = copy.copy(self.job), self.job.edited()
        is_only_applied = self._applied and self._applied.explains(edited)
        self.job.refresh(context)
        if not was.source or was.source == self.job.source:
            return
        log, applied, job = self.toggles, self._applied, self.job
        settings = Settings() if applied else edits.kept_settings(log.settings, was, job)
        dropped = [name for name in log.settings.chosen if name not in settings.chosen]
        row, results = None, len(self.study().results)
        if applied and is_only_applied and log.toggles:
            row = edits.apply_row(log, was, job, applied.review, context)
        elif log.toggles or wants_row:
            log, row = edits.edit_row(log, was, job, settings, context)
        else:
            log = ToggleLog(settings, settings)
        with uninterrupted():
            self.toggles = log.after_edit(self.keep(row), settings) if row else log
            self._applied = self._code = self._compared = None
            self._followed_up, self._results_before_edit = [], results
            self._resumable = (None,) if self.toggles.toggles else None
        if dropped and not applied:
            context.notify([f"After your edit, these are as you wrote them: {', '.join(dropped)}."])

    # Measurements that follow a toggle

    def measure_edit(self, seconds: float | None, context: RunContext) -> Comparison:
        self.look_again(context, wants_row=True)
        if not (row := self.toggles.unmeasured_edit):
            raise WorkbenchError("There is no edit to measure. Change your script, and save it.")
        start = versions.unmeasured(row._sides[0], row._sides[1], row.changes, context)
        result = self.keep(versions.measured(start, context, seconds))
        self.toggles = self.toggles.replacing(row, result)
        return result

    def measure_longer(
        self, earlier: Comparison, seconds: float | None, context: RunContext
    ) -> Comparison:
        result: Comparison
        if "apply" in earlier.changes:
            raise WorkbenchError("apply() changed no speed, so there is nothing to measure longer.")
        if isinstance(earlier, VersionComparison):
            result = versions.measured(earlier, context, seconds, enough=lambda _: False)
        else:
            self.look_again(context)
            result = toggling.continued(earlier, self.job, self.profiler, context, seconds)
        if result.verdict != "failed":
            self.toggles = self.toggles.replacing(earlier, self.keep(result))
            self._compared = result if self._compared is earlier else self._compared
        return result

    def measure_total(self, seconds: float | None, context: RunContext) -> Comparison:
        result: Comparison
        if origin := self.toggles.origin:
            changes = {"against": ("the start", self.job.name)}
            start = versions.unmeasured(
                origin, Side(self.job.pinned(), self.knobs), changes, context
            )
            result = versions.measured(start, context, seconds)
        elif self.toggles.fixed:
            raise WorkbenchError(ORIGIN_IS_GONE)
        else:
            result = toggling.compare_with_start(
                self.toggles.start, self.settings, self.job, context, seconds
            )
        self.journal.add_total(result)
        return result

    # Work

    def attempt(
        self, work: Callable[[RunContext], T], otherwise: Callable[[Failure | None], T]
    ) -> T:
        """Do the work. `otherwise` turns a failure, or a stop (None), into a result."""
        with self.working() as context:
            try:
                return work(context)
            except Stopped:
                log.debug("Stopped before there was a result")
                return otherwise(None)
            except Failure as failure:
                return otherwise(context.explained(failure))
            except WorkbenchError as refusal:
                if held := context.held_back(only_new=True):  # which may be the cause
                    raise WorkbenchError("\n".join([str(refusal), *held])) from None
                raise
            finally:
                context.notify(context.held_back(only_new=True))

    def on_current_job(self, work: Callable[[RunContext], T]) -> T:
        """Refresh the job and do the work. If the job cannot run, that is a WorkbenchError."""

        def refreshed(context: RunContext) -> T:
            self.refresh(context)
            return work(context)

        return self.attempt(refreshed, no_result)

    def refresh(self, context: RunContext) -> None:
        self.look_again(context)
        settings = with_found_rate(self.settings, self.job, context)
        self.toggles = replace(self.toggles, settings=settings)

    def knobs_with(self, changes: Knobs, context: RunContext) -> dict[str, Any]:
        return with_found_rate(self.settings.changed(changes), self.job, context).knobs

    @contextlib.contextmanager
    def working(self) -> Iterator[RunContext]:
        """Take the workers for one piece of work. Afterwards, save the study and pre-warm."""
        self._check_open()
        if self._replaced:
            self.mark_shown()
        monitor = Monitor(functools.partial(_tell, self.listeners))
        with self.background.foreground(monitor):
            self._monitor, self._start_failed = monitor, False
            try:
                monitor.report("preparing", "Preparing")
                if "tensorflow" in sys.modules:  # the kernel may have built a model meanwhile
                    self._check_gpu_memory()
                yield replace(self._context(), monitor=monitor)
            finally:
                try:
                    with uninterrupted():
                        self.journal.keep_current(self.study())
                        self._prewarm()
                finally:
                    monitor.report("done")

    def stop(self, discard: bool = False) -> None:
        self._monitor.stop(discard)

    def mark_shown(self) -> None:
        """Make this the one workbench that stays warm, since a notebook keeps all it has shown."""
        for earlier in [each for each in _shown if each is not self]:
            earlier._replaced = True
            earlier.background.rest()
        self._replaced = False
        _shown.clear()
        _shown.add(self)

    def attach_panel(self) -> None:
        """Spend idle time, from now on, on what the panel shows."""
        self._has_panel = True
        if self._warmed.is_set():  # or else the work under way goes on to that
            self._prewarm()

    def close(self) -> None:
        self.stop(discard=True)
        self._release()

    def _context(self) -> RunContext:
        return RunContext(
            self.pool, self.hardware, self.time_limit, place=self.job.place, programs=self._programs
        )

    def _check_gpu_memory(self) -> None:
        if self.hardware.gpu and not self._told_of_holder and (holder := gpu_memory_holder()):
            self._told_of_holder = True
            warnings.warn(f"GPU: Little memory is left for jobs. {holder}", stacklevel=4)

    def _check_open(self) -> None:
        if not self.is_open:
            raise WorkbenchError("This workbench is closed. Make a new one.")

    def _prewarm(self) -> None:
        # The task holds no reference to self, so a workbench that is dropped is released.
        job, knobs, listeners, owner = self.job, self.knobs, self.listeners, weakref.ref(self)
        last = latest_run(self.study().results, job.config(knobs), job.source)
        last = last or (self.history[-1].after if self.history else None)
        idle = self._context()
        warmed = self._warmed = threading.Event()

        def prepare(monitor: Monitor) -> None:
            def say(phase: str, message: str = "") -> None:
                _tell(listeners, Progress(phase, message, background=True))

            def for_panel(work: Callable[[Session, RunContext], None]) -> None:
                if (session := owner()) and session._has_panel:
                    work(session, context)

            monitor.listener = lambda progress: say(progress.phase, progress.message)
            context = replace(idle, monitor=monitor)
            try:
                try:
                    if not job.inspected:
                        job.refresh(context)
                        say("prepared")
                    for_panel(Session._look_up)
                    if job.edited():  # what is learnt now would be of neither version
                        return say("done")
                    warm_workers(job, knobs, last, context)
                finally:
                    warmed.set()
                for_panel(Session._follow_up)
                say("done")
            except (Failure, WorkbenchError) as error:
                log.debug("Pre-warming failed: %s", error)
                say("failed", "\n".join([str(error), *context.held_back()]))

        if self._replaced:
            self.background.rest()
        elif self.is_open:
            self.background.start(prepare)

    def _look_up(self, context: RunContext) -> None:
        """Find out what `overview` gives but cannot wait for."""
        start = self.toggles.start.knobs
        self._code = (self.job.config(self.knobs), self.job.code(start, self.knobs, context))
        script = self.job.plan(start, context).script
        self.journal.start_key = script.key
        if not self._resumable:
            self._resumable = (self._earlier_study(script),)
        context.monitor.report("prepared")

    def _follow_up(self, context: RunContext) -> None:
        """Diagnose the job as it stands. On a free machine, also firm up its figures."""
        if not self.overview().code:  # the panel came in the meantime
            self._look_up(context)
        if self._monitor.stopped and not self._monitor.discarded:
            return  # the user has just asked for quiet
        config = self.job.config(self.knobs)
        known = latest_run(self.study().results, config, self.job.source)
        if config not in self._followed_up and not (known and known.has_whole_profile):
            plan = self.job.plan(self.knobs, context)
            run = run_job(context.part("Diagnosing the job", 0), plan, self.profiler)
            context.monitor.check()
            if self.job.edited():
                return
            self._followed_up.append(config)
            self.journal.add_unasked(run)
            self.journal.keep_current(self.study())
            context.monitor.report("prepared")
            warm_workers(self.job, self.knobs, run, context)
        # The job has run, so a failure here is none of the user's concern.
        with contextlib.suppress(Failure, WorkbenchError):
            self._firm_up(context)

    def _firm_up(self, context: RunContext) -> None:
        if not self.toggles.can_undo or self.job.edited():
            return
        last, gain = self.history[-1], gains_since_start(self.history, self.journal.totals)[-1]
        narrow = last.low and last.high and last.high / last.low < NARROW_ENOUGH
        narrowing = last._plans and not narrow and not any(last is r for r in self._followed_up)
        if (gain.measured and not narrowing) or not machine_is_free(context.monitor):
            return
        if not gain.measured and not self.toggles.fixed:
            part = context.part("Measuring the total against the start", 0)
            total = toggling.compare_with_start(
                self.toggles.start, self.settings, self.job, part, None
            )
            context.monitor.check()  # one that was cut short is measured again later
            self.journal.add_total(total)
            context.monitor.report("prepared")
        if narrowing:
            part = context.part("Narrowing the interval", 0)
            self._followed_up.append(self.measure_longer(last, NARROWING_SECONDS, part))
        self.journal.keep_current(self.study())
        context.monitor.report("prepared")
        warm_workers(self.job, self.knobs, last.after, context)


def _tell(listeners: Sequence[Listener], progress: Progress) -> None:
    for listener in list(listeners):  # another thread may add or remove one
        listener(progress)


def _release(background: Background, pool: Pool, folder: Path) -> None:
    background.close(pool.release_everything)
    shutil.rmtree(folder, ignore_errors=True)
