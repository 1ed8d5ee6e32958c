"""The toggles that stand, the knobs that they lead to, and undo and redo."""

from dataclasses import dataclass, replace

from workbench.measure.results import Comparison
from workbench.studies.toggling import Settings


@dataclass(frozen=True)
class Toggle:
    began_at: Settings
    result: Comparison


@dataclass(frozen=True)
class ToggleLog:
    """The toggles made and undone. It is replaced whole, so another thread may read it."""

    start: Settings
    settings: Settings
    toggles: tuple[Toggle, ...] = ()
    applied: int = 0  # the first toggles, which are in the user's files now and so stay
    undone: "ToggleLog | None" = None  # what redo returns to

    @property
    def history(self) -> list[Comparison]:
        return [toggle.result for toggle in self.toggles]

    @property
    def can_undo(self) -> bool:
        return len(self.toggles) > self.applied

    def adding(self, result: Comparison, after: Settings) -> "ToggleLog":
        settings = self.settings if result.verdict == "failed" else after
        if not result.changes:
            return replace(self, settings=settings)
        toggles = (*self.toggles, Toggle(self.settings, result))
        return replace(self, settings=settings, toggles=toggles, undone=None)

    def replacing(self, old: Comparison, new: Comparison) -> "ToggleLog":
        toggles = tuple(replace(t, result=new) if t.result is old else t for t in self.toggles)
        return replace(
            self, toggles=toggles, undone=self.undone and self.undone.replacing(old, new)
        )

    def undo(self, skip_failed: bool) -> "ToggleLog":
        if not self.can_undo:
            return self
        last = len(self.toggles) - 1
        while skip_failed and last > self.applied and self.toggles[last].result.verdict == "failed":
            last -= 1
        settings = self.toggles[last].began_at
        return replace(self, settings=settings, toggles=self.toggles[:last], undone=self)

    def reset(self) -> "ToggleLog":
        undone = self if self.can_undo else self.undone
        toggles = self.toggles[: self.applied]
        return replace(self, settings=self.start, toggles=toggles, undone=undone)

    def redo(self) -> "ToggleLog":
        return self.undone or self

    def after_apply(self) -> "ToggleLog":
        """Return the log for a job whose own text now has these knobs."""
        return ToggleLog(Settings(), Settings(), self.toggles, len(self.toggles))
