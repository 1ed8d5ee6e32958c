"""Reads users' text files as editors, spreadsheets and shells save them, within limits of size."""

import io
import itertools
import os
from collections.abc import Iterator

from workbench.errors import WorkbenchError, format_bytes

ENCODINGS = ("utf-8", "cp1252", "latin-1")  # of a file without a byte order mark
LONGEST_LINE = 1_000_000  # characters
PADDING = "\ufeff\0\x1a"  # byte order marks of joined files, and what crashes and DOS leave


def read_blocks(
    path: str | os.PathLike[str], limit: int, judged_bytes: int = 1 << 16
) -> Iterator[list[str]]:
    """Yield the file's lines without their ends, about a megabyte at a time.

    A file above `limit` bytes is refused. Its encoding is told from its first `judged_bytes`.
    """
    from bs4 import UnicodeDammit

    too_large = f"{path} is larger than the limit of {format_bytes(limit)}. Give a part of it."
    try:
        if (size := os.stat(path).st_size) > limit:
            raise WorkbenchError(too_large)
        with io.BufferedReader(io.FileIO(path), max(1 << 16, min(size, judged_bytes))) as file:
            encoding = UnicodeDammit(file.peek(), user_encodings=ENCODINGS).original_encoding
            text = io.TextIOWrapper(file, encoding, errors="replace")
            count = 0
            while block := text.read(LONGEST_LINE):
                block += text.readline(LONGEST_LINE + 1)
                if len(block.removesuffix("\n").rpartition("\n")[2]) > LONGEST_LINE:
                    raise WorkbenchError(
                        f"{path} has a line of over {LONGEST_LINE:,} characters, which is the "
                        "limit. Check that it is the right file, and that it is text."
                    )
                if (count := count + len(block)) > limit:  # a pipe has no size to ask for
                    raise WorkbenchError(too_large)
                for character in PADDING:
                    block = block.replace(character, "")
                yield block.removesuffix("\n").split("\n")
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise WorkbenchError(f"Cannot read {path}: {reason}. Check the file.") from None


def read_lines(path: str | os.PathLike[str], limit: int) -> list[str]:
    """Return all lines. The whole file tells the encoding: one late accent may be its only sign."""
    return list(itertools.chain.from_iterable(read_blocks(path, limit, judged_bytes=limit)))
