from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from workbench.knobs.knob import Card, Knob, Purpose, Trait
from workbench.knobs.layer_patches import PATCHING, layers_in, patch_for_steps
from workbench.knobs.model_work import GROUP
from workbench.knobs.proposal import KERNEL_CHOICES, Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import Call, CallEdit, Code, Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline, Statement
from workbench.outline.snippets import Snippet

if TYPE_CHECKING:  # only the script runs the snippet
    import keras
    import tensorflow as tf

LONGEST = 128  # as in the snippet
LOOP_SECONDS = 1e-4  # about what a loop costs for each time step, forwards and backwards
TRACE_SECONDS = 0.12  # and what unrolling that step costs, once
STATEMENT = Statement("built", "unroll_rnns({model})", (*PATCHING, Snippet(__file__, "unroll_rnn")))


def check(job: JobFacts) -> None:
    lengths = job.model.recurrent_lengths
    if _unrolled(job):
        return
    if job.looked_at and not lengths:
        raise Obstacle("The model has no recurrent layer that loops.")
    if job.looked_at and not any(each is None or 1 < each <= LONGEST for each in lengths):
        raise Obstacle(
            f"Only a fixed length of up to {LONGEST} steps is unrolled, and the model has none."
        )


def apply(outline: Outline, value: bool) -> Outline:
    if not value and not outline.has_statement(STATEMENT):
        edits = (CallEdit(call, {"unroll": None}) for call in _unrolled(outline.job))
        return outline.with_call_edits(*edits)
    if value and (layers := _plain_layers(outline.job)):
        # On a GPU, the argument would cost these two their fast kernel.
        cpu_only = Code('not tf.config.list_physical_devices("GPU")')
        return outline.with_call_edits(
            *(CallEdit(x, {"unroll": True if x.name == "SimpleRNN" else cpu_only}) for x in layers)
        )
    return outline.with_statement(STATEMENT, value)


def _unrolled(job: JobFacts) -> list[Call]:
    return [call for call in job.model.layers if call.arguments.get("unroll") and call.site]


def _plain_layers(job: JobFacts) -> list[Call]:
    """Return the recurrent layers, if an argument will do: Keras saves it, and masks wrongly."""
    layers, lengths = job.model.layers, job.model.recurrent_lengths
    backwards = any(x.name == "Bidirectional" or x.arguments.get("go_backwards") for x in layers)
    if job.kind != "script" or job.hardware.gpu or backwards:
        return []
    if job.saves_model or job.calls_ending("export") or job.calls_ending("save"):
        return []
    made = [call for call in layers if call.name in ("SimpleRNN", "LSTM", "GRU") and call.site]
    are_short = all(each and 1 < each <= LONGEST for each in lengths)
    return made if are_short and len(made) == len(lengths) else []


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    lengths = outline.job.model.recurrent_lengths
    if not lengths or KNOB.obstacle(outline.job) or outline.job.hardware.gpu:
        return
    saving, reason = 0.2 * found.step_cost, ""
    if all(lengths) and found.step_seconds and found.steps:
        time_steps = sum(each for each in lengths if each and each <= LONGEST)
        saving = min(0.4, time_steps * LOOP_SECONDS / found.step_seconds) * found.step_cost
        seconds = found.step_seconds * found.steps * outline.fit.get("epochs", 1)
        if outline.fit and saving * seconds < time_steps * TRACE_SECONDS:
            return  # the run is too short to pay for the tracing
        reason = (
            "The recurrent layers loop over a short, fixed length, and each iteration has a cost; "
            "this knob unrolls the loop."
        )
    if found.config.get("xla") is not True:  # whose loops are cheap, and whose compiling is not
        yield Proposal({"unroll_rnn": True}, saving, reason, depends_on=KERNEL_CHOICES)


def caution(job: JobFacts) -> str | None:
    if job.hardware.gpu:
        return "A layer that uses cuDNN's kernel is left alone, since that is usually faster."
    return None


KNOB = Knob(
    "unroll_rnn",
    GROUP,
    OneOf(),
    False,
    Card(
        does=f"Unrolls recurrent layers over fixed lengths of up to {LONGEST} steps. The saved "
        "or exported model still loops.",
        helps="Small recurrent layers on a CPU, where the loop costs as much as its arithmetic.",
        backfires=(
            "Tracing takes seconds longer. Layers that use cuDNN, or go backwards with a mask, "
            "are skipped."
        ),
    ),
    read=lambda outline: outline.has_statement(STATEMENT) or bool(_unrolled(outline.job)),
    check=check,
    caution=caution,
    apply=apply,
    propose=propose,
    traits=Trait.ROUNDS,
    held={Purpose.INFERENCE: False},
    position=4,
)


# --- Snippet: unroll_rnn ---


def unroll_rnns(model: keras.Model) -> None:
    """Unroll each recurrent layer wherever it is given a short, fixed length."""

    def inner_loop(layer: keras.Layer, sequences: tf.Tensor, **options: object) -> tuple:
        length = tf.nest.flatten(sequences)[0].shape[1]
        # Unrolled, Keras would zero the wrong outputs: it does not reverse the mask for that.
        masks_backwards = layer.go_backwards and options["mask"] is not None
        layer.unroll = length is not None and 1 < length <= 128 and not masks_backwards
        try:
            return type(layer).inner_loop(layer, sequences, **options)
        finally:
            layer.unroll = False

    for layer in layers_in(model):
        # One that does not support XLA uses cuDNN's kernel, which is faster.
        if isinstance(layer, keras.layers.RNN) and layer.supports_jit and not layer.unroll:
            patch_for_steps(layer, "inner_loop", functools.partial(inner_loop, layer))
