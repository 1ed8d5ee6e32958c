"""The toggles that stand, the knobs that they lead to, and undo and redo."""

from dataclasses import dataclass, replace

from workbench.measure.results import Comparison
from workbench.studies.toggling import Settings
from workbench.studies.versions.result import Side, VersionComparison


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
    fixed: int = 0  # the first rows, up to the last edit of the user's files, which so stay
    undone: "ToggleLog | None" = None  # what redo returns to
    before_edit: "ToggleLog | None" = None  # as it stood ahead of the last edit

    @property
    def history(self) -> list[Comparison]:
        return [toggle.result for toggle in self.toggles]

    @property
    def can_undo(self) -> bool:
        return len(self.toggles) > self.fixed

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
        while skip_failed and last > self.fixed and self.toggles[last].result.verdict == "failed":
            last -= 1
        settings = self.toggles[last].began_at
        return replace(self, settings=settings, toggles=self.toggles[:last], undone=self)

    def reset(self) -> "ToggleLog":
        undone = self if self.can_undo else self.undone
        toggles = self.toggles[: self.fixed]
        return replace(self, settings=self.start, toggles=toggles, undone=undone)

    def redo(self) -> "ToggleLog":
        return self.undone or self

    def after_edit(self, row: Comparison, settings: Settings) -> "ToggleLog":
        """Return the log for a job whose own text has changed, and that starts anew from there."""
        toggles = (*self.toggles, Toggle(self.settings, row))
        return ToggleLog(settings, settings, toggles, len(toggles), before_edit=self)

    def without_last_edit(self) -> "ToggleLog":
        assert self.before_edit
        return self.before_edit

    @property
    def unmeasured_edit(self) -> VersionComparison | None:
        """The last edit of the user's files, if it has no figures and can be given some."""
        row = self.toggles[self.fixed - 1].result if self.fixed else None
        return (
            row if isinstance(row, VersionComparison) and row._sides and not row.speedup else None
        )

    @property
    def origin(self) -> Side | None:
        """The program and the knobs before the first row, if it has been edited since."""
        edits = (x.result for x in self.toggles if isinstance(x.result, VersionComparison))
        sides = next(edits)._sides if self.fixed else ()
        return Side(sides[0].job, self.toggles[0].began_at.knobs) if sides else None
