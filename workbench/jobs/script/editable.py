"""The user's script as something that knobs can read and edit."""

from collections.abc import Callable, Mapping
from typing import Any

from workbench.edit.patch import Patches
from workbench.edit.reading import read_outline
from workbench.edit.writer import edited
from workbench.errors import WorkbenchError
from workbench.knobs.checklist import BUILT_IN, Checklist
from workbench.knobs.knob import Config
from workbench.knobs.values import alternatives
from workbench.outline.code import Obstacle, Site
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline


class EditableScript:
    """A script's texts by absolute path, the main one first. `place` words a site for the user."""

    def __init__(
        self, job: JobFacts, texts: Mapping[str, str], place: Callable[[Site], str] = str
    ) -> None:
        self._texts, self._place = dict(texts), place
        self.checklist = Checklist(BUILT_IN)
        wrappers = [stage for knob in self.checklist for stage in knob.wrappers]
        variables = [knob.variable for knob in self.checklist]
        self._plain = read_outline(Patches(texts, job), job, wrappers, variables)
        self.job = self._plain.job
        self._written = self.checklist.read(self._plain)
        self._obstacles: dict[str, Obstacle | None] = {}

    def as_written(self) -> dict[str, Any]:
        """Return each knob's value as the script stands."""
        return dict(self._written)

    def outline(self, config: Config) -> Outline:
        return self.checklist.apply(self._plain, {**self._written, **config}, self._written)

    def outlines(self, config: Config) -> tuple[Outline, Outline]:
        """Return the outline as written and with these knobs, or raise advice with its line."""
        config = {**self._written, **config}
        for knob in self.checklist.changed(config, self._written):
            if obstacle := knob.obstacle(self.job):
                raise WorkbenchError(f"{knob.name} cannot be changed. {self.worded(obstacle)}")
        try:
            self.checklist.check_values(outline := self.outline(config), config, self._written)
        except Obstacle as obstacle:
            raise WorkbenchError(self.worded(obstacle)) from None
        return self._plain, outline

    def texts(self, config: Config) -> dict[str, str]:
        """Return the files that differ from the user's, or raise advice with its line."""
        try:
            return edited(self._texts, self.outlines(config))
        except Obstacle as obstacle:
            raise WorkbenchError(self.worded(obstacle)) from None

    def changes_data(self, knobs: Config) -> bool:
        """Tell whether these change which batches the loop gets."""
        old, new = (
            (
                x.train,
                x.validation,
                x.batch_size,
                x.fit,
                [s.when for s in x.statements].count("fit"),
            )
            for x in (self._plain, self.outline(knobs))
        )
        return old != new

    def unavailable(self, name: str) -> str | None:
        """Say why a knob does not apply, or what to do by hand where it cannot be placed."""
        if name not in self._obstacles:
            self._obstacles[name] = self.checklist[name].obstacle(self.job) or self._unplaced(name)
        obstacle = self._obstacles[name]
        return self.worded(obstacle) if obstacle else None

    def by_hand(self, name: str) -> bool:
        """Tell whether the knob applies, and only cannot be placed."""
        return bool(self.unavailable(name)) and not self.checklist[name].obstacle(self.job)

    def _unplaced(self, name: str) -> Obstacle | None:
        """Try the knob's other values, and return the first obstacle if none can be written."""
        first = None
        for value in alternatives(self.checklist[name].values, self._written[name]):
            try:
                if edited(self._texts, (self._plain, self.outline({name: value}))):
                    return None
            except Obstacle as obstacle:
                first = first or obstacle
        return first

    def worded(self, obstacle: Obstacle) -> str:
        site, advice = obstacle.site, obstacle.advice
        return f"{self._place(site)}: {advice}" if site else advice
