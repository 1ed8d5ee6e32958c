"""The knobs of one job, and the checking of values against them."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from workbench.errors import WorkbenchError
from workbench.knobs.core import CORE, PRESETS
from workbench.knobs.data import DATA
from workbench.knobs.knob import Config, Hardware, Knob
from workbench.knobs.scale import SCALE
from workbench.knobs.training import TRAINING
from workbench.knobs.values import same

BUILT_IN = (*CORE, *DATA, *TRAINING, *SCALE)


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
    """With the values that really apply."""
    onednn = hardware.onednn_by_default if config["onednn"] is None else config["onednn"]
    return {**config, "batch_size": effective_batch_size(config), "onednn": onednn}


def effective_batch_size(config: Config) -> int:
    size = config["batch_size"]
    return round_up_to_8(size) if config["multiple_of_8"] else size


def round_up_to_8(size: int) -> int:
    return -(-size // 8) * 8
