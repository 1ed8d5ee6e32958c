"""Has Linux refuse writes outside some folders."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterable

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PR_SET_NO_NEW_PRIVS = 38
_WRITE_RIGHTS = 0b11_1111_1111_0010  # all up to REFER, but for executing and reading
_TRUNCATE, _ALL_THREADS = 1 << 14, 1 << 3


def restrict_writes_to(folders: Iterable[str]) -> bool:
    """Restrict writes with Landlock. Return whether that is in force, for every thread."""
    if sys.platform != "linux":
        return False
    libc = ctypes.CDLL(None)
    version = libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)
    if version < 2:  # the first forbids every move between folders
        return False
    if version < 8 and len(os.listdir("/proc/self/task")) > 1:
        return False
    rights = _WRITE_RIGHTS | _TRUNCATE if version >= 3 else _WRITE_RIGHTS
    ruleset = libc.syscall(_CREATE_RULESET, struct.pack("=Q", rights), ctypes.c_size_t(8), 0)
    if ruleset < 0:
        return False
    try:
        for folder in folders:
            descriptor = os.open(folder, os.O_PATH)
            failed = libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
            os.close(descriptor)
            if failed:
                return False
        threads = _ALL_THREADS if version >= 8 else 0
        return forgo_privileges() and libc.syscall(_RESTRICT_SELF, ruleset, threads) == 0
    finally:
        os.close(ruleset)


def forgo_privileges() -> bool:
    """Turn setuid programs off, which Linux asks of a process that restricts itself."""
    return ctypes.CDLL(None).prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
