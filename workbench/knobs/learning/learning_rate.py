from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob
from workbench.knobs.learning import GROUP
from workbench.knobs.values import Number
from workbench.outline.outline import Outline


def apply(outline: Outline, value: float) -> Outline:
    return outline.with_optimizer(rate=value)


KNOB = Knob(
    "learning_rate",
    GROUP,
    Number(),
    0.01,
    Card(
        does="Sets the optimizer's step size.",
        helps="A good rate needs fewer steps. It does not make a step faster.",
        backfires="Too high a rate makes the loss diverge.",
        changes_learning=True,
    ),
    read=lambda outline: outline.optimizer.rate,
    check=needs.fixed_rate,
    apply=apply,
    position=2,
)
