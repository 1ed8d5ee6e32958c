"""One configuration, ready to be measured."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from workbench.knobs.knob import Config
from workbench.outline.outline import Outline
from workbench.outline.script import Script


@dataclass(frozen=True)
class Plan:
    """The script that workers run for one configuration, and what a measurement needs of it."""

    config: Config
    script: Script
    unit: str = "images"
    notes: tuple[str, ...] = ()
    available: frozenset[str] = frozenset()  # the knobs that this job can use
    examples: int | None = None  # in an epoch of what is measured
    total_examples: int | None = None  # in an epoch of the whole set
    timing_notes: tuple[str, ...] = ()  # true of timed steps, and not of a race
    warnings: tuple[str, ...] = ()  # about the user's code, each with its file and line
    loss_steps: int = 0  # whose loss a tuning compares, for changes that `review` does not run
    outline: Outline | None = field(default=None, compare=False)
    obstacles: Mapping[str, str] = field(default_factory=dict, compare=False)  # to the other knobs
    layer_places: Mapping[str, str] = field(default_factory=dict, compare=False)  # by class
