"""Starts a `supervisor`, and puts this process and its descendants under it."""

import contextlib
import ctypes
import os
import socket
import sys

from workbench.runtime.guard import child_python, seccomp
from workbench.runtime.guard.trial import TrialState

_PR_SET_PTRACER = 0x59616D61
_BOOTSTRAP = os.path.abspath(os.path.join(__file__, "../../bootstrap.py"))


def start() -> tuple[int, socket.socket | None]:
    """Start the supervisor, which loads while the view is made. Return its pid and socket."""
    if not seccomp.is_supported():
        return 0, None
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-S", _BOOTSTRAP, f"{__package__}.supervisor"]
    files = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)]
    with theirs:
        return os.posix_spawn(sys.executable, command, os.environ, file_actions=files), ours


def submit(trial: TrialState, channel: socket.socket | None) -> bool:
    """Put this process under the supervisor, and return whether that worked.

    It then judges connections, and under redirection writes too.
    """
    if channel is None:
        return False
    stay_readable(trial)
    names = ["connect", *(seccomp.WRITING_CALLS if trial.mechanism == "redirect" else ())]
    with channel, contextlib.suppress(OSError):
        channel.sendall(child_python.encode(trial).encode() + b"\n")
        if channel.recv(1) and (listener := seccomp.listen_for(names)) is not None:
            socket.send_fds(channel, [b"."], [listener])
            os.close(listener)
            return True
    return False


def stay_readable(trial: TrialState) -> None:
    """Let the supervisor read this process and its forks. Many systems let only ancestors."""

    def permit() -> None:
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(trial.supervisor))

    if trial.supervisor:
        permit()
        os.register_at_fork(after_in_child=permit)
