"""Has Linux pass some system calls to another process, which allows or fails each (seccomp).

It needs Linux 5.7, and no privilege.
"""

import contextlib
import ctypes
import errno
import fcntl
import platform
import struct
import sys
from collections.abc import Iterable
from typing import NamedTuple

from workbench.runtime.guard.landlock import forgo_privileges
from workbench.runtime.guard.paths import WRITING_FLAGS

FLAGS_AT = {"open": 1, "openat": 2}  # these are put to the other process only if they write

_ARCHITECTURES = {
    "x86_64": (0xC000003E, {
        "seccomp": 317, "tkill": 200, "connect": 42, "open": 2, "creat": 85, "openat": 257,
        "truncate": 76, "rename": 82, "renameat": 264, "renameat2": 316, "mkdir": 83,
        "mkdirat": 258, "rmdir": 84, "unlink": 87, "unlinkat": 263, "link": 86, "linkat": 265,
        "symlink": 88, "symlinkat": 266, "chmod": 90, "fchmod": 91, "fchmodat": 268,
        "fchmodat2": 452, "chown": 92, "lchown": 94, "fchown": 93, "fchownat": 260, "utime": 132,
        "utimes": 235, "utimensat": 280, "mknod": 133, "mknodat": 259,
    }),
    "aarch64": (0xC00000B7, {
        "seccomp": 277, "tkill": 130, "connect": 203, "openat": 56, "truncate": 45, "renameat": 38,
        "renameat2": 276, "mkdirat": 34, "unlinkat": 35, "linkat": 37, "symlinkat": 36,
        "fchmod": 52, "fchmodat": 53, "fchmodat2": 452, "fchownat": 54, "utimensat": 88,
        "mknodat": 33, "fchown": 55,
    }),
}  # fmt: skip
_ARCHITECTURE, NUMBERS = _ARCHITECTURES.get(platform.machine(), (0, {}))
_NAMES = {number: name for name, number in NUMBERS.items()}
WRITING_CALLS = [name for name in NUMBERS if name not in ("seccomp", "tkill", "connect")]
_OPENAT2 = 437  # its flags are out of a filter's sight, and its callers fall back on openat
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x50000
# Without SPEC_ALLOW, Linux before 5.16 would slow the whole process down against Spectre.
_ALL_THREADS, _SPEC_ALLOW, _NEW_LISTENER = 1 | 16, 4, 8
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTICE = struct.Struct("=QIIiIQ6Q")


class SystemCall(NamedTuple):
    id: int
    thread: int
    name: str
    arguments: tuple[int, ...]


def is_supported() -> bool:
    return sys.platform == "linux" and bool(NUMBERS) and sys.maxsize > 2**32


def listen_for(names: Iterable[str]) -> int | None:
    """Filter this process and its descendants. Return the descriptor on which the calls arrive."""
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _ARCHITECTURE), (_RETURN, 0, 0, _ALLOW)]
    program += [(_LOAD, 0, 0, 0)]
    for name in names:
        then = [(_RETURN, 0, 0, _NOTIFY)]
        if name in FLAGS_AT:
            flags = (_LOAD, 0, 0, 16 + 8 * FLAGS_AT[name])
            then = [flags, (_IF_ANY_BIT, 0, 1, WRITING_FLAGS), *then, (_RETURN, 0, 0, _ALLOW)]
        program += [(_IF_EQUAL, 0, len(then), NUMBERS[name]), *then]
        if name == "openat":
            program += [(_IF_EQUAL, 0, 1, _OPENAT2), (_RETURN, 0, 0, _FAIL | errno.ENOSYS)]
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *x) for x in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    if not forgo_privileges():
        return None
    options = _ALL_THREADS | _SPEC_ALLOW | _NEW_LISTENER
    listener = ctypes.CDLL(None).syscall(NUMBERS["seccomp"], 1, options, header)
    return listener if listener >= 0 else None


def receive(listener: int) -> SystemCall | None:
    """Wait for a call. None if a signal has interrupted it, after which it is made again."""
    notice = bytearray(_NOTICE.size)
    try:
        fcntl.ioctl(listener, _RECEIVE, notice)
    except (FileNotFoundError, InterruptedError):
        return None
    identity, thread, _, number, _, _, *arguments = _NOTICE.unpack(notice)
    return SystemCall(identity, thread, _NAMES[number], tuple(arguments))


def answer(listener: int, call: SystemCall, error: int) -> None:
    """Fail the call with this error number, or with 0 let it go on."""
    reply = struct.pack("=QqiI", call.id, 0, -error, 0 if error else _CONTINUE)
    with contextlib.suppress(FileNotFoundError, InterruptedError):
        fcntl.ioctl(listener, _SEND, reply)
