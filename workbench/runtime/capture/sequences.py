"""Describes a Sequence, a PyDataset, or the iterator of an ImageDataGenerator."""

import hashlib
import math
import pickle
from collections.abc import Mapping
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np

from workbench.outline.code import Call, Opaque, Site
from workbench.outline.job import PipelineFacts
from workbench.outline.stages import Stage
from workbench.runtime.adapter import adapter
from workbench.runtime.capture import randomness, sampling, threads
from workbench.runtime.capture.calls import Calls
from workbench.runtime.capture.untaken import AUGMENTS, Untaken


def describe_sequence(
    sequence: Any, calls: Calls, untaken: Untaken | None, fit: Mapping[str, Any]
) -> PipelineFacts:
    if type(sequence).__name__ == "CachedBatches" and hasattr(sequence, "source"):
        call = Call("cache_batches", calls.of(sequence).stack[1:])
        return _cached(describe_sequence(sequence.source, calls, untaken, fit), call)
    call = calls.of(sequence)
    batches = adapter.batches_in(sequence)
    arguments = {k: v for k, v in call.arguments.items() if not isinstance(v, Opaque | None)}
    arguments |= adapter.pool_of(sequence, fit)
    if threads.is_image_iterator(sequence):
        size, examples = sequence.batch_size, sequence.n
        varies = _image_variation(sequence)
        element_bytes, counts_epochs = None, False
        with threads.seeding(calls) as seeded:
            if threads.hooks_of(sequence, calls.is_own) and examples:
                sequence._get_batches_of_transformed_samples(np.arange(1))
        if hasattr(sequence, "filepaths"):
            element_bytes = size * math.prod(sequence.image_shape)  # decoded, as uint8
            arguments |= {"class_mode": sequence.class_mode, "reads_images": True}
    else:
        with threads.seeding(calls) as seeded:
            first, varies = _variation(sequence, batches)
        size, element_bytes = sampling.leading_size(first), sampling.size_of(first)
        examples = size * batches if size and batches else None
        counts_epochs = adapter.dialect.workers_in_fit and _counts_epochs(sequence)
    if size and "batch_size" in call.parameters:
        arguments.setdefault("batch_size", getattr(sequence, "batch_size", size))
    branch = _branch(sequence, call, varies, untaken) if untaken else None
    if branch:
        varies = "branch"
    elif varies != "unknown" and randomness.first_draw(sequence.__getitem__, calls.is_own):
        varies = "values"  # a rare draw from a generator of the user's shows in no sample
    stage = Stage(
        "sequence",
        arguments,
        call.name or type(sequence).__name__,
        bool(varies),
        call.site,
        call=call,
        count=batches,
        element_bytes=element_bytes,
        varies=varies,
        branch=branch,
        runs_python=True,
        counts_epochs=counts_epochs,
        shared_state=threads.shared_state(sequence, calls.is_own) or next(iter(seeded), None),
    )
    pipeline = PipelineFacts((stage,), size, batches, examples, endless=batches is None)
    if "_get_batches_of_transformed_samples" in vars(sequence):
        return _cached(pipeline, Call("cache_images"))
    return pipeline


def _branch(sequence: Any, call: Call, varies: str, untaken: Untaken) -> Site | None:
    """Return a line that has not run, and that might make it vary more than it was seen to."""
    making = [sequence.__getitem__]
    ending = [getattr(sequence, f"on_epoch_{each}", None) for each in ("begin", "end")]
    flagged = None
    if threads.is_image_iterator(sequence):
        making.append(getattr(sequence.image_data_generator, "preprocessing_function", None))
        flagged = untaken.shuffle_flag(call, sequence.shuffle)
        flagged = flagged or untaken.in_image_settings(call, augments=varies == "values")
    if varies not in ("", "order"):
        untaken.seen_to_vary(*making, *ending)
        return None
    if varies:
        untaken.seen_to_vary(*ending)
    return flagged or untaken.in_functions(*making, *ending)


def _cached(pipeline: PipelineFacts, call: Call) -> PipelineFacts:
    """Add the stage that one of the cache knob's snippets stands for."""
    cache = Stage("cache", name=call.name, site=call.site, call=call)
    return replace(pipeline, stages=(*pipeline.stages, cache))


def _image_variation(iterator: Any) -> Any:
    generator = iterator.image_data_generator
    settings = [getattr(generator, name, None) for name in AUGMENTS]
    zooms = list(getattr(generator, "zoom_range", (1, 1))) != [1, 1]
    if zooms or any(np.any(each) for each in settings):
        return "values"
    if prepare := getattr(generator, "preprocessing_function", None):
        size = getattr(iterator, "image_shape", None) or iterator.x.shape[1:]
        picture = np.random.default_rng(0).uniform(0, 255, size).astype("float32")
        if not randomness.repeats(lambda: prepare(picture.copy()), times=8):
            return "values"
    return "order" if iterator.shuffle else ""


def _variation(sequence: Any, batches: int | None) -> tuple[Any, Any]:
    """Return its first batch, and why that would differ in the next epoch."""
    first = sequence[0]
    state = _state(sequence)
    if batches is None:
        return first, "unknown"
    if not randomness.repeats(lambda: sequence[0], times=1):
        return first, "values"
    if not randomness.equal(first, sequence[0]):
        return first, "values"

    def next_epoch() -> None:
        sequence.on_epoch_end()
        getattr(sequence, "on_epoch_begin", lambda: None)()

    if not randomness.repeats(next_epoch, times=1) or not randomness.equal(first, sequence[0]):
        return first, "order"
    return first, "" if state == _state(sequence) else "state"


def _counts_epochs(sequence: Any) -> bool:
    """Tell whether a number of its own changes each time that an epoch ends."""
    numbers = []
    for _ in range(2):
        sequence.on_epoch_end()
        numbers.append({k: x for k, x in vars(sequence).items() if isinstance(x, Number)})
    return numbers[0] != numbers[1]


def _state(sequence: Any) -> dict[str, bytes]:
    """Return a digest of each attribute, so that a counter or a generator that moved on shows."""
    found = {}
    for name, value in vars(sequence).items():
        if getattr(value, "nbytes", 0) > 10_000_000:  # its batches would show a change
            continue
        if isinstance(value, list | tuple):
            value = value[:64]
        try:
            found[name] = hashlib.sha1(pickle.dumps(value)).digest()
        except (pickle.PicklingError, TypeError, AttributeError, ValueError):
            continue
    return found
