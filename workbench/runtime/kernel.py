"""A worker's end of its socket. Needs only the standard library."""

import inspect
import os
import signal
import sys
from collections.abc import Callable, Generator
from multiprocessing.connection import Connection
from typing import Any

from workbench.common.stamps import FileStamps, file_stamp
from workbench.common.user_files import is_users_file
from workbench.outline.requests import Request
from workbench.runtime.guard import raise_if_refused, was_written
from workbench.runtime.pickling import dumps
from workbench.runtime.protocol import Message, Reply


class Kernel:
    """Gives the kernel's requests one at a time. Raises EOFError once the kernel has gone."""

    def __init__(self, descriptor: int) -> None:
        self._socket = Connection(descriptor)
        self._known_modules = set(sys.modules)
        self._message: Message | None = None

    @property
    def message(self) -> Message:
        """The message to answer next. Waits for it, and gives the same again until `reply`."""
        if self._message is None:
            self._message = self._socket.recv()
        return self._message

    @property
    def request(self) -> Request[Any]:
        return self.message.request

    def reply(self, value: Any) -> None:
        raise_if_refused()
        message, self._message = self.message, None
        self._socket.send_bytes(dumps(Reply(value, user_files=self._new_user_files())))
        if message.then_suspend:
            # At once, since the kernel's signal would give the input threads untimed work.
            os.killpg(0, signal.SIGSTOP)

    def fail(self, error: Exception) -> None:
        """Send a Failure or a WorkbenchError, for the kernel to raise."""
        self._socket.send_bytes(dumps(Reply(error=error)))

    def answer(self, handle: Callable[[Request[Any]], Any]) -> Generator[Any, Any, None]:
        """Answer without end. A handler that trains is a generator, and its yields pass through."""
        while True:
            value = handle(self.request)
            if inspect.isgenerator(value):
                value = yield from value
            self.reply(value)

    def _new_user_files(self) -> FileStamps:
        known = self._known_modules
        if len(sys.modules) == len(known):
            return {}
        new = [module for name, module in list(sys.modules.items()) if name not in known]
        known.update(sys.modules)
        files = [vars(module).get("__file__") for module in new if inspect.ismodule(module)]
        own = [file for file in files if file and is_users_file(file) and not was_written(file)]
        return {file: file_stamp(file) for file in own}
