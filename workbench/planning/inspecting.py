"""Asks a throwaway worker what the user's own code builds."""

from typing import Any

from workbench.measure.rig import Rig
from workbench.script.script import Script
from workbench.workers.worker import file_stamp


class Inspector:
    """Remembers its answers for as long as the modules that the code imported are unchanged."""

    def __init__(self) -> None:
        self._answers: dict[tuple[str, str], Any] = {}
        self._files: dict[str, tuple[int, int]] = {}

    def forget_if_outdated(self) -> None:
        if any(file_stamp(file) != stamp for file, stamp in self._files.items()):
            self._answers, self._files = {}, {}

    def ask(self, rig: Rig, request: str, script: Script, **arguments: Any) -> Any:
        key = (request, script.key)
        if key not in self._answers:
            with rig.turn(timing=False):
                rig.monitor.report("preparing", "Looking at your code")
                answer, worker = rig.ask_once(request, rig.on_wait, script=script, **arguments)
            self._answers[key] = answer
            self._files.update(worker.user_files)
        return self._answers[key]
