"""Knobs that come with the job: a named model's options, and the user's own parameters."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from workbench.knobs.knob import Card, Knob
from workbench.knobs.values import Number, OneOf, Text, values_like
from workbench.outline.outline import Outline

MODEL, YOURS = "Model", "Your parameters"


def _passed_as(owner: str, name: str) -> Callable[[Outline, Any], Outline]:
    def apply(outline: Outline, value: Any) -> Outline:
        if owner == "model":
            return replace(outline, model_arguments={**outline.model_arguments, name: value})
        return replace(outline, dataset_arguments={**outline.dataset_arguments, name: value})

    return apply


WIDTH = Knob(
    "model.width", MODEL, Number(), 1.0,
    Card(
        does="Multiplies the number of channels in each layer.",
        helps="Compute limits the job: its cost falls with about the square of the width.",
        backfires="A narrower model is a different model, and may be less accurate.",
        changes_learning=True,
    ),
    apply=_passed_as("model", "width"),
)  # fmt: skip
WEIGHTS = Knob(
    "model.weights", MODEL, Text(optional=True), None,
    Card(
        does="Starts the base from 'imagenet', or from a weights file saved without its top.",
        helps="Fine-tuning needs far fewer steps than training from scratch.",
        backfires="The weights must fit the model's width.",
        changes_learning=True,
    ),
    apply=_passed_as("model", "weights"),
)  # fmt: skip
FROZEN = Knob(
    "model.frozen", MODEL, OneOf(), False,
    Card(
        does="Trains the output layer only, so the base needs no backward pass.",
        helps="Fine-tuning on data like the pretraining data.",
        backfires="A frozen base with random weights learns next to nothing.",
        changes_learning=True,
    ),
    apply=_passed_as("model", "frozen"),
)  # fmt: skip


def parameter_knobs(owner: str, defaults: Mapping[str, Any]) -> Iterator[Knob]:
    """Yield a knob for each parameter whose default is a plain value."""
    for name, default in defaults.items():
        if values := values_like(default):
            card = Card(
                does=f"Passed as {name}= to your {owner} function.",
                hardware="",
                changes_learning=True,  # for all that the workbench knows
            )
            start, apply = values.accept(default), _passed_as(owner, name)
            yield Knob(f"{owner}.{name}", YOURS, values, start, card, apply=apply)
