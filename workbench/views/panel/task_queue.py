"""Runs what the user asks for, in order. Only Stop ends a study, and nothing is dropped."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from workbench.errors import WorkbenchError
from workbench.knobs.checklist import changes_between
from workbench.knobs.knob import Config
from workbench.knobs.values import same
from workbench.measure import sentences
from workbench.measure.monitor import Progress

if TYPE_CHECKING:
    from workbench.bench import Workbench

BURST_SECONDS = 0.15  # clicks closer together than this are taken as one
DOUBLE_CLICK_SECONDS = 0.6
MOST_NOTICES = 3
# A "rewind" is undo, redo or reset. A "refinement" gives way to anything, and keeps what it has.
Kind = Literal["toggle", "edit", "study", "rewind", "refinement"]


@dataclass(frozen=True)
class Notice:
    """What came of a task, where that is not a row of the history."""

    text: str
    is_error: bool = False
    config: Config | None = None  # it is shown only while this stands


@dataclass(eq=False)
class Task:
    kind: Kind
    label: str = ""
    action: Callable[[], Any] = lambda: None  # returns a line for the user, if there is one
    clicks: list[tuple[str, Any]] = field(default_factory=list)  # of a toggle: knob and value
    alone: bool = False  # a toggle that later clicks do not join
    successor: "Task | None" = None  # the toggle that takes this one's place
    ending: Literal["stop", "discard"] | None = None
    has_workers: bool = False  # or else `stop` would end somebody else's call
    latest: Progress | None = None  # of its progress, the last that had a comparison

    def __str__(self) -> str:
        return self.label or ", ".join(dict(self.clicks))


class TaskQueue:
    def __init__(
        self, bench: "Workbench", changed: Callable[[], None], in_callback: bool = False
    ) -> None:
        """Queue tasks for one workbench.

        Args:
            bench: Does the work.
            changed: Is called when a task begins or has ended.
            in_callback: Do the work before the click returns, and not on a thread. For hosts that
                do not redraw widgets from a thread. The notebook then waits meanwhile.
        """
        self._bench, self._changed, self.in_callback = bench, changed, in_callback
        self._lock, self._last_click = threading.RLock(), 0.0
        self._last_asked = ("", 0.0)  # a task's label, and when
        self._thread: threading.Thread | None = None
        self.running: Task | None = None
        self.waiting: tuple[Task, ...] = ()
        self.notices: tuple[Notice, ...] = ()
        bench.watch(self._on_progress)

    @property
    def busy(self) -> bool:
        return self._thread is not None

    @property
    def tasks(self) -> list[Task]:
        """The tasks that have not been replaced, the running one first."""
        with self._lock:
            running = self.running
            return [*([running] if running and not running.successor else []), *self.waiting]

    @property
    def wanted(self) -> dict[str, Any]:
        """The knob values that were asked for, and are not set yet."""
        return {name: value for task in self.tasks for name, value in task.clicks}

    @property
    def studying(self) -> bool:
        return any(task.kind in ("study", "edit") for task in self.tasks)

    @property
    def can_take_back(self) -> bool:
        """Whether the latest thing asked for has yet to take effect."""
        tasks = self.tasks
        if not tasks or tasks[-1].kind == "rewind":
            return False
        return tasks[-1].kind == "toggle" or tasks[-1] is not self.running

    def want(self, name: str, value: Any) -> None:
        """Queue a knob change. A toggle without a verdict yet restarts, with this in it."""
        with self._lock:
            if name in self.wanted and same(self.wanted[name], value):
                return
            self.notices, self._last_click = (), time.monotonic()
            last = next(reversed(self.tasks), None)
            if not last or last.kind != "toggle" or last.alone:
                self._add(Task("toggle", clicks=[(name, value)]))
            elif last is self.running:
                self._replace_running([*last.clicks, (name, value)])
            else:
                last.clicks = [*last.clicks, (name, value)]
        self._wake()

    def do(self, kind: Kind, label: str, action: Callable[[], Any]) -> None:
        """Queue a task, unless it repeats the one before, as a double click does."""
        with self._lock:
            earlier, at = self._last_asked
            is_queued = any(x.label == label and not x.ending for x in self.tasks[-1:])
            if is_queued or (label == earlier and time.monotonic() - at < DOUBLE_CLICK_SECONDS):
                return
            self.notices = ()
            self._add(Task(kind, label, action))
        self._wake()

    def redo(self) -> None:
        with self._lock:
            self.notices = ()
            self._add(Task("rewind", "Redo", self._bench.redo))
        self._wake()

    def refuse(self, error: WorkbenchError) -> None:
        """Show an error for input that is plainly wrong. Whatever is running goes on."""
        self.notices = (_refusal(error),)

    def undo(self) -> None:
        """Take back exactly one thing: the latest click, or else the history's last row."""
        with self._lock:
            self.notices = ()
            if not self.can_take_back:
                self._add(self._undo_of_a_row())
            elif (last := self.tasks[-1]) is self.running:
                self._replace_running(last.clicks[:-1])
            else:
                last.clicks = last.clicks[:-1]
                if not last.clicks:
                    self.waiting = self.waiting[:-1]
        self._wake()

    def reset(self) -> None:
        with self._lock:
            self.waiting = tuple(task for task in self.waiting if task.kind != "toggle")
            if self.running and self.running.kind == "toggle":
                self._replace_running([])
        self.do("rewind", "Reset", self._bench.reset)

    def stop(self) -> None:
        """End what is running with what it knows by now, even a call from a cell."""
        with self._lock:
            if self.running and self.running.has_workers:
                self._end_running("stop")
            else:
                self._bench.stop()

    def aside(self, action: Callable[[], None]) -> None:
        """Run an action outside the queue: it needs no workers, so need not wait its turn."""
        if self.in_callback:
            action()
        else:
            threading.Thread(target=action, daemon=True).start()

    def _undo_of_a_row(self) -> Task:
        return Task("rewind", "Undo", lambda: self._bench.undo(skip_failed=False))

    def _add(self, task: Task) -> None:
        self.waiting += (task,)
        self._last_asked = task.label, time.monotonic()
        if self.running and self.running.kind == "refinement":
            self._end_running("stop")

    def _replace_running(self, clicks: list[tuple[str, Any]]) -> None:
        assert self.running
        self.running.successor = Task("toggle", clicks=clicks)
        if clicks:
            self.waiting += (self.running.successor,)
        self._end_running("discard")

    def _end_running(self, how: Literal["stop", "discard"]) -> None:
        assert self.running
        self.running.ending = self.running.ending if self.running.ending == "discard" else how
        if self.running.has_workers:
            self._bench.stop(discard=self.running.ending == "discard")

    def _on_progress(self, progress: Progress) -> None:
        with self._lock:
            if (task := self.running) and threading.current_thread() is self._thread:
                task.has_workers = progress.phase != "done"
                if progress.comparison:
                    task.latest = progress
                if progress.phase == "note":
                    self._notify(Notice(progress.message))
                if task.ending:
                    self._end_running(task.ending)

    def _notify(self, notice: Notice) -> None:
        self.notices = (*self.notices, notice)[-MOST_NOTICES:]

    def _wake(self) -> None:
        with self._lock:
            if self._thread:
                return
            if not self.in_callback:
                self._thread = threading.Thread(None, self._work, "workbench-panel", daemon=True)
                self._thread.start()
                return
            self._thread = threading.current_thread()
        try:
            self._work()
        except KeyboardInterrupt:
            self._thread, self.running, self.waiting = None, None, ()
            self._changed()

    def _work(self) -> None:
        while True:
            while (rest := self._last_click + BURST_SECONDS - time.monotonic()) > 0:
                time.sleep(rest)
            with self._lock:
                self.running, self.waiting = next(iter(self.waiting), None), self.waiting[1:]
                if not (task := self.running):
                    self._thread = None
                    break
            self._changed()
            if task.kind == "toggle":
                self._toggle(task)
            else:
                self._act(task)
                if self.in_callback:  # a second click has had to wait until now
                    self._last_asked = task.label, time.monotonic()
        self._changed()

    def _act(self, task: Task) -> None:
        try:
            if line := task.action():
                self._notify(Notice(line, config=self._bench.overview.config))
        except Exception as error:  # nobody would see it on this thread
            self._notify(_refusal(error))

    def _toggle(self, task: Task) -> None:
        config, kept, failed, notice = self._bench.overview.config, False, False, None
        changes = changes_between(config, {**config, **dict(task.clicks)})
        try:
            if changes:
                result = self._bench.toggle({name: new for name, (_, new) in changes.items()})
                kept = any(result is row for row in self._bench.history)
                failed = result.verdict == "failed"
                if not kept:
                    subject = sentences.subject(result.changes)
                    notice = Notice(f"{subject} was not kept. {sentences.explanation(result)}")
        except Exception as error:
            failed, notice = True, _refusal(error)
        with self._lock:
            self.running = None
            if successor := task.successor:
                stands = successor in self.waiting and len(successor.clicks) >= len(task.clicks)
                if stands and successor.clicks[: len(task.clicks)] == task.clicks:
                    if kept and not failed:  # its verdict came first
                        successor.clicks = successor.clicks[len(task.clicks) :]
                        self.waiting = tuple(t for t in self.waiting if t.clicks or t.label)
                elif kept:
                    self.waiting = (self._undo_of_a_row(), *self.waiting)
            elif failed and len(changes) > 1:  # one bad value must not take the others with it
                clicks = [click for click in dict(task.clicks).items() if click[0] in changes]
                singles = (Task("toggle", clicks=[click], alone=True) for click in clicks)
                self.waiting = (*singles, *self.waiting)
            elif notice:
                self._notify(notice)


def _refusal(error: Exception) -> Notice:
    if isinstance(error, WorkbenchError):
        return Notice(f"Refused. {error}", is_error=True)
    return Notice(f"The workbench failed. {error!r}", is_error=True)
