"""The model's operations in a trace, grouped by the Keras layer that made them."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

OperationSeconds = Mapping[tuple[str, str], float]  # by the operation's name and kind

NO_LAYER = "(no layer)"
_WRAPPER_SCOPES = re.compile(r"gradient_tape|gradients(_\d+)?|replica_\d+|while|body|_\d+|.*Call")


@dataclass(frozen=True)
class Operation:
    """All operations of one kind in one layer, forward and backward."""

    kind: str
    layer: str  # or the name scope, for the loss, the optimizer and models that are not known
    layer_class: str | None
    seconds: float  # per step, summed over threads
    share: float  # of all operations' time


def group_operations(seconds: OperationSeconds, layers: Mapping[str, str]) -> tuple[Operation, ...]:
    """Sum the times by kind and layer, slowest first. `layers` maps any names to classes."""
    grouped: dict[tuple[str, str], float] = defaultdict(float)
    for (name, kind), time in seconds.items():
        grouped[re.sub(r"^_(MklNative|Mkl)?", "", kind), _layer_of(name, layers)] += time
    total = sum(grouped.values())
    return tuple(
        Operation(kind, layer, layers.get(layer), time, time / total)
        for (kind, layer), time in sorted(grouped.items(), key=lambda item: -item[1])
    )


def largest_changes(
    before: tuple[Operation, ...], after: tuple[Operation, ...]
) -> list[tuple[str, float, float]]:
    """Each kind of operation with its seconds per step before and after, largest change first.

    Kinds are compared because Keras numbers its layers afresh whenever a model is built.
    """
    seconds: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for side, operations in enumerate((before, after)):
        for operation in operations:
            seconds[operation.kind][side] += operation.seconds
    changes = [(kind, old, new) for kind, (old, new) in seconds.items()]
    return sorted(changes, key=lambda change: -abs(change[2] - change[1]))


def _layer_of(name: str, layers: Mapping[str, str]) -> str:
    scopes = [scope for scope in name.split("/")[:-1] if not _WRAPPER_SCOPES.fullmatch(scope)]
    for scope in reversed(scopes):
        # TensorFlow adds a number to a scope that is entered twice.
        for candidate in (scope, re.sub(r"_\d+$", "", scope)):
            if candidate in layers:
                return candidate
    return "/".join(scopes[:1] if layers else scopes[-3:]) or NO_LAYER
