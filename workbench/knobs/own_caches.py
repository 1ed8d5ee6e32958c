"""Where a cache goes in the user's own pipeline, and the snippets for data that is not tf.data."""

from __future__ import annotations

import copy
import functools
from dataclasses import replace
from typing import TYPE_CHECKING

from workbench.knobs.pipelines import moves_behind_a_cache
from workbench.outline.outline import Code, Pipeline, Snippet, Stage, shared_snippet

if TYPE_CHECKING:  # only the script runs the snippets
    import keras
    import numpy as np
    import tensorflow as tf

HELPERS = ("cache_examples", "cache_images", "cache_batches")
_JOINS = ("zip", "concatenate", "sample_from_datasets", "choose_from_datasets")
_ELEMENTWISE = ("map", "filter", "unbatch", "flat_map", "interleave", "ignore_errors")
_PASSIVE = ("prefetch", "with_options")
_IN_MEMORY = ("from_tensor_slices", "from_tensors", "range", "list_files", *_JOINS)
_MAP_ARGUMENTS = ("num_parallel_calls", "deterministic")
_RESHUFFLE = 1024
CACHE_FILE = shared_snippet("cache_file")


def helper(name: str) -> Stage:
    return Stage("cache", name=name, snippets=(Snippet(__file__, name),), role="cache")


def stored(cache: Stage, on_disk: bool) -> Stage:
    """The same cache, in a file or in memory. A Sequence's is always in memory."""
    if not on_disk or cache.name not in ("", "cache_examples"):
        return cache.with_arguments(filename=None) if cache.arguments.get("filename") else cache
    cache = replace(cache, snippets=(*cache.snippets, CACHE_FILE))
    return cache.with_arguments(filename=Code("cache_file()"))


def with_cache(stages: Pipeline, training: bool) -> Pipeline:
    """After the last costly stage that repeats. Unchanged where there is no such place."""
    if not stages or stages[0].kind in ("arrays", "generator") or _has(stages, "cache"):
        return stages
    if stages[0].kind == "sequence":
        return _cached_sequence(stages)
    if training and (cached := _cached_between_halves(stages)):
        return cached
    start = max((at for at, stage in enumerate(stages) if stage.kind in _JOINS), default=0)
    source = stages[start]
    if source.random and source.kind not in ("loader", "list_files"):
        return stages
    if source.kind == "loader" and source.random and source.arguments.get("batch_size"):
        if _has(stages, "take") or _has(stages, "skip"):
            return stages
        if training:
            return (source, helper("cache_examples"), *stages[1:])
    costly = source.kind not in _IN_MEMORY or _has(stages[:start], "map")
    end = start + 1 if costly else None
    reordered = source.random and training
    for at, stage in enumerate(stages[start + 1 :], start + 2):
        if moves_behind_a_cache(stage):
            reordered = True
        elif stage.random or (reordered and stage.kind not in (*_ELEMENTWISE, *_PASSIVE)):
            break  # a batch or a take would hold other elements without the shuffle ahead of it
        elif stage.kind in _ELEMENTWISE or (end and stage.kind in ("take", "skip")):
            end = at
    if end is None or _has(stages[end:], "take"):  # a cache that is read in part is dropped
        return stages
    moved = [s for s in stages[start:end] if moves_behind_a_cache(s)]
    ahead = [*stages[:start], *(s for s in stages[start:end] if s not in moved)]
    if training and source.random and not _has((*moved, *stages[end:]), "shuffle"):
        moved.insert(
            0, Stage("shuffle", {"buffer_size": _RESHUFFLE}, random=True, role="reshuffle")
        )
    return (*ahead, Stage("cache", role="cache"), *moved, *stages[end:])


def caches_in(train: Pipeline, validation: Pipeline) -> list[Stage]:
    """None while the training pipeline has a place for one, whatever validation has."""
    if with_cache(train, training=True) != train:
        return []
    return [stage for stage in (*train, *validation) if stage.kind == "cache"]


def _cached_between_halves(stages: Pipeline) -> Pipeline | None:
    """With a map that both decodes and augments as two, if a cache can then go between them."""
    for at, stage in enumerate(stages):
        if stage.random and stage.split and stage.split.used_once:
            first = replace(stage, random=False)
            parallel = {k: v for k, v in stage.arguments.items() if k in _MAP_ARGUMENTS}
            second = Stage("map", parallel, stage.split.name, random=True)
            cached = with_cache((*stages[:at], first, second, *stages[at + 1 :]), training=True)
            return cached if cached[cached.index(first) + 1].kind == "cache" else None
    return None


def _cached_sequence(stages: Pipeline) -> Pipeline:
    given = stages[0].arguments
    if given.get("use_multiprocessing"):  # each process would fill a cache of its own
        return stages
    if not given.get("reads_images"):
        return stages if stages[0].random else (*stages, helper("cache_batches"))
    plain_labels = given.get("class_mode") in ("categorical", "binary", "sparse", "raw")
    if plain_labels and not given.get("save_to_dir"):
        return (*stages, helper("cache_images"))
    return stages


def _has(stages: Pipeline, kind: str) -> bool:
    return any(stage.kind == kind for stage in stages)


# --- Snippet: cache_examples ---
def cache_examples(dataset: tf.data.Dataset, filename: str = "") -> tf.data.Dataset:
    """Decode each example once, and still shuffle them into new batches each epoch."""
    size = len(tf.nest.flatten(next(iter(dataset)))[0])
    batches = dataset.unbatch().cache(filename).shuffle(8 * size).batch(size)
    known_length = tf.data.experimental.assert_cardinality(len(dataset))
    return batches.apply(known_length).prefetch(tf.data.AUTOTUNE)


# --- Snippet: cache_images ---
def cache_images(images: keras.utils.PyDataset) -> keras.utils.PyDataset:
    """Decode each image once. It is still augmented and shuffled anew each epoch."""
    generator, plain = images.image_data_generator, copy.copy(images)
    plain.image_data_generator = None

    @functools.cache
    def decoded(index: int) -> tuple:
        x, *labels = type(images)._get_batches_of_transformed_samples(plain, np.array([index]))
        small = x[0].astype("uint8")
        return small if np.array_equal(small, x[0]) else x[0], *labels

    def batch(indices: np.ndarray) -> tuple:
        pixels, *labels = zip(*map(decoded, indices), strict=True)
        augmented = (generator.random_transform(x.astype(images.dtype)) for x in pixels)
        x = np.array([generator.standardize(each) for each in augmented], images.dtype)
        return x, *map(np.concatenate, labels)

    images._get_batches_of_transformed_samples = batch
    return images


# --- Snippet: cache_batches ---
def cache_batches(batches: keras.utils.PyDataset) -> keras.utils.PyDataset:
    """Make each batch once. This suits only batches that are the same in every epoch."""

    class CachedBatches(keras.utils.PyDataset):
        source, kept = batches, functools.cache(batches.__getitem__)

        def __len__(self) -> int:
            return batches.num_batches

        def __getitem__(self, index: int) -> tuple:
            return CachedBatches.kept(index)

        def on_epoch_end(self) -> None:
            batches.on_epoch_end()

    return CachedBatches(workers=getattr(batches, "_workers", 1))
