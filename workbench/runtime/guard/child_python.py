"""Carries the guard into each Python that the script starts, such as a spawned pool's."""

import dataclasses
import json
import os
from collections.abc import Mapping
from typing import Any

from workbench.runtime.guard.trial import TrialState

TRIAL, OPENED = "WORKBENCH_TRIAL", "WORKBENCH_TRIAL_OPENED"
START_UP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "start_up")


def environment(
    trial: TrialState, variables: Mapping[str, str], opened: bool = False
) -> dict[str, str]:
    """Return these variables with the guard's. A command that is `opened` may reach outside."""
    others = [x for x in variables.get("PYTHONPATH", "").split(os.pathsep) if x and x != START_UP]
    added = {"PYTHONPATH": os.pathsep.join([START_UP, *others]), TRIAL: encode(trial)}
    if opened:
        added[OPENED] = "1"
    return {**variables, **added, "PYTHONDONTWRITEBYTECODE": "1"}


def encode(trial: TrialState) -> str:
    return json.dumps([getattr(trial, f.name) for f in dataclasses.fields(trial) if f.init])


def decode(text: str) -> TrialState:
    values: list[Any] = [tuple(x) if isinstance(x, list) else x for x in json.loads(text)]
    return TrialState(*values)
