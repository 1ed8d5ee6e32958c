from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob
from workbench.knobs.scaling import GROUP
from workbench.knobs.values import Number
from workbench.outline.outline import Outline


def apply(outline: Outline, value: float) -> Outline:
    return outline.with_strategy(pack_bytes=int(value * 1e6))


KNOB = Knob(
    "gradient_pack_mb",
    GROUP,
    Number(or_zero=True),
    0.0,
    Card(
        does=(
            "Sends gradients in packs of this size, each as soon as it is full. With 0, "
            "TensorFlow's collectives make one pack."
        ),
        helps="Early packs then travel during the backward pass.",
        backfires="Each message has a fixed cost, so tiny packs lose.",
    ),
    check=needs.generated_script,
    apply=apply,
    position=4,
)
