"""Takes up a saved study's toggles, in a workbench for the same job."""

from workbench.common.masking import MASK, masked
from workbench.errors import WorkbenchError
from workbench.jobs.job import Job
from workbench.knobs.checklist import changes_between
from workbench.measure.history import alike
from workbench.studies.learning_rate import LearningRateComparison
from workbench.studies.storage.study import Study
from workbench.studies.toggle_log import ToggleLog
from workbench.studies.toggling import Settings

READ_ONLY = "wb.load() opens it to be read."


def check_resumable(saved: Study, own: Study, job: Job, start: Settings, *keys: str) -> None:
    """Refuse a study of another job or machine. `keys` are those of this job's starting script."""
    began = saved.history[0].before.config if saved.history else saved.config
    began = {name: value for name, value in began.items() if name in own.config}
    config = job.config(start.knobs)
    if any(row.is_of_versions for row in saved.history):  # it began with another text
        began, keys = config, (job.source,)
    if saved.job.get("key") in keys:  # the same text, in which a knob may not have been read then
        began |= {k.name: config[k.name] for k in job.checklist if began.get(k.name) == k.default}
    title, own_title = masked([saved.job.get("title"), own.job["title"]])
    # The key comes first, since what is masked in a title depends on the secrets that are known.
    if saved.job.get("key") not in keys and title != own_title:
        reason = f"is of {title}, and this job is {own_title}"
    elif saved.machine_name != own.machine_name:
        reason = f"was measured on another machine ({saved.machine_name})"
    elif not alike(masked(config), masked(began)):
        reason = "began with other knobs than this workbench"
    elif "key" in saved.job and saved.job["key"] not in keys:
        reason = "was measured before the job's code or data changed"
    else:
        return
    raise WorkbenchError(f"That study {reason}, so it cannot be resumed here. {READ_ONLY}")


def replayed(saved: Study, job: Job, start: Settings) -> ToggleLog:
    log = ToggleLog(start, start)
    last_edit = next((row for row in reversed(saved.history) if row.is_of_versions), None)
    for result in saved.history:
        after = log.settings
        if result.is_of_versions:
            # Only the last edit's knobs matter, since no row ahead of it can be undone.
            knobs = (
                changes_between(job.config({}), result.after.config) if result is last_edit else {}
            )
            log = log.after_edit(
                result, Settings(job.accept({k: v for k, (_, v) in knobs.items()}))
            )
            last_edit = None if result is last_edit else last_edit
            continue
        if result.verdict != "failed" and not last_edit:
            changes = {name: new for name, (_, new) in result.changes.items()}
            if hidden := [name for name, new in changes.items() if MASK in str(new)]:
                raise WorkbenchError(
                    f"That study set {hidden[0]} to a secret, which was not saved, so it cannot "
                    f"be resumed. {READ_ONLY}"
                )
            changes = job.accept(changes)
            if isinstance(result, LearningRateComparison):
                changes.pop("learning_rate", None)
                after = Settings(after.changed(changes).chosen, result.range_test)
            else:
                after = Settings({**after.chosen, **changes})
        log = log.adding(result, after)
    return log
