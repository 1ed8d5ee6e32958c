"""Finds the operations of a training step that have no GPU kernel for their types.

TensorFlow runs those on the CPU without a word, and copies their tensors there and back.
"""

import functools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import kernels

# These belong on the host: they check, print, tell the time, or fetch the batch.
ON_HOST = re.compile(r"Assert|Print|StringFormat|Iterator|Optional|Dataset|Summary|Timestamp")
MOST_NAMED = 4


class Fallback(NamedTuple):
    node: str
    operation: str
    types: tuple[str, ...]  # those that no GPU kernel takes. Empty if there is none at all.

    def __str__(self) -> str:
        return f"{self.operation} on {' and '.join(self.types)}" if self.types else self.operation


def notes_on_step(layers: Collection[str]) -> list[str]:
    """Say what the traced steps run on the CPU. `layers` names the model's layers."""
    places: dict[str, dict[str, None]] = {}
    for fallback in fallbacks_in_steps(traced_functions()):
        layer = _layer_of(fallback.node, layers)
        places.setdefault(f"Layer {layer!r}" if layer else "The step", {})[str(fallback)] = None
    return [
        f"{place} runs partly on the CPU: TensorFlow has no GPU kernel for {', '.join(found)}. "
        "Use another type or operation, or do that work in the input pipeline."
        for place, found in list(places.items())[:MOST_NAMED]
    ]


def traced_functions() -> dict[str, Any]:
    """Return each traced function's FunctionDef, which saves tracing the step again."""
    runtime = context.context()
    return {name: runtime.get_function_def(name) for name in sorted(runtime.list_function_names())}


def fallbacks_in_steps(functions: Mapping[str, Any]) -> list[Fallback]:
    """Find the fallbacks in the functions that take gradients, and those they call.

    XLA never falls back.
    """
    compiled = [name for name, each in functions.items() if _is_compiled(each)]
    steps = [
        name
        for name, each in functions.items()
        if any("gradient_tape/" in node.name for node in each.node_def)
    ]
    names = _with_callees(steps, functions) - _with_callees(compiled, functions)
    found = (fallback_of(node) for name in sorted(names) for node in functions[name].node_def)
    return [fallback for fallback in found if fallback]


def fallback_of(node: Any) -> Fallback | None:
    on_gpu, on_cpu = _kernels(node.op, ("GPU", "DEFAULT")), _kernels(node.op, ("CPU",))
    if ON_HOST.search(node.op) or not on_cpu or not _kernels("MatMul", ("GPU",)):
        return None  # the last: this build has no GPU kernels to look at
    refused = [_refused_types(kernel, node) for kernel in on_gpu]
    types = min(refused, key=len, default=())
    if (refused and not types) or "string" in types:  # text is on the host in any case
        return None
    return Fallback(node.name, node.op, types)


@functools.cache
def _kernels(operation: str, devices: tuple[str, ...]) -> list[Any]:
    registered = kernels.get_registered_kernels_for_op(operation).kernel
    return [kernel for kernel in registered if kernel.device_type in devices and not kernel.label]


def _refused_types(kernel: Any, node: Any) -> tuple[str, ...]:
    refused = []
    for constraint in kernel.constraint:
        if constraint.name in node.attr:
            value, allowed = node.attr[constraint.name], constraint.allowed_values.list.type
            given = [value.type] if value.type else value.list.type
            refused += [tf.as_dtype(each).name for each in given if each not in allowed]
    return tuple(dict.fromkeys(refused))


def _is_compiled(function: Any) -> bool:
    return "_XlaMustCompile" in function.attr and function.attr["_XlaMustCompile"].b


def _with_callees(names: Iterable[str], functions: Mapping[str, Any]) -> set[str]:
    found, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) in functions and name not in found:
            found.add(name)
            waiting += _callees(functions[name])
    return found


def _callees(function: Any) -> Iterator[str]:
    for node in function.node_def:
        yield node.op
        for value in node.attr.values():
            yield from (each.name for each in (value.func, *value.list.func))


def _layer_of(node: str, layers: Collection[str]) -> str | None:
    """Return the innermost layer that made a node.

    TensorFlow adds a number to a scope's name each time that it is entered.
    """
    for scope in reversed(node.split("/")[:-1]):
        for name in (scope.rpartition("_")[0], scope):
            if name in layers:
                return name
    return None
