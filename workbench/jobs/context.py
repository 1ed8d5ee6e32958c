"""What a job may ask of the layers above it."""

from collections.abc import Sequence
from typing import Protocol

from workbench.common.stamps import FileStamps
from workbench.outline.hardware import Hardware
from workbench.outline.requests import Answer, Request


class JobContext(Protocol):
    hardware: Hardware
    time_limit: float

    @property
    def memory_limit(self) -> int | None: ...

    def preparing(self, message: str, share: float | None) -> None:
        """Report progress. Raises if the user has asked to stop."""

    def notify(self, notes: Sequence[str]) -> None:
        """Tell the user."""

    def start_afresh(self, script: str) -> None:
        """End every worker, and forget what they held back. `script` identifies the new code."""

    def inspect(self, request: Request[Answer]) -> tuple[Answer, FileStamps]:
        """Return a throwaway worker's answer, and the user's files that it loaded."""

    def inspect_together(self, requests: Sequence[Request[Answer]]) -> list[Answer] | None:
        """Ask a worker for each, side by side. None if they do not fit, or one of them fails."""

    def release_workers(self) -> None:
        """End every worker, so that the next has the machine to itself."""
