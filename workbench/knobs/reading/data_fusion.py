from workbench.knobs.knob import Card, Knob
from workbench.knobs.reading import GROUP
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline

FUSIONS = ("map", "filter", "map_and_filter", "map_and_batch")


def apply(outline: Outline, value: bool) -> Outline:
    return outline.with_options(
        {f"experimental_optimization.{each}_fusion": value for each in FUSIONS}
    )


KNOB = Knob(
    "data_fusion",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Merges neighbouring maps and filters, and a map with the batch after it.",
        helps="Many cheap stages each pay tf.data's cost per element.",
        backfires="Merged stages can no longer overlap.",
    ),
    apply=apply,
    position=8,
)
