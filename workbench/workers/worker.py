"""The kernel's handle on one worker process."""

import contextlib
import importlib.util
import json
import logging
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from workbench.common.interrupts import uninterrupted
from workbench.common.stamps import file_stamp
from workbench.edit.sources.lines import line_before_edit
from workbench.outline.code import Site
from workbench.outline.requests import Answer, Request
from workbench.outline.user_script import UserScript
from workbench.runtime.clock import record_pauses
from workbench.runtime.guard_records import users_lines
from workbench.runtime.pickling import dumps
from workbench.runtime.processes import STACK_SIGNAL, ThreadStack, read_stack
from workbench.runtime.protocol import Block, Failure, Message, Reply, blames_memory
from workbench.runtime.requests import Configure, TimeBlock
from workbench.workers.cleanup import remove_folder
from workbench.workers.guard_link import GuardLink
from workbench.workers.launcher import POLL_SECONDS, Launcher, log_tail

# Called while a reply is awaited, with the seconds waited. It may raise to end the wait.
OnWait = Callable[[float], None]
SHORT_MESSAGE_BYTES = 2048
STACK_SECONDS = 0.5
EXIT_POLL_SECONDS = 0.02


log = logging.getLogger(__name__)


class Worker:
    """A process that holds one model. Requests queue up, and `result` awaits the last answer."""

    def __init__(
        self,
        launcher: Launcher,
        guard: GuardLink,
        key: str,
        cores: Sequence[int] = (),
        tf_config: str | None = None,
    ) -> None:
        self.key = key
        self.script_key: str | None = None
        self.last_used = time.monotonic()
        self.ended = False
        self._launcher, self._guard = launcher, guard
        settings = guard.settings()
        self.folder = Path(tempfile.mkdtemp(prefix="worker-", dir=launcher.folder))
        self._log = self.folder / "output.log"
        self._logged_bytes = 0
        try:
            self.pid, self._channel = launcher.start_worker(self._log)
        except Failure:
            remove_folder(self.folder)
            raise
        self._process = psutil.Process(self.pid)
        self._script = UserScript()
        self._unanswered = 0
        self._suspended = False
        self._suspends_itself = False
        self._resumed_at = 0.0
        self._interrupted_at: float | None = None
        self.paused_seconds = 0.0  # in the middle of requests, which its own clock leaves out
        record_pauses(self.folder, 0.0)
        self._memory_kills = _memory_kills()
        self.user_files: dict[str, tuple[int, int]] = {}
        environment = launcher.environment_changes() | {"TF_CONFIG": tf_config}
        path, lent = (_import_path(), {}) if launcher.python.is_own else ([""], _lent_packages())
        self.send(Configure(str(self.folder), _cwd(), path, environment, cores, lent, settings))

    @property
    def pids(self) -> list[int]:
        return [self.pid]

    @property
    def was_killed(self) -> bool:
        """Whether a signal has ended the process."""
        if not self._is_dead():
            return False
        with contextlib.suppress(OSError, IndexError):  # a zombie's last field is its exit code
            return os.WIFSIGNALED(int(Path(f"/proc/{self.pid}/stat").read_text().split()[-1]))
        return False

    @property
    def busy(self) -> bool:
        return self._unanswered > 0

    @property
    def usable(self) -> bool:
        """Whether it is alive, and has loaded no module whose file has changed since."""
        if self.ended or self._is_dead():
            return False
        return all(file_stamp(file) == stamp for file, stamp in self.user_files.items())

    def send(self, request: Request[Any], then_suspend: bool = False) -> None:
        self._post(Message(request, then_suspend))

    def result(self, on_wait: OnWait, poll_seconds: float = POLL_SECONDS) -> Any:
        if not self._suspends_itself:
            self.resume()
        began, value = time.monotonic(), None
        while self._unanswered:
            while not self._channel.poll(poll_seconds):
                on_wait(time.monotonic() - began)
            value = self._receive()
        if self._suspends_itself:
            self._suspends_itself, self._suspended = False, True
        return value

    def call(self, request: Request[Answer], on_wait: OnWait) -> Answer:
        """Make a request, and leave the worker suspended."""
        self.send(request, then_suspend=True)
        return self.result(on_wait)

    def await_exit(self, on_wait: OnWait, longest: float) -> float:
        """Wait for a worker that is exiting by itself, and return how long that took."""
        began = time.monotonic()
        while (waited := time.monotonic() - began) < longest and not self._is_dead():
            on_wait(waited)
            time.sleep(EXIT_POLL_SECONDS)
        return waited

    def block(self, seconds: float, on_wait: OnWait) -> Block:
        """Train for about `seconds`, and return the timing."""
        block = self.call(TimeBlock(seconds), on_wait)
        # From the signal, since input threads may run before the worker's own thread wakes.
        return replace(block, seconds=block.ended - self._resumed_at - block.left_out_seconds)

    @uninterrupted()
    def suspend(self) -> None:
        if self._suspends_itself:
            self.end()  # abandoned in mid-block: there is no knowing when it will stop
        elif not self._suspended and not self.ended:
            self._signal(signal.SIGSTOP)
            self._suspended = True
            self._interrupted_at = time.monotonic() if self._unanswered else None

    def resume(self) -> None:
        if self._suspended:
            # A SIGCONT that overtook the worker's own SIGSTOP would leave it stopped for good.
            deadline = time.monotonic() + 5
            running = (psutil.STATUS_RUNNING, psutil.STATUS_SLEEPING, psutil.STATUS_DISK_SLEEP)
            while self._status() in running and time.monotonic() < deadline:
                time.sleep(0.0002)
            if self._interrupted_at is not None:
                self.paused_seconds += time.monotonic() - self._interrupted_at
                self._interrupted_at = None
                record_pauses(self.folder, self.paused_seconds)
            self._resumed_at = time.monotonic()
            self._signal(signal.SIGCONT)
            self._suspended = False

    def memory(self) -> int:
        """Return the bytes that ending this worker and its child processes would free."""
        try:
            family = [self._process, *self._process.children(recursive=True)]
        except psutil.Error:
            return 0
        # What a worker shares with its own forks is unique to none of them.
        kind = "pss" if any(_is_fork(each, self._process) for each in family[1:]) else "uss"
        return sum(_memory_of(each, kind) for each in family)

    def running_line(self) -> Site | None:
        """Return the user's line that it is running, if there is one."""
        stack = read_stack(str(self.folder), lambda: os.kill(self.pid, STACK_SIGNAL), STACK_SECONDS)
        return next((Site(*line) for line in self._as_written(users_lines(stack))), None)

    def _as_written(self, stack: ThreadStack) -> ThreadStack:
        """Number the lines as the user's files do. The worker may be running edited text."""
        old, new = self._script.written, self._script.all_texts
        return tuple(
            (file, line_before_edit(old[file], new[file], line) if file in old else line)
            for file, line in stack
        )

    @uninterrupted()
    def end(self) -> int | None:
        if self.ended:
            return None
        self.ended, self._unanswered = True, 0
        self._channel.close()
        status = self._launcher.end_worker(self.pid)
        self._log_output()
        log.debug("Worker %d ended with status %s", self.pid, status)
        self._guard.collect(self.folder, self._as_written)
        remove_folder(self.folder)
        return status

    def _post(self, message: Message) -> None:
        self.last_used = time.monotonic()
        log.debug("Worker %d is asked: %s", self.pid, type(message.request).__name__)
        if isinstance(script := getattr(message.request, "script", None), UserScript):
            self._script = script
        payload = dumps(message)
        with contextlib.suppress(OSError):  # `result` reports a dead worker
            if len(payload) > SHORT_MESSAGE_BYTES:
                self.resume()  # or it could fill the socket
            self._channel.send_bytes(payload)
        self._unanswered += 1
        self.resume()
        self._suspends_itself = message.then_suspend

    def _receive(self) -> Any:
        try:
            reply: Reply = self._channel.recv()
        except (EOFError, OSError):
            raise self._death() from None
        return self._take(reply)

    def _take(self, reply: Reply) -> Any:
        self._unanswered -= 1
        self.user_files.update(reply.user_files)
        self._guard.collect(self.folder, self._as_written)
        self._log_output()
        if reply.error is None:
            return reply.value
        self.end()
        raise reply.error

    def _death(self) -> Failure:
        output = log_tail(self._log)
        status = self.end()
        if status == -signal.SIGKILL and _memory_kills() > self._memory_kills:
            return Failure(
                "Out of memory: the system killed the job's process. Try a smaller batch_size, "
                "image_size or cache.",
                "memory",
            )
        if cause := re.search(r'^\{"error": ".*"\}$', output, re.MULTILINE):  # the script gave up
            return Failure(json.loads(cause[0])["error"])
        how = f"exited with status {status}" if status is not None else "ended"
        if status and status < 0:
            how = f"was ended by {signal.Signals(-status).name}"
        message = f"The job's process {how}." + (f" Its last output:\n{output}" if output else "")
        return Failure(message, "memory" if blames_memory(output) else "crash")

    def _log_output(self) -> None:
        if log.isEnabledFor(logging.DEBUG):
            with contextlib.suppress(OSError), open(self._log, "rb") as file:
                file.seek(self._logged_bytes)
                for line in file.read().decode(errors="replace").splitlines():
                    log.debug("Worker %d printed: %s", self.pid, line)
                self._logged_bytes = file.tell()

    def _signal(self, number: int) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self.pid, number)

    def _is_dead(self) -> bool:
        return self._status() in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD)

    def _status(self) -> str:
        try:
            return self._process.status()
        except psutil.Error:
            return psutil.STATUS_DEAD


def _is_fork(process: psutil.Process, of: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.cmdline() == of.cmdline()
    return False


def _memory_of(process: psutil.Process, kind: str) -> int:
    try:
        try:
            return getattr(process.memory_full_info(), kind)
        except (psutil.AccessDenied, AttributeError):  # on macOS, where workers share little
            return process.memory_info().rss
    except psutil.Error:
        return 0


def _memory_kills() -> int:
    """Return how many processes Linux has killed for want of memory."""
    try:
        return int(Path("/proc/vmstat").read_text().split("oom_kill")[1].split()[0])
    except (OSError, IndexError):
        return 0


def _cwd() -> str | None:
    try:
        return os.getcwd()
    except OSError:
        return None


def _import_path() -> list[str]:
    return [os.fspath(entry) for entry in sys.path]


def _lent_packages() -> dict[str, str]:
    """Locate our cloudpickle for another Python, since only it is sure to load our pickles."""
    spec = importlib.util.find_spec("cloudpickle")
    return {"cloudpickle": spec.origin} if spec and spec.origin else {}
