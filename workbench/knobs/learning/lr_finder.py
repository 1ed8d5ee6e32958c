from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob, Purpose
from workbench.knobs.learning import GROUP
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline


def apply(outline: Outline, value: bool) -> Outline:
    """Only add a comment: the rate that the test finds arrives as learning_rate's value."""
    return outline.with_optimizer(comment="from the range test")


KNOB = Knob(
    "lr_finder",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Raises the learning rate until the loss diverges, and adopts a rate well below "
        "that. Judge it by the loss, not by throughput.",
        helps="The rate is a guess, or the batch size or model has changed.",
        backfires="A short test favours rates that may be too high late in training.",
        changes_learning=True,
    ),
    check=needs.fixed_rate,
    apply=apply,
    held={Purpose.RANGE_TEST: False},
    position=1,
)
