"""Lays the panel out, passes clicks to the task queue, and draws the workbench as it stands."""

import functools
import math
import threading
import time
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets

from workbench.errors import WorkbenchError
from workbench.measure import sentences
from workbench.measure.history import alike
from workbench.measure.monitor import Progress
from workbench.measure.results import Comparison
from workbench.views.panel import markup
from workbench.views.panel.checklist import ChecklistView
from workbench.views.panel.code import CodePage
from workbench.views.panel.inference import InferencePage
from workbench.views.panel.overview import OverviewPage
from workbench.views.panel.parts import button, close_all, set_visible, styled, toolbar
from workbench.views.panel.snapshot import PanelState
from workbench.views.panel.studies import StudiesPage
from workbench.views.panel.tabs import Tabs
from workbench.views.panel.task_queue import Kind, TaskQueue

if TYPE_CHECKING:
    from workbench.bench import Workbench

# The browser may share the job's cores, so it is given little to draw while the job is timed.
UPDATE_SECONDS = 0.4
WATCH_SECONDS = 0.5  # between looks at the user's files, and at the time left
LEFT_STEP = 5  # seconds, in which that is counted down


class Panel:
    def __init__(self, bench: "Workbench", in_callback: bool = False) -> None:
        """Build the panel. `in_callback` is explained at `TaskQueue`."""
        self._bench = bench
        self._tasks = TaskQueue(bench, self._refresh, in_callback)
        self._drawing, self._refreshing = threading.RLock(), threading.RLock()
        if in_callback:
            _ = bench.config  # which waits until the knobs are known, since no thread may draw them
        self._now = PanelState.of(bench)
        self._progress: Progress | None = None  # of the work under way, whoever began it
        self._progress_at = 0.0
        self._is_preparing = not in_callback  # or else the work in idle time has ended
        self._dismissed = False  # the offer to resume
        self._failure: str | None = None  # why the job cannot run
        self._last_update = 0.0
        self._closed = False

        self._title, self._message, self._verdict = widgets.HTML(), widgets.HTML(), widgets.HTML()
        self._bar = widgets.FloatProgress(max=1)
        self._checklist = ChecklistView(self._want)
        self._studies = StudiesPage(bench, self._starter("study", "Studies"))
        self._inference = InferencePage(bench, self._starter("study"), self._refuse)
        self._code = CodePage(bench, self._starter("study"))
        self._overview = OverviewPage(self._want)
        pages = {
            "Overview": self._overview,
            "Code": self._code,
            "Studies": self._studies,
            "Inference": self._inference,
        }
        self._tabs = Tabs(pages, self._tasks.aside, bench.python)

        def asking(kind: Kind, label: str, call: Callable[[], object]) -> Callable[[], None]:
            return lambda: self._starter(kind)(label, lambda: _trouble_in(call()))

        self._tune = button("Tune", self._studies.tune, "Search for faster knobs by itself")
        self._undo = button("Undo", self._then_draw(self._tasks.undo), "Take back the last change")
        self._redo = button("Redo", self._then_draw(self._tasks.redo), "Take back Undo or Reset")
        self._reset = button("Reset", self._then_draw(self._tasks.reset), "Go back to the start")
        self._stop = button("Stop", self._tasks.stop, "End now, and keep what was measured")
        self._race = button("Race it", self._studies.race_last_toggle, "Compare time to accuracy")
        self._longer = button(
            "Measure longer", asking("refinement", "Measuring longer", bench.measure_longer)
        )
        self._total = button(
            "Measure the total", asking("refinement", "Measuring the total", bench.measure_total)
        )
        self._retry = button("Try again", asking("refinement", "Diagnosing the job", bench.run))
        self._offer = widgets.HTML()
        resuming = asking("rewind", "Resuming", lambda: bench.resume(bench.overview.resumable))
        resume = button("Resume", resuming, "Go on with its toggles and results")
        dismiss = button("Dismiss", self._then_draw(self._dismiss), "It stays saved")
        self._resuming = styled(toolbar(self._offer, resume, dismiss), "wb-offer")
        self._edit_offer = widgets.HTML()
        measuring = button(
            "Measure the edit", self._measure_edit, "Is it faster, and does it train the same?"
        )
        self._editing = styled(toolbar(self._edit_offer, measuring), "wb-offer")
        self.root = self._laid_out()

        self._refresh()
        bench.watch(self._on_progress)
        if in_callback:
            self._tabs.on_select = self._refresh
        else:
            self._tasks.aside(_load_charts)
            self._tasks.aside(functools.partial(_keep_calling, weakref.WeakMethod(self._keep_up)))

    def close(self) -> None:
        with self._refreshing, self._drawing:
            self._closed = True
            self._checklist.close()
            self._tabs.close()
            close_all(self.root)

    def _laid_out(self) -> widgets.Box:
        css = Path(__file__).with_name("style.css").read_text("utf-8")
        head = widgets.HBox([self._title, self._tune, self._undo, self._redo, self._reset])
        buttons = (self._stop, self._retry, self._race, self._total, self._longer)
        status = styled(widgets.HBox([self._bar, self._message, *buttons]), "wb-status")
        results = widgets.VBox(
            [self._verdict, self._editing, self._resuming, status, self._tabs.root]
        )
        body = widgets.HBox([self._checklist.root, styled(results, "wb-results")])
        parts = [widgets.HTML(markup.stylesheet(css)), styled(head, "wb-head"), body]
        styled(body, "wb-body")
        return styled(widgets.VBox(parts), "wb", "tex2jax_ignore", "mathjax_ignore")

    # What the user does

    def _measure_edit(self) -> None:
        def measure() -> str | None:
            result = self._bench.measure_edit()
            return (
                None if any(result is row for row in self._bench.history) else _trouble_in(result)
            )

        self._starter("edit", "Result")("Your edit", measure)

    def _dismiss(self) -> None:
        self._dismissed = True

    def _want(self, name: str, value: Any) -> None:
        knob = next(state.knob for state in self._now.overview.knobs if state.knob.name == name)
        try:
            value = knob.accept(value)
        except WorkbenchError as error:
            return self._refuse(error)
        self._tasks.want(name, value)
        self._draw()
        if not self._tasks.studying:
            self._tabs.back_to_results()

    def _refuse(self, error: WorkbenchError) -> None:
        self._tasks.refuse(error)
        self._draw()

    def _starter(
        self, kind: Kind, tab: str | None = None
    ) -> Callable[[str, Callable[[], Any]], None]:
        def start(label: str, action: Callable[[], Any]) -> None:
            if tab:
                self._tabs.select(tab)
            self._tasks.do(kind, label, action)
            self._draw()

        return start

    def _then_draw(self, action: Callable[[], None]) -> Callable[[], None]:
        def act() -> None:
            action()
            self._draw()

        return act

    # What the workbench does

    def _on_progress(self, progress: Progress) -> None:
        if self._closed or (progress.background and self._tasks.in_callback):
            return
        previous, phase = self._progress, progress.phase
        self._progress = None if phase in ("done", "failed", "prepared") else progress
        self._progress_at = time.monotonic()
        has_ended = progress.background and phase in ("done", "failed")
        self._is_preparing = not (has_ended or self._tasks.in_callback)
        if phase == "failed":
            self._failure = progress.message
        elif phase == "verdict" or (phase == "done" and progress.background):
            self._failure = None
        if self._progress is None or (phase == "verdict" and self._toggling()):
            self._refresh()
        elif (
            not previous
            or (previous.phase, previous.message) != (phase, progress.message)
            or time.monotonic() - self._last_update > UPDATE_SECONDS
        ):
            self._last_update = time.monotonic()
            self._draw_status()

    def _keep_up(self) -> bool:
        """Redraw for an edit that was saved and for the time left. Tell whether to look again."""
        if self._bench.edited_files != self._now.overview.edited:
            self._refresh()
        elif self._progress and self._progress.seconds_left is not None:
            self._draw_status()
        return not self._closed

    def _refresh(self) -> None:
        with self._refreshing:
            if self._closed:
                return
            self._now, task = PanelState.of(self._bench), self._tasks.running
            self._draw()
            live = task.latest if task and task.has_workers else None
            fresh = live and live.phase == "verdict" and self._toggling()
            self._tabs.show(self._now, live.comparison if live and fresh else None)
            self._tabs.label(self._now, self._toggling())

    def _toggling(self) -> str | None:
        task = self._tasks.running
        return str(task) if task and task.kind == "toggle" and not task.successor else None

    def _draw(self) -> None:
        with self._drawing:
            if self._closed:
                return
            now, tasks = self._now, self._tasks
            overview, wanted = now.overview, tasks.wanted
            self._title.value = markup.title(overview)
            self._checklist.show(overview, wanted, now.suggestions)
            self._undo.disabled = not tasks.can_take_back and (
                tasks.studying or not overview.can_undo
            )
            self._redo.disabled = not overview.can_redo or tasks.studying or bool(wanted)
            self._reset.disabled = tasks.studying or not (overview.can_undo or wanted)
            set_visible(self._editing, now.edited and not tasks.tasks)
            self._edit_offer.value = markup.edit_offer(now.edited)
            is_offered = overview.resumable and not self._dismissed
            set_visible(self._resuming, is_offered and not (tasks.tasks or now.edited))
            if overview.resumable:
                self._offer.value = markup.resume_offer(overview.resumable)
            self._draw_status()

    def _draw_status(self) -> None:
        with self._drawing:
            if self._closed:
                return
            now, progress, last = self._now, self._progress, self._now.last
            config = now.overview.config
            notices = [n for n in self._tasks.notices if not n.config or alike(n.config, config)]
            self._verdict.value = markup.banner(*self._headline(), notices)
            working = bool(self._tasks.tasks or (progress and not progress.background))
            self._bar.value = progress.share if working and progress and progress.share else 0.0
            self._message.value = markup.faint(self._status_line(working))
            set_visible(self._bar, working)
            set_visible(self._stop, working)
            stands = now.overview.can_undo or (last and last.is_of_versions)
            at_rest = not working and stands and not now.edited
            is_diagnosed = now.run and now.run.has_whole_profile
            left_undiagnosed = not (is_diagnosed or progress or self._is_preparing)
            self._retry.description = "Try again" if self._failure else "Diagnose"
            set_visible(
                self._retry, not (working or now.edited) and (self._failure or left_undiagnosed)
            )
            set_visible(self._longer, at_rest and last and last.pairs and last.script)
            lacks_total = now.gain and not now.gain.measured
            set_visible(
                self._total, at_rest and lacks_total and "total" not in now.overview.refusals
            )
            set_visible(self._race, at_rest and last and self._is_worth_a_race(last))

    def _headline(self) -> tuple[str, str, str]:
        now, task = self._now, next(iter(self._tasks.tasks), None)
        if task and task.kind == "study":
            return "running", f"{task}…", "Stop ends it early. Other clicks wait for it."
        if task and task.kind != "rewind":
            if (live := task.latest) and live.comparison:
                word = markup.verdict if live.phase == "verdict" else markup.estimate
                return word(live.comparison)
            if task.kind == "edit":
                return "running", f"{task}:", "checking that it trains the same model"
            return "running", f"{task}:", "starting"
        if now.overview.edited:
            return "idle", f"Edited: {now.edited}.", "Every figure below is from before that."
        if self._failure:
            return "failed", "✗ The job cannot run.", self._failure
        if now.last:
            return markup.verdict(now.last)
        if now.diagnosis:
            return "idle", *markup.diagnosed(now.diagnosis, now.overview.is_program)
        if not now.overview.ready:
            return "running", "Reading the job…", "It runs up to its first training steps."
        if self._is_preparing or self._progress:
            how = "Your program runs once, with long loops cut short."
            return "running", "Finding what is slow…", how if now.overview.is_program else ""
        return "idle", "Not diagnosed yet.", "Choose Diagnose, or tick a knob to measure it."

    def _status_line(self, working: bool) -> str:
        progress, now = self._progress, self._now
        if working:
            line = f"{progress.message}…" if progress and not progress.background else ""
            waiting = ", ".join(map(str, self._tasks.tasks[1:]))
            return " ".join(
                filter(None, [line, self._time_left(), waiting and f"Next: {waiting}."])
            )
        if progress and not (now.last or now.run):
            return f"{progress.message}…"
        line = f"Since the start: {now.gain}." if now.gain and not now.overview.edited else ""
        if progress and progress.phase == "studying":  # warming up is nothing to wait for
            line += f" Meanwhile: {progress.message[0].lower()}{progress.message[1:]}."
        return line

    def _time_left(self) -> str:
        if not (progress := self._progress) or (left := progress.seconds_left) is None:
            return ""
        if progress.phase != "waiting":  # its clock stands still then
            left -= time.monotonic() - self._progress_at
        if left <= 0:
            return "The time is up, so it ends after this."
        return f"Up to {sentences.duration(LEFT_STEP * math.ceil(left / LEFT_STEP))} left."

    def _is_worth_a_race(self, last: Comparison) -> bool:
        overview = self._now.overview
        if last.is_of_versions:
            differs = last.equivalence and last.equivalence.verdict != "same"
            return bool(differs and last.pairs and last.script)
        learning = {s.knob.name for s in overview.knobs if s.knob.card.changes_learning}
        return bool(learning & {*last.changes}) and not (last.error or "race" in overview.refusals)


def _trouble_in(result: Any) -> str | None:
    """Return a result's error, unless it was stopped. A good one shows in history and tabs."""
    stopped = getattr(result, "error_kind", None) == "stopped"
    return None if stopped else getattr(result, "error", None)


def _keep_calling(method: "weakref.WeakMethod[Callable[[], bool]]") -> None:
    """Call a method while it says so, without keeping its owner alive in between."""
    while (method() or bool)():
        time.sleep(WATCH_SECONDS)


def _load_charts() -> None:
    """Import matplotlib ahead of the first verdict, but after the panel has appeared."""
    time.sleep(0.5)
    import workbench.views.html.results  # noqa: F401
