"""The workbench at one moment. Everything in the panel is drawn from one of these."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from workbench.common.drawing import Result, to_plain
from workbench.diagnostics.diagnosis import Diagnosis
from workbench.diagnostics.suggestions import Suggestion
from workbench.jobs.overview import Overview
from workbench.knobs.checklist import changes_between
from workbench.measure.history import Gain, alike, latest_run
from workbench.measure.results import Comparison, Run
from workbench.studies.storage.study import Study

if TYPE_CHECKING:
    from workbench.bench import Workbench


@dataclass(frozen=True)
class PanelState:
    overview: Overview
    study: Study
    gain: Gain | None  # since the start
    last: Comparison | None  # the history's last row
    standing: Comparison | None  # the last toggle that went through
    run: Run | None  # the latest profiled run of the knobs as they are set

    @classmethod
    def of(cls, bench: "Workbench") -> "PanelState":
        overview, study = bench.overview, bench.study
        history = study.history
        standing = next(
            (row for row in reversed(history) if row.is_in_force),
            None,
        )
        run = latest_run(study.results, overview.config, overview.source)
        own = standing.after if standing else None
        if own and own.has_whole_profile and alike(own.config, overview.config):
            run = own  # so that every tab agrees with the verdict
        gain = next(reversed(history.since_start()), None)
        return cls(overview, study, gain, next(reversed(history), None), standing, run)

    @property
    def before(self) -> Run | None:
        """The baseline run that `run` was interleaved with, if there is one."""
        return self.standing.before if self.standing and self.standing.after is self.run else None

    @property
    def diagnosis(self) -> Diagnosis | None:
        """That of the job as it stands, unless its files have been edited since."""
        profile = self.run.profile if self.run and not self.overview.edited else None
        return profile.diagnosis if profile else None

    @property
    def suggestions(self) -> tuple[Suggestion, ...]:
        return self.diagnosis.suggestions if self.diagnosis else ()

    @property
    def edited(self) -> str:
        """The files whose latest edit has not been measured, if there are any."""
        if self.overview.edited:
            return ", ".join(self.overview.edited)
        is_open = self.last and "edit" in self.last.changes and not self.last.speedup
        return self.last.changes["edit"][1] if self.last and is_open and self.last.script else ""

    def is_from_before_edit(self, result: Result) -> bool:
        earlier = self.study.results[: self.overview.results_before_edit]
        return bool(self.overview.edited) or any(each is result for each in earlier)

    def changed_since(self, result: Result) -> Mapping[str, tuple[Any, Any]]:
        """Return the knobs that have changed since the result arrived."""
        then = self.study.config_of(result)
        return changes_between(then, to_plain(self.overview.config)) if then else {}
