"""Turns an edit of the user's files into a row of the history."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from workbench.common.stamps import FileStamps, file_stamp
from workbench.errors import WorkbenchError
from workbench.jobs.job import Job, Review
from workbench.knobs.values import same
from workbench.measure.context import RunContext
from workbench.studies.toggle_log import ToggleLog
from workbench.studies.toggling import Settings
from workbench.studies.versions import comparing
from workbench.studies.versions.result import Side, VersionComparison


class Applied(NamedTuple):
    """The files that `apply` has written, and what the judge had found of its edits."""

    stamps: FileStamps
    review: Review | None

    def explains(self, edited: Sequence[str]) -> bool:
        """Tell whether the user has left these files, and all others, alone since."""
        names = {os.path.basename(file) for file in self.stamps}
        return names >= {*edited} and all(file_stamp(x) == at for x, at in self.stamps.items())


def kept_settings(settings: Settings, was: Job, job: Job) -> Settings:
    """Return the knobs that outlast an edit: those that still apply, and that it has left alone."""
    before, after, kept = was.as_written(), job.as_written(), dict[str, Any]()
    for name, value in settings.chosen.items():
        if name in after and same(before.get(name), after[name]):
            try:
                job.check({**kept, name: value})
            except WorkbenchError:
                continue
            kept[name] = value
    return Settings(kept, settings.range_test if kept.get("lr_finder") else None)


def edit_row(
    log: ToggleLog, was: Job, job: Job, settings: Settings, context: RunContext
) -> tuple[ToggleLog, VersionComparison | None]:
    """Return the log to add to, and the edit's row, which has no figures yet.

    Edits in a row are one until they are measured. One that takes those back has no row.
    """
    before = Side(was.pinned(), log.settings.knobs)
    if (open_edit := log.unmeasured_edit) and open_edit is log.history[-1]:
        log, before = log.without_last_edit(), open_edit._sides[0]
        if before.job.source == job.source:
            return log, None
    return log, _row("edit", before, Side(job.pinned(), settings.knobs), context)


def apply_row(
    log: ToggleLog, was: Job, job: Job, review: Review | None, context: RunContext
) -> VersionComparison:
    """Return the row for knobs that are now in the user's files. The program runs as it did."""
    written = Side(was.pinned(), was.as_written())
    row = _row("apply", written, Side(job.pinned(), {}), context)
    row = replace(row, before=replace(row.before, config=was.config(log.settings.knobs)))
    return comparing.as_same(row, review.equivalence if review else None)


def _row(kind: str, before: Side, after: Side, context: RunContext) -> VersionComparison:
    row = comparing.unmeasured(before, after, {}, context)
    files = after.job.differences_from(before.job, *row._plans).files
    return replace(row, changes={kind: (None, ", ".join(files))})
