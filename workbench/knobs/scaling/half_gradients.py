from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob
from workbench.knobs.scaling import GROUP
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline


def apply(outline: Outline, value: bool) -> Outline:
    return outline.with_strategy(gradient_type="float16" if value else None)


KNOB = Knob(
    "half_gradients",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Sends and sums the gradients in float16, which halves the traffic.",
        helps="The network limits the job.",
        backfires="Gradients under 6e-8 become 0, unless amp='float16' scales the loss.",
        changes_learning=True,
    ),
    check=needs.generated_script,
    apply=apply,
    position=5,
)
