import math
from collections.abc import Iterator
from dataclasses import replace

from workbench.knobs import requirements as needs
from workbench.knobs.epochs import GROUP, LEAST_SAVING, epoch_seconds
from workbench.knobs.knob import Card, Knob, Phase, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import Integer
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.parts import VALIDATION
from workbench.outline.stages import Stage, has_stage

# About what a step costs whatever its size, with and without a return to Python.
CALL_SECONDS, LOOPED_SECONDS = 0.002, 0.0005
LONG_STEP_SECONDS = 0.05  # a step that grows no longer than this needs little memory
MOST_GROWTH = 32
FEWEST_STEPS = 3


def read(outline: Outline) -> int:
    if has_stage(outline.validation[:1], "arrays"):
        return outline.fit.get("validation_batch_size") or 0
    rebatched = has_stage(outline.validation[-1:], "rebatch")
    return outline.validation[-1].arguments.get("batch_size", 0) if rebatched else 0


def check(job: JobFacts) -> None:
    fit, validation = needs.fit_call(job), job.validation
    if not validation.stages:
        raise Obstacle("This call of fit does not validate.")
    source = validation.stages[0]
    if source.kind in ("sequence", "generator"):
        advice = "The validation batches are made here. Raise their size by hand."
        raise Obstacle(advice, source.site or fit.site)
    if fit.arguments.get("validation_steps") or validation.endless:
        advice = "validation_steps counts batches. Change it and their size together, by hand."
        raise Obstacle(advice, fit.site)
    if validation.is_tf_data and not job.dialect.rebatches:
        advice = "This TensorFlow has no Dataset.rebatch. Raise the size of these batches by hand."
        raise Obstacle(advice, validation.stages[-1].site or fit.site)
    if validation.varying_shapes:
        raise Obstacle(
            "The validation batches may differ in shape, so they cannot be joined into larger ones."
        )
    if culprit := job.model.needs_batch_size:
        advice = f"The results of {culprit} may depend on the size of the batch."
        raise Obstacle(advice, job.compile.site if job.compile else None)
    for callback in job.callbacks:
        if callback.each_test_batch:
            advice = (
                f"{callback.name} acts on each validation batch, and would get different batches."
            )
            raise Obstacle(advice, callback.site or fit.site)


def apply(outline: Outline, value: int) -> Outline:
    stages = outline.validation
    if not stages:
        return outline
    if stages[0].kind == "arrays":
        return outline.with_fit(validation_batch_size=value or None)
    # Keras ignores that argument for a dataset.
    if stages[-1].kind == "rebatch":
        last = (stages[-1].with_arguments(batch_size=value),) if value else ()
        stages = (*stages[:-1], *last)
    else:
        stages = (*stages, Stage("rebatch", {"batch_size": value}, at_use=True))
    return replace(outline, validation=stages)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    validation, seconds = outline.job.validation, epoch_seconds(found)
    if not (validation.batches and validation.batch_size and seconds):
        return
    steps, share = validation.batches, found.epoch_shares.get(VALIDATION, 0.0)
    if found.config.get("validation_batch_size") or steps < FEWEST_STEPS or not share:
        return
    step_seconds = share * seconds / steps
    growth = min(max(LONG_STEP_SECONDS / step_seconds, 2), MOST_GROWTH, 2 * steps - 1)
    growth = 2 ** int(math.log2(growth))
    looped = found.config.get("steps_per_execution", 1) > 1
    fixed = min(0.8, (LOOPED_SECONDS if looped else CALL_SECONDS) / step_seconds + found.overhead)
    saving = share * fixed * (1 - 1 / growth)
    if saving >= LEAST_SAVING:
        reason = (
            f"Validation takes {found.in_words(share)}, in {steps:,} short steps; this knob "
            "validates in fewer, larger batches."
        )
        knobs = {"validation_batch_size": growth * validation.batch_size}
        yield Proposal(knobs, saving, reason, (1 / (1 - share),), ("steps_per_execution",))


KNOB = Knob(
    "validation_batch_size",
    GROUP,
    Integer(0),
    0,
    Card(
        does="Validates in batches of this size. 0 leaves them as written.",
        helps="Validation takes many short steps. It keeps no gradients, so more fits in memory.",
        backfires=(
            "A large model gains nothing. Refused where a loss or metric may depend on the batch "
            "size, as with masking."
        ),
    ),
    read=read,
    check=check,
    apply=apply,
    propose=propose,
    traits=Trait.ROUNDS,
    phase=Phase.LAST,
    position=2,
)
