from collections.abc import Iterator
from dataclasses import replace

from workbench.knobs import requirements as needs
from workbench.knobs.epochs import GROUP
from workbench.knobs.knob import Card, Knob, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.parts import VALIDATION

MANY_TIMES = 1.5


def batches_in_a_pass(job: JobFacts) -> int | None:
    """Return the batches in the validation set, if `validation_steps` reads far more."""
    stages, steps = job.validation.stages, job.fit and job.fit.arguments.get("validation_steps")
    at = next((at for at, stage in enumerate(stages) if at and stage.kind == "repeat"), None)
    if not (at and (batches := stages[at - 1].count)):
        return None
    if any(stage.kind == "batch" for stage in stages[at:]):
        batches = -(-batches // (job.validation.batch_size or 1))
    return batches if isinstance(steps, int) and steps >= MANY_TIMES * batches else None


def check(job: JobFacts) -> None:
    fit = needs.fit_call(job)
    if not (batches := batches_in_a_pass(job)):
        raise Obstacle("This fit does not read its validation data several times over.")
    shared = {stage.site for stage in job.train.stages}
    if any(x.kind == "repeat" and x.site in shared for x in job.validation.stages):
        advice = f"Pass the number of validation batches, which is {batches} here, by hand."
        raise Obstacle(advice, fit.site)


def apply(outline: Outline, value: bool) -> Outline:
    stages = tuple(stage for stage in outline.validation if stage.kind != "repeat")
    return replace(outline, validation=stages).with_fit(validation_steps=None)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if (batches := batches_in_a_pass(outline.job)) and (
        steps := outline.fit.get("validation_steps")
    ):
        share = found.epoch_shares.get(VALIDATION, 0.0)
        reason = (
            f"Each epoch reads the validation data {steps / batches:.0f} times over; this knob "
            "reads it once."
        )
        yield Proposal({"validate_once": True}, share * (1 - batches / steps), reason)


KNOB = Knob(
    "validate_once",
    GROUP,
    OneOf(),
    False,
    Card(
        does=(
            "Removes validation_steps and the validation data's repeat, so each epoch reads that "
            "data once."
        ),
        helps="validation_steps counts batches, but was given the number of examples.",
        backfires=(
            "Validation metrics move a little if some examples were read once more than others."
        ),
    ),
    check=check,
    apply=apply,
    propose=propose,
    remedies="limited by validation",
    traits=Trait.ROUNDS,
    position=7,
)
