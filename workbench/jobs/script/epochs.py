"""Whether the knobs for whole epochs apply to the user's script, and would keep its meaning."""

import itertools

from workbench.edit import Unplaceable
from workbench.edit.stages import NOT_TF_DATA
from workbench.knobs.epochs import continuous_epochs, shuffle_first, vectorize_map
from workbench.outline.captured import Captured
from workbench.outline.outline import Outline
from workbench.outline.situation import Epoch

NEEDS_FIT = "It is an argument for fit, and this loop is hand-written."
NEEDS_TF_DATA = "The training data is no tf.data pipeline."


def epoch_of(captured: Captured) -> Epoch:
    validation = captured.validation
    return Epoch(captured.train.batches, validation.batches, validation.batch_size)


def check_applies(name: str, captured: Captured) -> None:
    """Raises Unplaceable, with no site where the job simply has not the shape for the knob."""
    if check := _CHECKS.get(name):
        check(captured)


def check_meaning(captured: Captured, after: Outline) -> None:
    steps, in_a_call = after.fit.get("steps_per_epoch"), after.compile.get("steps_per_execution", 1)
    if steps and after.train[-1].at_use and steps % in_a_call:
        advice = (
            f"With continuous_epochs, steps_per_execution={in_a_call} would run past the "
            f"{steps} steps of an epoch. Choose a number that divides them, such as "
            f"{continuous_epochs.steps_per_call(steps, in_a_call)}."
        )
        raise Unplaceable(advice, captured.fit.site if captured.fit else None)


def _check_validation(captured: Captured) -> None:
    fit, validation = captured.fit, captured.validation
    if not fit:
        raise Unplaceable(NEEDS_FIT, None)
    if not validation.stages:
        raise Unplaceable("This call of fit does not validate.", None)
    source = validation.stages[0]
    if source.kind in ("sequence", "generator"):
        advice = "The validation batches are made here. Give this a larger batch size by hand."
        raise Unplaceable(advice, source.site or fit.site)
    if fit.arguments.get("validation_steps") or validation.endless:
        advice = "validation_steps counts batches. Change it and their size together, by hand."
        raise Unplaceable(advice, fit.site)
    if validation.varying_shapes:
        raise Unplaceable("The validation batches may differ in shape, and so cannot join.", None)
    if culprit := captured.model.needs_batch_size:
        advice = f"The results of {culprit} may depend on the size of the batch."
        raise Unplaceable(advice, captured.compile.site if captured.compile else None)
    for callback in captured.callbacks:
        if callback.each_test_batch:
            advice = f"{callback.name} acts on each validation batch, and would get others."
            raise Unplaceable(advice, callback.site or fit.site)


def _check_continuous(captured: Captured) -> None:
    fit, train = captured.fit, captured.train
    if not fit:
        raise Unplaceable(NEEDS_FIT, None)
    if train.stages[0].kind == "sequence":
        raise Unplaceable("A Sequence must see each epoch end, to shuffle or move on.", None)
    if train.stages[0].kind in NOT_TF_DATA:
        raise Unplaceable(NEEDS_TF_DATA, None)
    if train.endless or fit.arguments.get("steps_per_epoch"):
        raise Unplaceable("The pipeline runs on from epoch to epoch already.", None)
    epochs, first = fit.arguments.get("epochs", 1), fit.arguments.get("initial_epoch", 0)
    if isinstance(epochs, int) and isinstance(first, int) and epochs - first < 2:
        raise Unplaceable("This call of fit runs one epoch.", None)
    for stage, facts in zip(train.stages, train.facts, strict=True):
        if facts.varies in ("state", "unknown") or facts.reads_variables:
            advice = "This may follow a change made between epochs, and would then run ahead of it."
            raise Unplaceable(advice, stage.site)
    if not train.batches:
        advice = "It needs the pipeline's length. Add tf.data.experimental.assert_cardinality."
        raise Unplaceable(advice, train.stages[-1].site)


def _check_workers(captured: Captured) -> None:
    source = captured.train.stages[0]
    if source.kind == "generator":
        advice = "A generator gives one batch at a time. Make it a keras.utils.PyDataset."
        raise Unplaceable(advice, captured.fit.site if captured.fit else None)
    if source.kind != "sequence":
        raise Unplaceable("The data comes from no Sequence or PyDataset.", None)
    if not captured.fit:
        raise Unplaceable("Only fit runs a Sequence on threads.", None)
    if source.shared_state and source.arguments.get("workers", 1) <= 1:
        site, what = source.shared_state
        advice = f"Threads would share {what}. Make each batch from its index alone."
        raise Unplaceable(advice, site or source.site)


def _check_shuffle(captured: Captured) -> None:
    if captured.train.stages[0].kind in NOT_TF_DATA:
        raise Unplaceable(NEEDS_TF_DATA, None)
    if not shuffle_first.late_shuffle(captured.train.stages):
        raise Unplaceable("No shuffle follows a map that makes the examples larger.", None)


def _check_map(captured: Captured) -> None:
    stages = captured.train.stages
    if stages[0].kind in NOT_TF_DATA:
        raise Unplaceable(NEEDS_TF_DATA, None)
    if vectorize_map.late_batch(stages):
        return
    kinds = [stage for stage in stages if stage.kind not in ("shuffle", "repeat")]
    for stage, following in itertools.pairwise(kinds):
        if (stage.kind, following.kind) == ("map", "batch"):
            if stage.random:
                raise Unplaceable("The map is random: a whole batch would get one draw.", None)
            raise Unplaceable("The map fails on batches, or gives other results on them.", None)
    raise Unplaceable("No map stands just ahead of a batch.", None)


_CHECKS = {
    "validation_batch_size": _check_validation,
    "continuous_epochs": _check_continuous,
    "generator_workers": _check_workers,
    "shuffle_first": _check_shuffle,
    "vectorize_map": _check_map,
}
