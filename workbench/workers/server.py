"""The process that imports TensorFlow once, and starts each worker as a fork of itself.

It starts no TensorFlow runtime, which would not survive a fork. It ends its workers and itself
when the kernel's end of its socket closes, however the kernel died. A suspended worker could not
notice that for itself.
"""

import contextlib
import ctypes
import errno
import gc
import os
import signal
import sys
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import NoReturn

from workbench.runtime.processes import adopt_orphans
from workbench.workers import cleanup

PR_SET_PDEATHSIG = 1


def serve(kernel: Connection, folder: str, fork: bool) -> None:
    if fork:
        _preload()
    adopt_orphans()
    workers: dict[int, str] = {}  # with their folders
    try:
        kernel.send("ready")
        while True:
            request, argument = kernel.recv()
            if request == "start":
                pid = _start(kernel, argument, fork)
                if pid > 0:
                    workers[pid] = os.path.dirname(argument)
                kernel.send(pid)
            else:
                kernel.send(_end(argument, workers))
    except (EOFError, ConnectionError):
        pass
    finally:
        for pid in list(workers):
            _end(pid, workers)
    # Only now that the kernel has gone. If this process fails, workbenches still need their files.
    cleanup.remove_folder(folder)


def _start(kernel: Connection, log: str, fork: bool) -> int:
    """Start a worker, and return its process id, or minus the error number."""
    channel = reduction.recv_handle(kernel)
    try:
        return _start_worker(kernel, channel, log, fork)
    except OSError as error:
        return -(error.errno or errno.EAGAIN)
    finally:
        os.close(channel)


def _preload() -> None:
    gc.disable()
    import workbench.runtime.main  # noqa: F401

    # Frozen objects stay shared between forks, and cost a worker's collections nothing.
    gc.freeze()
    gc.enable()


def _start_worker(kernel: Connection, channel: int, log: str, fork: bool) -> int:
    server = os.getpid()
    if pid := os.fork():
        with contextlib.suppress(OSError):  # on both sides, since either may run first
            os.setpgid(pid, pid)
        return pid
    try:
        kernel.close()
        os.setpgid(0, 0)  # so that signals reach any process that the job starts, too
        adopt_orphans()
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            # If memory runs out, a worker should go before the user's kernel does.
            with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
                score.write("1000")
        if os.getppid() == server:
            output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            os.dup2(output, 1)
            os.dup2(output, 2)
            _become_worker(channel, fork)
    finally:
        os._exit(1)


def _become_worker(channel: int, fork: bool) -> NoReturn:
    module = "workbench.runtime.main"
    if fork:
        sys.modules[module].main(channel)
    os.set_inheritable(channel, True)
    bootstrap = os.path.join(os.path.dirname(os.path.dirname(__file__)), "runtime", "bootstrap.py")
    os.execv(sys.executable, [sys.executable, bootstrap, module, str(channel)])


def _end(pid: int, workers: dict[int, str]) -> int:
    """Kill a worker and all that it started, and return how it ended.

    Until it is waited for, its id is not reused.
    """
    folder = workers.pop(pid)
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            kill(pid, signal.SIGKILL)
    status = os.waitpid(pid, 0)[1]
    cleanup.end_orphans(workers)
    cleanup.remove_shared_memory(folder)
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    descriptor, scratch, method = sys.argv[1:]
    serve(Connection(int(descriptor)), scratch, method == "fork")
    os._exit(0)  # unloading TensorFlow takes a second, to no purpose
