"""The debug log."""

import logging
import os

from workbench.common.masking import mask
from workbench.common.writing import file_path, writing

FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"


class _DebugFile(logging.FileHandler):
    """The debug log's handler, a class of its own to tell it from the user's handlers."""


class _MaskingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return mask(super().format(record))


def debug_log(path: str | os.PathLike[str] | None) -> None:
    """Log what every workbench in this process does, and all that its workers print.

    Secrets are masked in the file. The same records, unmasked, reach any handler of the `logging`
    logger "workbench" at level DEBUG.

    Args:
        path: The file to append to. None ends the log.
    """
    logger = logging.getLogger("workbench")
    earlier = [each for each in logger.handlers if isinstance(each, _DebugFile)]
    if path is not None:
        with writing(file := file_path(path)):
            handler = _DebugFile(file, encoding="utf-8", errors="backslashreplace")
        handler.setFormatter(_MaskingFormatter(FORMAT))
        logger.addHandler(handler)
    logger.setLevel(logging.NOTSET if path is None else logging.DEBUG)
    for each in earlier:
        logger.removeHandler(each)
        each.close()
