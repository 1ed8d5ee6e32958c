"""Checks many pictures at once, converting those that need it."""

import itertools
import os
import stat
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from workbench.common.machine import usable_cores
from workbench.data.convert import PIXEL_LIMIT, UnusablePicture, convert_if_needed
from workbench.data.image_set import ReportProgress
from workbench.errors import format_bytes

Item = TypeVar("Item")
MOST_THREADS = 8  # each may hold a decoded photograph
LARGEST_FILE = PIXEL_LIMIT * 4


class Outcome(NamedTuple):
    """The result of checking a picture. Neither field is set if it can be used as it is."""

    replacement: bytes | None = None
    problem: str | None = None


def screen_bytes(encoded: bytes) -> Outcome:
    try:
        return Outcome(replacement=convert_if_needed(encoded))
    except UnusablePicture as error:
        return Outcome(problem=str(error))


def screen_file(path: str) -> Outcome:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return Outcome(problem="not a regular file")
        if status.st_size > LARGEST_FILE:
            return Outcome(problem=f"larger than the limit of {format_bytes(LARGEST_FILE)}")
        with open(path, "rb") as file:
            encoded = file.read()
    except (FileNotFoundError, ValueError):
        return Outcome(problem="broken link" if os.path.islink(path) else "no such file")
    except OSError as error:
        return Outcome(problem=f"unreadable ({error.strerror})")
    outcome = screen_bytes(encoded)
    if outcome == Outcome() and path.encode(errors="replace").decode() != path:
        return Outcome(replacement=encoded)  # TensorFlow opens only names that are valid UTF-8
    return outcome


def screen_all(
    screen: Callable[[Item], Outcome],
    items: Iterable[Item],
    count: int,
    progress: ReportProgress,
    message: str = "Checking images",
) -> Iterator[tuple[Item, Outcome]]:
    """Yield each of the `count` items with its outcome, in order, holding few in memory."""
    threads, remaining = min(usable_cores(), MOST_THREADS), iter(items)
    done = 0
    with ThreadPoolExecutor(threads) as pool:
        while batch := list(itertools.islice(remaining, 16 * threads)):
            progress(message, done / count)
            done += len(batch)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", module=r"PIL\.")  # odd metadata, large sizes
                outcomes = list(pool.map(screen, batch))
            yield from zip(batch, outcomes, strict=True)
