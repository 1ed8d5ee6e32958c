"""Fills a pipeline's cache ahead of timing, since its first pass is not what later epochs cost."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from workbench.common import machine
from workbench.runtime import clock
from workbench.runtime.loaded import LoadedJob

LONGEST_FILL_SECONDS = 45


def stages(dataset: Any) -> Iterator[Any]:
    """Yield every dataset that this one is made from, sources first."""
    for source in dataset._inputs():
        yield from stages(source)
    yield dataset


def fill(job: LoadedJob) -> list[str]:
    """Fill the job's caches. Return a note if one could not be filled."""
    caches = [stage for stage in stages(job.dataset) if "Cache" in type(stage).__name__]
    if job.cache_fill_seconds is not None or not caches:
        return []
    began = clock.now()
    least_free = machine.available_memory() / 2
    for cache in caches:
        if cache.cardinality() == tf.data.INFINITE_CARDINALITY:
            return ["The pipeline caches an endless dataset, so its cache is never used."]
        # Iterators of one dataset object share its cache, once one of them has reached the end.
        for count, _ in enumerate(cache.with_options(job.dataset.options())):
            short_of_memory = count % 64 == 0 and machine.available_memory() < least_free
            if short_of_memory or clock.now() - began > LONGEST_FILL_SECONDS:
                limit = "half the free memory" if short_of_memory else f"{LONGEST_FILL_SECONDS} s"
                return [
                    f"The cache did not fill within {limit}, so these are first-epoch figures. "
                    "Measure a part of the data to see later epochs."
                ]
    job.cache_fill_seconds = clock.now() - began
    return []
