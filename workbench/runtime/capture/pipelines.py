"""Describes whatever `fit` takes as its data."""

from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from workbench.outline.job import PipelineFacts
from workbench.outline.stages import Stage
from workbench.runtime.adapter import adapter
from workbench.runtime.capture.calls import Calls
from workbench.runtime.capture.datasets import describe_dataset
from workbench.runtime.capture.sequences import describe_sequence
from workbench.runtime.capture.untaken import Untaken


def describe_data(
    data: Any,
    calls: Calls | None = None,
    batch_size: int | None = None,
    untaken: Untaken | None = None,
    fit: Mapping[str, Any] | None = None,
) -> PipelineFacts:
    """Describe a dataset, a Sequence, a generator or arrays.

    Without the `calls` of an installed recorder stages have no sites. `batch_size` is for arrays.
    A few batches are read, and a Sequence is told that an epoch has ended. A generator is left
    untouched, since it cannot be read twice. With `untaken`, code that has not run counts too.
    `fit` holds the arguments of the call that reads the data.
    """
    calls = calls or Calls()
    if data is None:
        return PipelineFacts()
    if isinstance(data, tf.distribute.DistributedDataset):
        data = getattr(data, "_original_dataset", data)
    if isinstance(data, tf.data.Dataset):
        return describe_dataset(data, calls, untaken)
    if isinstance(data, adapter.sequence):
        return describe_sequence(data, calls, untaken, fit or {})
    first = None if isinstance(data, Iterator) else _first_array(data)
    if first is None:
        name = getattr(data, "__name__", type(data).__name__)
        stage = Stage("generator", name=name, random=True, varies="unknown", runs_python=True)
        return PipelineFacts((stage,))
    return describe_arrays(int(first.shape[0]), batch_size)


def describe_arrays(examples: int | None, batch_size: int | None) -> PipelineFacts:
    batches = -(-examples // batch_size) if examples and batch_size else None
    return PipelineFacts((Stage("arrays", count=examples),), batch_size, batches, examples)


def _first_array(data: Any) -> Any:
    while isinstance(data, dict | list | tuple) and len(data):
        data = next(iter(data.values() if isinstance(data, dict) else data))
    return data if len(getattr(data, "shape", ())) else None
