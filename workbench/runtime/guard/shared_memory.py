"""Records the shared memory that Python makes where no supervisor does, so that it is removed."""

import functools
import os
from typing import Any

from workbench.runtime import guard_records
from workbench.runtime.guard.patching import when_imported


def record_names(scratch: str) -> None:
    there = set(os.listdir(guard_records.SHM)) if os.path.isdir(guard_records.SHM) else set()

    def patch(tracker: Any) -> None:
        register = tracker.register

        @functools.wraps(register)
        def recording(name: str, kind: str) -> None:
            file = ("sem." if kind == "semaphore" else "") + name.lstrip("/")
            if file not in there:
                guard_records.append(scratch, guard_records.SHARED_MEMORY, file)
            register(name, kind)

        tracker.register = recording

    when_imported("multiprocessing.resource_tracker", patch)
