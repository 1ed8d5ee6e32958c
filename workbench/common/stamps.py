"""Notices that a file has changed, without reading it."""

import os

FileStamps = dict[str, tuple[int, int]]


def file_stamp(file: str) -> tuple[int, int]:
    try:
        status = os.stat(file)
    except OSError:
        return (0, -1)
    return (status.st_mtime_ns, status.st_size)
