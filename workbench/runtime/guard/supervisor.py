"""A process that judges what compiled code does: where it connects, and what it writes.

It is a process of its own, since compiled code may make such a call while it holds Python's lock.
"""

import ctypes
import errno
import os
import re
import select
import socket
import struct
import sys
from dataclasses import replace
from typing import NamedTuple

from workbench.runtime import guard_records
from workbench.runtime.guard import child_python, destinations, seccomp
from workbench.runtime.guard.network import WATCHED
from workbench.runtime.guard.paths import is_device, is_exclusive, is_within
from workbench.runtime.guard.trial import TrialState
from workbench.runtime.guard_records import SHM
from workbench.runtime.processes import STACK_SIGNAL, read_stack

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW = -100, 0x100
_WEB_PORTS = (80, 443)  # TensorFlow reads gs:// through these. `remote_files` stops its writes.
_STACK_SECONDS = 0.1


class _Path(NamedTuple):
    """Where a system call has a path among its arguments, and what it does there."""

    at: int | None
    folder_at: int | None
    use: str  # it will "write" the file that a link leads to, or "make", "remove", "replace" a name


_WRITES = {
    **dict.fromkeys(("open", "creat", "truncate", "chmod", "chown"), (_Path(0, None, "write"),)),
    **dict.fromkeys(("utime", "utimes"), (_Path(0, None, "write"),)),
    **dict.fromkeys(("openat", "fchmodat", "fchmodat2"), (_Path(1, 0, "write"),)),
    **dict.fromkeys(("fchownat", "utimensat"), (_Path(1, 0, "write"),)),
    **dict.fromkeys(("mkdir", "mknod"), (_Path(0, None, "make"),)),
    **dict.fromkeys(("mkdirat", "mknodat"), (_Path(1, 0, "make"),)),
    **dict.fromkeys(("unlink", "rmdir", "lchown"), (_Path(0, None, "remove"),)),
    **dict.fromkeys(("renameat", "renameat2"), (_Path(1, 0, "remove"), _Path(3, 2, "replace"))),
    **dict.fromkeys(("fchmod", "fchown"), (_Path(None, 0, "write"),)),
    "unlinkat": (_Path(1, 0, "remove"),),
    "rename": (_Path(0, None, "remove"), _Path(1, None, "replace")),
    "link": (_Path(0, None, "write"), _Path(1, None, "make")),
    "linkat": (_Path(1, 0, "write"), _Path(3, 2, "make")),
    "symlink": (_Path(1, None, "make"),),
    "symlinkat": (_Path(2, 1, "make"),),
}
_NO_FOLLOW_AT = {"utimensat": 3, "fchownat": 4, "fchmodat2": 3}


class _Refusal(NamedTuple):
    error: int
    action: str
    name: str = ""


class Supervisor:
    def __init__(self, trial: TrialState) -> None:
        self._trial = trial
        proxy = os.environ.get("https_proxy") or os.environ.get("HTTPS_PROXY")
        self._through_proxy = replace(trial, allowed=(*trial.allowed, *filter(None, [proxy])))
        self._python = os.path.realpath(sys.executable)
        self._reported: set[str] = set()
        self._own_memory: set[str] = set()

    def serve(self, listener: int) -> None:
        waiting = select.poll()
        waiting.register(listener, select.POLLIN)
        while waiting.poll()[0][1] & select.POLLIN:  # until the last process has gone
            if call := seccomp.receive(listener):
                refusal = self._judge(call)
                if refusal and refusal.action and refusal.action not in self._reported:
                    self._report(call, refusal)
                seccomp.answer(listener, call, refusal.error if refusal else 0)

    def _judge(self, call: seccomp.SystemCall) -> _Refusal | None:
        try:
            return self._connect(call) if call.name == "connect" else self._write(call)
        except (FileNotFoundError, NotADirectoryError):
            return None  # it fails by itself
        except PermissionError:  # a command may be unreadable, and was judged as it started
            return _Refusal(errno.EACCES, "") if self._is_python(call.thread) else None
        except (OSError, ValueError, IndexError, OverflowError, struct.error) as error:
            return _Refusal(getattr(error, "errno", None) or errno.EINVAL, "")

    def _report(self, call: seccomp.SystemCall, refusal: _Refusal) -> None:
        """Record a refusal, with the stack that the thread logs on a signal before it retries."""
        self._reported.add(refusal.action)

        def interrupt() -> None:
            ctypes.CDLL(None).syscall(seccomp.NUMBERS["tkill"], call.thread, int(STACK_SIGNAL))

        stack = read_stack(self._trial.scratch, interrupt, _STACK_SECONDS)
        self._trial.hold_back(refusal.action, refusal.name, stack)

    def _connect(self, call: seccomp.SystemCall) -> _Refusal | None:
        process, descriptor = f"/proc/{call.thread}", ctypes.c_int(call.arguments[0]).value
        with open(f"{process}/fdinfo/{descriptor}") as info:
            flags = re.search(r"flags:\s*(\d+)", info.read())
        if (flags and int(flags[1], 8) & WATCHED) or not self._is_python(call.thread):
            return None
        with open(f"{process}/environ", "rb") as variables:
            if f"{child_python.OPENED}=1".encode() in variables.read().split(b"\0"):
                return None
        address = _read(call.thread, call.arguments[1], min(call.arguments[2] & 0xFFFF, 128))
        family = struct.unpack_from("=H", address)[0]
        if family == socket.AF_UNIX:
            path = address[2:].replace(b"\0", b"@") if address[2] == 0 else address[2:]
            name = os.fsdecode(path.partition(b"\0")[0])
            missing = name.startswith("/") and not os.path.exists(f"{process}/root{name}")
            if missing or destinations.socket_is_open(self._trial, name):
                return None
        elif family in (socket.AF_INET, socket.AF_INET6):
            port = struct.unpack_from("!H", address, 2)[0]
            number = address[4:8] if family == socket.AF_INET else address[8:24]
            host = socket.inet_ntop(family, number)
            # Looking a name up connects a UDP socket to each address, and sends nothing.
            protocol = os.getxattr(f"{process}/fd/{descriptor}", "system.sockprotoname")
            if protocol.startswith(b"UDP") or port in _WEB_PORTS:
                return None
            if destinations.address_is_open(self._through_proxy, host, port):
                return None
            name = destinations.host_and_port(host, port)
            if f':{port}"' in os.environ.get("TF_CONFIG", "") and host.endswith(("0.0.1", "::1")):
                return _Refusal(errno.ECONNREFUSED, "")  # a peer that is still starting
        else:
            return None
        return _Refusal(errno.ECONNREFUSED, f"connects to {name} from compiled code", name)

    def _write(self, call: seccomp.SystemCall) -> _Refusal | None:
        for argument in _WRITES[call.name]:
            follows = argument.use == "write" and _follows_links(call)
            path = _path_of(call, argument, follows)
            if is_within(path, self._trial.real) or (follows and _is_special(path)):
                continue
            exists = os.path.lexists(path)
            if (argument.use, exists) in (("make", True), ("remove", False)):
                return None  # it fails by itself
            if os.path.dirname(path) == SHM and not exists and path not in self._own_memory:
                self._own_memory.add(path)
                guard_records.append(self._trial.scratch, guard_records.SHARED_MEMORY, path)
            if path not in self._own_memory:
                how = "from compiled code" if self._is_python(call.thread) else "in a command"
                action = f"writes to {path} {how}, which cannot be redirected here"
                return _Refusal(errno.EACCES, action)
        return None

    def _is_python(self, thread: int) -> bool:
        try:
            return os.readlink(f"/proc/{thread}/exe").endswith(self._python)  # also in an overlay
        except OSError:
            return True


def _follows_links(call: seccomp.SystemCall) -> bool:
    if call.name in seccomp.FLAGS_AT:
        return not is_exclusive(call.arguments[seccomp.FLAGS_AT[call.name]])
    flags = call.arguments[_NO_FOLLOW_AT[call.name]] if call.name in _NO_FOLLOW_AT else 0
    return not flags & _AT_SYMLINK_NOFOLLOW


def _is_special(path: str) -> bool:
    return not path.startswith("/") or is_device(path)  # a pipe has no path


def _path_of(call: seccomp.SystemCall, argument: _Path, follows: bool) -> str:
    """Return the real path that a call would change."""
    process = f"/proc/{call.thread}"
    pointer = 0 if argument.at is None else call.arguments[argument.at]
    name = os.fsdecode(_read(call.thread, pointer, 4096).partition(b"\0")[0]) if pointer else ""
    name = re.sub(r"^/(proc/self|proc/thread-self|dev(?=/fd/))", process, name)
    folder = _AT_FDCWD if argument.folder_at is None else call.arguments[argument.folder_at]
    folder = ctypes.c_int(folder).value
    base = f"{process}/cwd" if folder == _AT_FDCWD else f"{process}/fd/{folder}"
    if not name:
        return os.readlink(base)
    parent, last = os.path.split(os.path.join(base, name).rstrip("/") or "/")
    if last in (".", "..") or (follows and os.path.islink(f"{parent}/{last}")):
        return os.path.realpath(f"{parent}/{last}")
    descriptor = os.open(parent, os.O_PATH)  # much quicker than realpath
    try:
        return os.path.join(os.readlink(f"/proc/self/fd/{descriptor}"), last)
    finally:
        os.close(descriptor)


def _read(thread: int, address: int, size: int) -> bytes:
    memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.pread(memory, size, address)
    finally:
        os.close(memory)


def _main(channel: socket.socket) -> None:
    if not (line := channel.makefile("rb").readline()):
        return
    trial = child_python.decode(line.decode())
    try:
        os.close(os.open(f"/proc/{trial.worker}/mem", os.O_RDONLY))
    except OSError:
        return  # this system lets no process read another
    channel.sendall(b".")
    for listener in socket.recv_fds(channel, 1, 1)[1]:
        Supervisor(trial).serve(listener)


if __name__ == "__main__":
    os.closerange(3, 1 << 16)  # or the kernel would not see its worker's socket close
    _main(socket.socket(fileno=0))
