from __future__ import annotations

from typing import TYPE_CHECKING

from workbench.knobs.knob import Card, Knob, Trait
from workbench.knobs.schedules import GROUP
from workbench.knobs.values import OneOf
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline, Statement
from workbench.outline.snippets import Snippet

if TYPE_CHECKING:  # only the script runs the snippet
    import keras
    import tensorflow as tf


def read(outline: Outline) -> str:
    optimizer = outline.job.model.optimizer
    return optimizer.name.lower() if optimizer else KNOB.default


def check(job: JobFacts) -> None:
    if job.model.compiled or job.kind == "script":
        raise Obstacle("Your code makes its own optimizer, which runs as written.")


def apply(outline: Outline, value: str) -> Outline:
    if value == "adam":
        return outline.with_optimizer(name="Adam", arguments=())
    outline = outline.with_optimizer(name="SGD", arguments=("momentum=0.9",))
    if value == "lars":
        snippet = Snippet(__file__, "lars")
        return outline.with_statement(Statement("optimizer", "use_lars({optimizer})", (snippet,)))
    return outline


KNOB = Knob(
    "optimizer",
    GROUP,
    OneOf(("sgd", "adam", "lars")),
    "sgd",
    Card(
        does="SGD with momentum; Adam; or LARS, which sizes each layer's step by its weights.",
        helps="LARS keeps large batches converging. Adam often needs fewer steps.",
        backfires="Each wants its own learning_rate, and the last two do more work per step.",
        changes_learning=True,
    ),
    read=read,
    check=check,
    apply=apply,
    traits=Trait.SETS_THE_RATE,
    position=1,
)


# --- Snippet: lars ---


def use_lars(optimizer: keras.optimizers.SGD, trust: float = 0.1) -> None:
    """Scale each kernel's gradient to `trust` times its norm. Biases and norms stay as they are."""
    update_step = optimizer.update_step

    def lars_step(gradient: tf.Tensor, variable: tf.Variable, learning_rate: tf.Tensor) -> None:
        if len(variable.shape) > 1:
            gradient = tf.convert_to_tensor(gradient)
            size, slope = tf.norm(variable), tf.norm(gradient)
            gradient *= tf.where(size * slope > 0, trust * size / slope, 1.0)
        update_step(gradient, variable, learning_rate)

    optimizer.update_step = lars_step
