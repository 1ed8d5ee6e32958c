"""Starts a fork server, and asks it to start and end workers."""

import contextlib
import errno
import fcntl
import logging
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from multiprocessing import Pipe, reduction
from multiprocessing.connection import Connection
from pathlib import Path

from workbench.common import backend
from workbench.common.folders import cache_folder
from workbench.common.interpreter import OWN, Interpreter
from workbench.common.interrupts import uninterrupted
from workbench.common.writing import writing
from workbench.runtime.protocol import Failure
from workbench.workers.cleanup import remove_folder

POLL_SECONDS = 0.05
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
BOOTSTRAP = str(Path(__file__).parents[1] / "runtime" / "bootstrap.py")
Environment = tuple[tuple[str, str], ...]


log = logging.getLogger(__name__)


class Launcher:
    """The kernel's handle on one fork server."""

    @uninterrupted()
    def __init__(
        self, method: str = START_METHOD, settings: Environment = (), python: Interpreter = OWN
    ) -> None:
        """Start the server. `settings` are variables that TensorFlow reads as it is imported."""
        # Not under /tmp, which is often memory: a disk cache goes here too.
        self.folder, self._claim = _claimed_folder()
        self._lock = threading.Lock()
        self._ready = False
        self.python = python
        self._environment = _environment(python)
        self._socket, theirs = Pipe()
        arguments = [str(theirs.fileno()), str(self.folder), method]
        with theirs, open(self.folder / "server.log", "wb") as output:
            self._process = subprocess.Popen(
                [python.executable, BOOTSTRAP, "workbench.workers.server", *arguments],
                pass_fds=[theirs.fileno(), self._claim],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self._environment | {backend.VARIABLE: "tensorflow", **dict(settings)},
                start_new_session=True,  # a kernel interrupt goes to its whole process group
            )
        log.debug("Started the fork server %d, with %s", self._process.pid, settings)
        os.register_at_fork(after_in_child=self._socket.close)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def wait_until_ready(self, on_wait: Callable[[], None]) -> None:
        while not self._ready:
            with uninterrupted(), self._lock:
                if not self._ready and self._socket.poll(POLL_SECONDS):
                    self._ready = self._receive() == "ready"
                    log.debug("TensorFlow is loaded:\n%s", log_tail(self.folder / "server.log"))
            on_wait()

    def environment_changes(self) -> dict[str, str | None]:
        """Return the variables that the kernel has set or unset since the server started."""
        then, now = self._environment, _environment(self.python)
        changed = [name for name in then | now if then.get(name) != now.get(name)]
        # The server has its own backend, and a script is checked against the user's.
        return {name: now.get(name) for name in (*changed, backend.VARIABLE)}

    def start_worker(self, output: Path) -> tuple[int, Connection]:
        ours, theirs = Pipe()
        with theirs:
            pid = self._ask("start", str(output), theirs)
        if pid < 0:
            ours.close()
            raise Failure(
                f"No process could be started for the job: {os.strerror(-pid)}. End some other "
                "processes.",
                "memory" if -pid == errno.ENOMEM else "crash",
            )
        return pid, ours

    def end_worker(self, pid: int) -> int | None:
        """Kill the worker if it still runs. Returns its exit code, or minus its signal."""
        try:
            return self._ask("end", pid)
        except Failure:
            return None  # it died with the server

    @uninterrupted()
    def close(self) -> None:
        """End the server and its workers, and remove the folder."""
        self._socket.close()
        if not self._ready:  # it has no workers, and would first finish its import
            self._process.kill()
            remove_folder(self.folder)
        self._process.wait()

    @uninterrupted()
    def _ask(self, request: str, argument: object, channel: Connection | None = None) -> int:
        with self._lock:
            try:
                self._socket.send((request, argument))
                if channel:
                    reduction.send_handle(self._socket, channel.fileno(), self._process.pid)
                return int(self._receive())
            except OSError:
                raise self._death() from None
            except BaseException:
                self._kill()  # its answer would be taken for the next one
                raise

    def _receive(self) -> str | int:
        try:
            return self._socket.recv()
        except (EOFError, OSError):
            raise self._death() from None

    def _death(self) -> Failure:
        output = log_tail(self.folder / "server.log")
        self._kill()
        return Failure(
            "The process that loads TensorFlow has ended. If that happens again, check that "
            f'`{self.python.executable} -c "import tensorflow"` works.\n{output}',
            "crash",
        )

    def _kill(self) -> None:
        """Kill the server, but leave its folder, in which every workbench keeps its files."""
        self._process.kill()
        self._process.wait()
        self._socket.close()


def _claimed_folder() -> tuple[Path, int]:
    """Make and lock a scratch folder, and remove unlocked ones, which a crash has left.

    The lock is never closed: workbenches keep their files there even if the server dies.
    """
    running = cache_folder("running")
    for old in running.iterdir():
        with contextlib.suppress(OSError), open(old / "claim", "r+") as held:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            remove_folder(old)
    with writing(running):
        folder = Path(tempfile.mkdtemp(dir=running))
        claim = os.open(folder / "draft", os.O_CREAT | os.O_WRONLY, 0o600)
    with contextlib.suppress(OSError):  # a file system without locks gets no claim
        fcntl.flock(claim, fcntl.LOCK_EX)
        (folder / "draft").rename(folder / "claim")
    return folder, claim


def log_tail(output: Path, lines: int = 12) -> str:
    try:
        with open(output, "rb") as file:
            file.seek(max(0, output.stat().st_size - 4000))
            return "\n".join(file.read().decode(errors="replace").splitlines()[-lines:])
    except OSError:
        return ""


def _environment(python: Interpreter) -> dict[str, str]:
    environment = {"TF_CPP_MIN_LOG_LEVEL": "2", **python.environment()}
    environment.update(MPLBACKEND="agg", PYTHONUNBUFFERED="1")
    return environment


_shared: dict[Interpreter, Launcher] = {}
_creating = threading.Lock()


def shared_launcher(python: Interpreter = OWN) -> Launcher:
    """Return the launcher that all workbenches on this Python share. It may still be loading."""
    with uninterrupted(), _creating:
        if python not in _shared or not _shared[python].alive:
            _shared[python] = Launcher(python=python)
        return _shared[python]
