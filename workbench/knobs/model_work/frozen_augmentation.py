from collections.abc import Iterator

from workbench.knobs.knob import Card, Knob
from workbench.knobs.model_work import GROUP, frozen_features
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline


def read(outline: Outline) -> bool:
    calls = frozen_features.calls_around_fit(outline.job)
    return any(not call.arguments.get("keep_random", True) for call in calls)


def check(job: JobFacts) -> None:
    if job.model.base == job.model.steady_base and not frozen_features.KNOB.obstacle(job):
        raise Obstacle(
            "Nothing before the trainable head is random, so use frozen_features, which loses "
            "nothing here."
        )
    frozen_features.check_base(job, job.model.steady_base)


def apply(outline: Outline, value: bool) -> Outline:
    return frozen_features.apply(outline, value).with_fit(keep_random=False)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if KNOB.obstacle(outline.job):
        return
    if share := frozen_features.saving(outline.job.model.steady_base, outline, found):
        reason = (
            "Random augmentation or dropout makes the frozen base run in every epoch; this knob "
            "gives up that randomness, and runs the base once."
        )
        yield Proposal({"frozen_augmentation": True}, share, reason)


KNOB = Knob(
    "frozen_augmentation",
    GROUP,
    OneOf(),
    False,
    Card(
        does=(
            "Like frozen_features, but gives up randomness before the head: the pipeline's "
            "augmentation is drawn once, and the model's augmentation and the base's dropout are "
            "skipped."
        ),
        helps="Only augmentation makes a frozen base run every epoch.",
        backfires="The head overfits sooner. Check accuracy with race() first.",
        changes_learning=True,
    ),
    read=read,
    check=check,
    apply=apply,
    check_value=frozen_features.check_value,
    propose=propose,
    traits=frozen_features.TRAITS,
    position=2,
)
