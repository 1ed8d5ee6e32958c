"""The knobs of one job, and the checking of values against them."""

import difflib
import importlib
import pkgutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any

from workbench.errors import WorkbenchError
from workbench.knobs import (
    augmenting,
    calls,
    epochs,
    gpu,
    kernels,
    learning,
    model_work,
    outputs,
    reading,
    scaling,
    schedules,
    step,
    threads,
)
from workbench.knobs import input as input_pipeline
from workbench.knobs.knob import Config, Knob, Purpose, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import same
from workbench.outline.hardware import Hardware
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline

CORE_GROUPS = (input_pipeline, step, learning, threads)
DEEPER_GROUPS = (
    reading, augmenting, epochs, calls, kernels, model_work, outputs, gpu, schedules, scaling,
)  # fmt: skip

_KERAS_DEFAULTS = {
    "num_parallel_calls": "auto",
    "prefetch": "auto",
    "data_defaults": True,
    "xla": "auto",
}
PRESETS: dict[str, dict[str, object]] = {
    "off": {"data_defaults": False, "tf_function": True, "xla": False},
    "keras_defaults": _KERAS_DEFAULTS,
    "guide": {**_KERAS_DEFAULTS, "cache": True},
}


FIT_ARGUMENTS = (
    "callbacks", "class_weight", "sample_weight", "epochs", "steps_per_epoch", "validation_data",
    "validation_split", "metrics",
)  # fmt: skip


def knobs_in(group: ModuleType) -> list[Knob]:
    """Return the `KNOB` of each module in a group's package."""
    modules = pkgutil.iter_modules(group.__path__, f"{group.__name__}.")
    knobs = [importlib.import_module(module.name).KNOB for module in modules]
    return sorted(knobs, key=lambda knob: (knob.position, knob.name))


BUILT_IN = tuple(knob for group in (*CORE_GROUPS, *DEEPER_GROUPS) for knob in knobs_in(group))


class Checklist:
    def __init__(self, knobs: Iterable[Knob]) -> None:
        self._knobs = {knob.name: knob for knob in knobs}

    def __iter__(self) -> Iterator[Knob]:
        return iter(self._knobs.values())

    def __contains__(self, name: object) -> bool:
        return name in self._knobs

    def __getitem__(self, name: str) -> Knob:
        if name in self._knobs:
            return self._knobs[name]
        if name in FIT_ARGUMENTS:
            raise WorkbenchError(
                f"{name}= is an argument of your own fit, not a knob. To measure the job with it, "
                "put %%workbench above the cell that calls fit, or pass script='train.py'."
            )
        close = difflib.get_close_matches(str(name), self._knobs, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise WorkbenchError(
            f"There is no knob {name!r}.{hint} The knobs are: {', '.join(self._knobs)}."
        )

    def defaults(self) -> dict[str, Any]:
        return {knob.name: knob.default for knob in self}

    def accept(self, values: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(values, Mapping):
            raise WorkbenchError(
                f"Knobs are given as a dict, such as {{'prefetch': True}}. Received: {values!r}."
            )
        return {name: self[name].accept(value) for name, value in values.items()}

    def check_combination(self, config: Config, job: JobFacts, as_written: Config) -> None:
        """Refuse knobs that exclude one another, unless the user's own code combines them."""
        # A conflict may name a knob that this job does not have.
        defaults = {knob.name: knob.default for knob in BUILT_IN}
        config, as_written = {**defaults, **config}, {**defaults, **as_written}
        for knob in self:
            for conflict in knob.all_conflicts():
                if conflict.broken(config, job) and not conflict.broken(as_written, job):
                    raise WorkbenchError(conflict.message)

    def read(self, outline: Outline) -> dict[str, Any]:
        """Return each knob's value in the outline of a job as written."""
        return {knob.name: knob.read(outline) if knob.read else knob.default for knob in self}

    def changed(self, config: Config, as_written: Config) -> list[Knob]:
        """Return the knobs whose values are not the job's own, in the order that they apply."""
        knobs = (k for k in self if repr(config[k.name]) != repr(as_written[k.name]))
        return sorted(knobs, key=lambda knob: knob.phase)

    def apply(self, outline: Outline, config: Config, as_written: Config) -> Outline:
        """Change the outline of a job as written by each knob that has another value."""
        for knob in self.changed(config, as_written):
            outline = knob.apply(outline, config[knob.name])
        return outline

    def check_values(self, outline: Outline, config: Config, as_written: Config) -> None:
        """Raise the first knob's objection to the outline that `apply` gave."""
        for knob in self.changed(config, as_written):
            knob.check_value(outline, config[knob.name])

    def propose(self, outline: Outline, found: Findings) -> list[Proposal]:
        """Return what every knob proposes, the most promising first."""
        proposals = (each for knob in self for each in knob.propose(outline, found))
        return sorted(proposals, key=lambda proposal: -proposal.saving)


def names_with(trait: Trait) -> frozenset[str]:
    return frozenset(knob.name for knob in BUILT_IN if trait in knob.traits)


def any_has(trait: Trait, names: Iterable[str]) -> bool:
    return not names_with(trait).isdisjoint(names)


def any_changes_learning(names: Collection[str]) -> bool:
    return any(knob.card.changes_learning for knob in BUILT_IN if knob.name in names)


def held_for(purpose: Purpose, config: Config) -> dict[str, Any]:
    """Return the knobs of this config that need another value during such work, with it."""
    held = {k.name: k.held_for(purpose, config[k.name]) for k in BUILT_IN if k.name in config}
    return {name: value for name, value in held.items() if not same(value, config[name])}


def preset_values(name: str) -> dict[str, Any]:
    if not isinstance(name, str) or name not in PRESETS:
        raise WorkbenchError(f"preset takes {', '.join(map(repr, PRESETS))}. Received: {name!r}.")
    return dict(PRESETS[name])


def changes_between(before: Config, after: Config) -> dict[str, tuple[Any, Any]]:
    return {
        name: (before.get(name), value)
        for name, value in after.items()
        if not same(before.get(name), value)
    }


def effective_config(config: Config, hardware: Hardware) -> dict[str, Any]:
    """Return the config with the values that really apply."""
    knobs = (knob for knob in BUILT_IN if knob.name in config)
    return {**config, **{k.name: k.effective(config, hardware) for k in knobs if k.effective}}
