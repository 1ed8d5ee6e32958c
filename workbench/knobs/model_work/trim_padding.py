from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from workbench.knobs import requirements as needs
from workbench.knobs.arrays import as_datasets, check_arrays
from workbench.knobs.knob import Card, Conflict, Knob, Phase, Trait
from workbench.knobs.model_work import GROUP
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import CallEdit, Code, Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.snippets import Snippet

if TYPE_CHECKING:  # only the script runs the snippet
    import tensorflow as tf

SNIPPET, MAP = Snippet(__file__, "trim_padding"), ".map(trim_padding)"
LEAST_TRIMMED = 0.1


def check(job: JobFacts) -> None:
    fit, padding = needs.fit_call(job), job.train.padding
    if not padding or job.calls_of("trim_padding") or padding.share < LEAST_TRIMMED:
        raise Obstacle("The inputs are not sequences with much padding.")
    if padding.trimmed < LEAST_TRIMMED:
        raise Obstacle(
            "Either most batches hold a long sequence, or the model does not skip the padding. To "
            "skip it, the model needs a mask, such as mask_zero=True, and must take any length."
        )
    if job.train.holders:
        check_arrays(job)
    elif not (job.train.is_tf_data and job.validation.is_tf_data):
        raise Obstacle(
            "Give fit the training and validation data both as datasets, or both as arrays.",
            fit.site,
        )


def apply(outline: Outline, value: bool) -> Outline:
    job = outline.job
    assert job.fit
    if job.train.holders:
        outline = as_datasets(outline, "As datasets, so that each batch can be trimmed.", MAP)
        *others, edit = outline.call_edits
        return replace(outline, call_edits=(*others, replace(edit, snippets=(SNIPPET,))))
    names = ["x", "validation_data"] if job.validation.stages else ["x"]
    arguments = {name: Code(f"{{{name}}}{MAP}") for name in names}
    return outline.with_call_edits(CallEdit(job.fit, arguments, snippets=(SNIPPET,)))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if (padding := outline.job.train.padding) and padding.trimmed >= LEAST_TRIMMED:
        reason = (
            f"In {padding.trimmed:.0%} of a batch's time steps, every row is padding; this knob "
            "cuts those time steps off."
        )
        yield Proposal({"trim_padding": True}, padding.trimmed * found.step_cost, reason)


KNOB = Knob(
    "trim_padding",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Cuts each batch to the time steps that any of its rows uses.",
        helps="A few long sequences set the length for all, and the model masks the padding.",
        backfires="XLA compiles again for each length.",
    ),
    check=check,
    apply=apply,
    propose=propose,
    conflicts=(
        Conflict(
            lambda k, _: k["trim_padding"] and k["unroll_rnn"],
            "trim_padding makes the length vary, so it needs unroll_rnn off.",
        ),
    ),
    remedies="limited by padding",
    traits=Trait.ROUNDS | Trait.REORDERS,
    phase=Phase.LAST,
    position=5,
)


# --- Snippet: trim_padding ---


def trim_padding(inputs: tf.Tensor, *labels: tf.Tensor) -> tuple:
    """Drop the time steps that are padding in every row, which the model's mask skips anyway."""
    is_used = tf.reduce_any(inputs != 0, [0, *range(2, inputs.shape.rank)])
    return tf.boolean_mask(inputs, is_used, axis=1), *labels
