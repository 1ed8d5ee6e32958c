from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from workbench.knobs.kernels import GROUP
from workbench.knobs.knob import Card, Conflict, Knob, Trait
from workbench.knobs.proposal import KERNEL_CHOICES, Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline, Statement
from workbench.outline.snippets import Snippet

if TYPE_CHECKING:  # only the script runs the snippet
    import keras
    import tensorflow as tf

STATEMENT = Statement(
    "compiled", "fuse_updates({optimizer})", (Snippet(__file__, "fused_optimizer"),)
)


def apply(outline: Outline, value: bool) -> Outline:
    return outline.with_statement(STATEMENT, value)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if found.config.get("xla") is not True:  # which compiles the updates with the rest
        yield Proposal({"fused_optimizer": True}, 0.06 * found.step_cost, depends_on=KERNEL_CHOICES)


KNOB = Knob(
    "fused_optimizer",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Compiles only the weight updates, together.",
        helps="The model has many small weights, and xla on the whole step is slower.",
        backfires="No weight is updated until all gradients are done, and compiling is slow.",
    ),
    read=lambda outline: outline.has_statement(STATEMENT),
    apply=apply,
    propose=propose,
    conflicts=(
        Conflict(
            lambda k, _: k["fused_optimizer"] and not k["tf_function"],
            "fused_optimizer compiles part of a graph, so it needs tf_function=True.",
        ),
    ),
    traits=Trait.ONE_DEVICE | Trait.ROUNDS,
    position=4,
)


# --- Snippet: fused_optimizer ---


def fuse_updates(optimizer: keras.Optimizer) -> None:
    """Compile all weight updates of a step into one XLA program."""
    apply = optimizer.apply

    def fused_apply(gradients: list, variables: list | None = None) -> None:
        if not optimizer.built:
            optimizer.build(variables)
        tf.function(lambda each: apply(each, variables), jit_compile=True)(list(gradients))

    optimizer.apply = fused_apply
