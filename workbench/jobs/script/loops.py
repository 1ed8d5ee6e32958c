"""A script with all its training loops, as something that knobs can read and edit."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from workbench.edit.writer import edited
from workbench.errors import WorkbenchError
from workbench.jobs.script.editable import EditableScript
from workbench.knobs.checklist import changes_between
from workbench.knobs.knob import Config
from workbench.knobs.values import same
from workbench.outline.code import Obstacle, Site
from workbench.outline.job import JobFacts


class EditableLoops:
    """A knob has one value for the script, and edits each loop that can take it.

    One that changes learning edits only the first such loop, since phases differ on purpose.
    """

    def __init__(
        self, jobs: Sequence[JobFacts], texts: Mapping[str, str], place: Callable[[Site], str]
    ) -> None:
        self.loops = [EditableScript(job, texts, place) for job in jobs]
        self.first = self.loops[0]
        self._texts = dict(texts)
        self._shared: dict[str, list[dict[str, Any]]] = {}
        self._written = self.first.as_written()
        self._reach = {name: [0] for name in self._written}  # the loops that each knob edits
        for knob in self.first.checklist if self.loops[1:] else ():
            values = {
                at: loop.as_written()[knob.name]
                for at, loop in enumerate(self.loops)
                if not loop.unavailable(knob.name)
            }
            if not values:
                continue
            if knob.card.changes_learning:
                values = dict([next(iter(values.items()))])
            # It reads as off while any loop could still have it turned on.
            written = self._written[knob.name] = min(values.values(), key=_is_on)
            self._reach[knob.name] = [at for at, value in values.items() if same(value, written)]

    def as_written(self) -> dict[str, Any]:
        return dict(self._written)

    def owner(self, name: str) -> EditableScript:
        """Return the first loop that a knob edits, or else the one that says why it cannot."""
        return self.loops[self._reach[name][0]]

    def shares(self, config: Config) -> list[dict[str, Any]]:
        """Return the changes that each loop gets. Raises if a knob's first loop cannot take it."""
        changes = changes_between(self._written, {**self._written, **config})
        values = {name: new for name, (_, new) in changes.items()}
        if (key := repr(values)) not in self._shared:
            self._shared[key] = self._share_out(values)
        return self._shared[key]

    def texts(self, config: Config) -> dict[str, str]:
        """Return the files that differ from the user's, or raise advice with its line."""
        return self._edited(self.shares(config))

    def _share_out(self, values: Config) -> list[dict[str, Any]]:
        shares: list[dict[str, Any]] = [{} for _ in self.loops]
        for name, value in values.items():
            shares[self._reach[name][0]][name] = value
        self._edited(shares)
        for at in range(len(self.loops)):
            more = {name: x for name, x in values.items() if at in self._reach[name][1:]}
            # Together first, since one may need another.
            for knobs in filter(None, (more, *({name: x} for name, x in more.items()))):
                if not knobs.keys() <= shares[at].keys():
                    with contextlib.suppress(WorkbenchError):
                        self._edited(tried := [*shares[:at], shares[at] | knobs, *shares[at + 1 :]])
                        shares = tried
        return shares

    def _edited(self, shares: Sequence[Config]) -> dict[str, str]:
        pairs = zip(self.loops, shares, strict=True)
        outlines = []
        for loop, knobs in (pair for pair in pairs if pair[1]):
            written = loop.as_written()
            loop.checklist.check_combination({**written, **knobs}, loop.job, written)
            outlines.append(loop.outlines(knobs))
        try:
            return edited(self._texts, *outlines) if outlines else {}
        except Obstacle as obstacle:
            raise WorkbenchError(self.first.worded(obstacle)) from None


def _is_on(value: Any) -> bool:
    return value is True or value not in (None, False, 0, 1)
