from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob
from workbench.knobs.reading import GROUP
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline

FUSIONS = ("map", "filter", "map_and_filter", "map_and_batch")
OPTIONS = [f"experimental_optimization.{each}_fusion" for each in FUSIONS]


def apply(outline: Outline, value: bool) -> Outline:
    return outline.with_options(dict.fromkeys(OPTIONS, value), usual=False)


KNOB = Knob(
    "data_fusion",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Merges neighbouring maps and filters, and a map with the batch after it.",
        helps="Many cheap operations each pay tf.data's cost per element.",
        backfires="Merged operations can no longer overlap.",
    ),
    read=lambda outline: outline.data_options.get(OPTIONS[0], False),
    check=needs.tf_data,
    apply=apply,
    position=8,
)
