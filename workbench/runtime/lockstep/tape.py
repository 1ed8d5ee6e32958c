"""The file through which the leading run hands its batches and weights to those that follow."""

import os
import pickle
import shutil
import struct
import threading
import time
from typing import Any, TypeVar

T = TypeVar("T")
Position = tuple[float, ...]  # rises as the script runs
END: Position = (float("inf"),)
MOST_BYTES, DISK_SHARE = 2**29, 0.1
_LENGTH = struct.Struct("Q")
_POLL_SECONDS = 0.002


class Tape:
    """Open it before the guard is installed, which would keep the writes in this worker."""

    def __init__(self, path: str, leads: bool) -> None:
        self.leads = leads
        self.position: Position = ()
        self.room = min(MOST_BYTES, int(DISK_SHARE * shutil.disk_usage(path).free))
        self._file = os.fdopen(os.open(path, os.O_RDWR), "wb" if leads else "rb")
        self._lock = threading.Lock()  # the watchdog ends the tape from its own thread
        self._read: dict[tuple[Position, str], Any] = {}
        self._reached: Position = ()

    def share(self, name: str, value: T) -> T | None:
        """Return the leader's value of this name at this position, or None if it had none."""
        if self.leads:
            self._write((self.position, name, value))
            return value
        key = (self.position, name)
        while key not in self._read and self._reached <= self.position:
            (length,) = _LENGTH.unpack(self._bytes(_LENGTH.size))
            self._reached, found, content = pickle.loads(self._bytes(length))
            self._read = {k: v for k, v in self._read.items() if k[0] >= self.position}
            self._read[self._reached, found] = content
        return self._read.pop(key, None)

    def end(self) -> None:
        if self.leads:
            self._write((END, "", None))

    def _write(self, entry: tuple[Position, str, Any]) -> None:
        content = pickle.dumps(entry, pickle.HIGHEST_PROTOCOL)
        with self._lock:
            self._file.write(_LENGTH.pack(len(content)))
            self._file.write(content)
            self._file.flush()
        self.room -= len(content)

    def _bytes(self, count: int) -> bytes:
        parts = []
        while count:
            parts.append(self._file.read(count))
            count -= len(parts[-1])
            if count:
                time.sleep(_POLL_SECONDS)
        return b"".join(parts)
