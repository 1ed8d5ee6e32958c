from __future__ import annotations

import atexit
import contextlib
import copy
import functools
import itertools
import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from workbench.knobs import requirements as needs
from workbench.knobs.epochs import refilling_shuffle, start_share
from workbench.knobs.input import GROUP
from workbench.knobs.knob import Card, Knob, Trait
from workbench.knobs.pipelines import SHUFFLE_BUFFER, shuffle
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import Code, Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline, Statement
from workbench.outline.snippets import Snippet
from workbench.outline.stages import (
    EVERY_ELEMENT,
    JOINS,
    NOT_TF_DATA,
    UNTAKEN,
    Pipeline,
    Stage,
    has_stage,
)

if TYPE_CHECKING:  # only the script runs the snippets
    import keras
    import numpy as np
    import tensorflow as tf

AT_MOST_ONE = ("map", "filter", "ignore_errors")  # element out for each that goes in
EXPANDING = (
    "unbatch",
    "flat_map",
    "interleave",
    "TFRecordDataset",
    "TextLineDataset",
    "FixedLengthRecordDataset",
)
ELEMENTWISE = (*AT_MOST_ONE, *EXPANDING)
PASSIVE = ("prefetch", "with_options")
IN_MEMORY = ("from_tensor_slices", "from_tensors", "range", "list_files", *JOINS)
SPLIT_BY_HAND = (
    "Move the random part to a map after the decoding, and a cache can go between the two."
)
CACHE_BY_HAND = (
    "Put @functools.cache on a function that reads one example, ahead of any augmentation."
)
CACHE_FILE = Snippet(__file__, "cache_file")
FOLDER = "CACHE_FOLDER = tempfile.TemporaryDirectory()  # under TMPDIR, and removed at exit"


def read(outline: Outline) -> Any:
    """Read no cache while the training pipeline has a place for one, whatever validation has."""
    caches = [stage for stage in (*outline.train, *outline.validation) if stage.kind == "cache"]
    if not caches or with_cache(outline.train) != outline.train:
        return False
    return "disk" if caches[0].arguments.get("filename") else True


def check(job: JobFacts) -> None:
    if job.kind == "dataset" and job.has_cache:
        raise Obstacle("Your pipeline has a cache already.")
    written = Outline(job, job.train.stages, job.validation.stages)
    if job.kind != "script" or read(written):
        return
    if (cached := _with_caches(written)) != written:
        with contextlib.suppress(Obstacle):  # it is refused only if it fits nowhere
            return check_value(cached, True)
        return check_value(cached, "disk" if job.train.is_tf_data else True)
    raise _why_not(job, written.train)


def _why_not(job: JobFacts, stages: Pipeline) -> Obstacle:
    """Say what stands in the way of a cache."""
    shuffles = (s for s in stages if s.varies == "order" and s.kind in ("shuffle", "list_files"))
    shuffled = next(shuffles, None)
    for stage in stages:
        if stage.branch:
            fix = SPLIT_BY_HAND if job.train.is_tf_data else CACHE_BY_HAND
            return needs.untaken_branch(stage.branch, "a cache would freeze it", fix)
        if stage.random and stage.varies != "order" and stage.kind not in ("shuffle", "list_files"):
            break
        expands = stage.kind in EXPANDING or (stage.kind == UNTAKEN and stage.name in EXPANDING)
        if shuffled and expands and stages.index(shuffled) < stages.index(stage):
            advice = (
                "This shuffles the items that "
                f"{stage.name if stage.kind == UNTAKEN else stage.kind} then expands, such as "
                "files into their records, and a cache would freeze that order. Read them in a "
                "fixed order and shuffle all the examples instead, and a cache can go ahead of "
                "that shuffle."
            )
            return Obstacle(advice, shuffled.site)
    randoms = (s for s in stages if s.random and s.kind not in ("shuffle", "list_files"))
    if (random := next(randoms, None)) is None:
        return Obstacle("Nothing is decoded or computed here that a cache could keep.")
    if random.split:
        return Obstacle(random.split.advice(random.name), random.split.site)
    if job.train.is_tf_data:
        advice = (
            "A cache would freeze what is random here. Split it into a map that decodes and "
            "one that augments, and a cache can go between them."
        )
    else:
        advice = (
            "These batches may differ from epoch to epoch, so they cannot be cached. "
            + CACHE_BY_HAND
        )
    return Obstacle(advice, random.site)


def apply(outline: Outline, value: Any) -> Outline:
    outline = replace(outline, unused=(*outline.unused, CACHE_FILE))
    if not value:
        return outline.with_pipelines(lambda each: tuple(s for s in each if s.kind != "cache"))
    if not read(outline):
        outline = _with_caches(outline)
    file, snippets = None, tuple[Snippet, ...]()
    if value == "disk" and outline.job.kind == "script":
        file, snippets = Code("cache_file()"), (CACHE_FILE,)
    elif value == "disk":
        file = Code('f"{CACHE_FOLDER.name}/examples"')
        outline = outline.with_statement(Statement("data", FOLDER, imports=("import tempfile",)))
        outline = outline.with_statement(Statement("exit", "CACHE_FOLDER.cleanup()"))

    def stored(cache: Stage) -> Stage:
        takes_file = cache.name in ("", "cache_examples")  # a Sequence's is always in memory
        if not (takes_file and (file or cache.arguments.get("filename"))):
            return cache
        return replace(cache, snippets=(*cache.snippets, *snippets)).with_arguments(filename=file)

    return outline.with_each("cache", stored)


def check_value(outline: Outline, value: Any) -> None:
    """Refuse a cache that would not fit, or a shuffle behind it that would not."""
    job, source = outline.job, outline.train[0]
    if value == "disk" and source.kind == "sequence":
        raise Obstacle("A Sequence can be cached only in memory, with cache=True.", source.site)
    count, each = _contents(job, outline.train)
    size = count * each + math.prod(_contents(job, outline.validation))
    what, fix, copies = "The cache", "Cache smaller examples", 2
    if job.kind == "images":  # only a part of them is measured
        height, width, _ = job.train.input_shape or (0, 0, 0)
        what = f"A cache of {count:,} images of {height} x {width}"
        fix, copies = "Use presize=True in its place", 1
    if value != "disk" and source.kind != "sequence":
        fix += ', or use cache="disk"'
    elif value == "disk" and job.kind != "script":
        fix += ", or set WORKBENCH_CACHE to a larger disk"
    needs.room(job, what, size, f"{fix}.", source.site, copies, on_disk=value == "disk")
    for stage in itertools.dropwhile(lambda stage: stage.role != "cache", outline.train):
        buffer = stage.arguments.get("buffer_size")
        buffer = count if buffer == EVERY_ELEMENT else buffer
        if stage.kind == "shuffle" and isinstance(buffer, int):
            size, site = min(buffer, count or buffer) * each, stage.site or source.site
            fix = "Shuffle the list of files once, and give the dataset's shuffle a smaller buffer."
            needs.room(job, "After a cache, this shuffle", size, fix, site, copies)


def with_cache(stages: Pipeline, training: bool = True) -> Pipeline:
    """Put a cache after the last costly stage that gives the same in every epoch, if any does.

    A shuffle or a repeat that stood ahead of that place moves behind it. A shuffle never moves
    across a stage that expands its elements, where its buffer would mix other things.
    """
    if not stages or has_stage(stages, "cache"):
        return stages
    if stages[0].kind in NOT_TF_DATA and not stages[0].role:
        return _cached_sequence(stages) if stages[0].kind == "sequence" else stages
    if training and (cached := _cached_between_halves(stages)):
        return cached
    start = max((at for at, stage in enumerate(stages) if stage.kind in JOINS), default=0)
    source = stages[start]
    if source.branch or (
        source.random and not (source.role or source.kind in ("loader", "list_files"))
    ):
        return stages
    if source.kind == "loader" and source.random and source.arguments.get("batch_size"):
        if has_stage(stages, "take", "skip"):
            return stages
        if training:
            return (source, _helper("cache_examples"), *stages[1:])
    end = _end_of_repeatable(stages, start, reordered=source.random and training)
    if end is None or has_stage(stages[end:], "take"):  # a cache that is read in part is dropped
        return stages
    ahead = [*stages[:start], *(stage for stage in stages[start:end] if not _moves(stage))]
    behind = [*(_moved(stage) for stage in stages[start:end] if _moves(stage)), *stages[end:]]
    if training and source.random and not (source.role and has_stage(tuple(behind), "shuffle")):
        behind.insert(0, _reshuffle(source))
    cache = Stage("cache", role="cache")
    if source.role and any(stage.role == "reshuffle" for stage in behind):
        cache = replace(cache, before="# Ahead of shuffling and augmentation, which stay random.")
    return (*ahead, cache, *behind)


def _reshuffle(source: Stage) -> Stage:
    """Return a shuffle that mixes as far as the source does, whose own order a cache freezes."""
    again = shuffle(SHUFFLE_BUFFER, "reshuffle")  # which is also the buffer of Keras's loaders
    if source.role:
        return again
    size = EVERY_ELEMENT if source.kind == "list_files" else SHUFFLE_BUFFER
    return again.with_arguments(buffer_size=size, seed=None)


def _end_of_repeatable(stages: Pipeline, start: int, reordered: bool) -> int | None:
    costly = stages[start].kind not in IN_MEMORY or has_stage(stages[:start], "map")
    end = start + 1 if costly else None
    crossable = (*(AT_MOST_ONE if reordered else ELEMENTWISE), *PASSIVE)
    for at, stage in enumerate(stages[start + 1 :], start + 2):
        if stage.follows("cache"):
            break
        if stage.role:  # the workbench's own, which are known
            end = at
        elif _moves(stage):
            reordered = True
            crossable = (*AT_MOST_ONE, *PASSIVE) if stage.kind == "shuffle" else crossable
        elif stage.random or (reordered and stage.kind not in crossable):
            break  # a batch or a take would hold other elements without the shuffle ahead of it
        elif stage.kind in ELEMENTWISE or (end and stage.kind in ("take", "skip")):
            end = at
    return end


def _moves(stage: Stage) -> bool:
    """Tell whether it moves behind a cache. A fixed order stays, since a split may rest on it."""
    stays = stage.arguments.get("reshuffle_each_iteration") is False
    return stage.kind in ("repeat", "shuffle") and not (stays or stage.role == "shuffle shards")


def _moved(stage: Stage) -> Stage:
    if not stage.role:
        return stage
    if stage.kind == "shuffle":  # of pictures now, which are larger than their names
        return shuffle(SHUFFLE_BUFFER, "reshuffle")
    return replace(stage, role="repeat cached", chained=True)


def _cached_between_halves(stages: Pipeline) -> Pipeline | None:
    """Split a map that both decodes and augments, if a cache can then go between its halves."""
    for at, stage in enumerate(stages):
        if stage.random and stage.split and stage.split.used_once:
            first, kept = replace(stage, random=False), ("num_parallel_calls", "deterministic")
            parallel = {name: value for name, value in stage.arguments.items() if name in kept}
            second = Stage("map", parallel, stage.split.name, random=True, call=stage.call)
            cached = with_cache((*stages[:at], first, second, *stages[at + 1 :]))
            return cached if cached[cached.index(first) + 1].kind == "cache" else None
    return None


def _cached_sequence(stages: Pipeline) -> Pipeline:
    given = stages[0].arguments
    if given.get("use_multiprocessing"):  # each process would fill a cache of its own
        return stages
    if not given.get("reads_images"):
        return stages if stages[0].random else (*stages, _helper("cache_batches"))
    plain_labels = given.get("class_mode") in ("categorical", "binary", "sparse", "raw")
    if plain_labels and not given.get("save_to_dir"):
        return (*stages, _helper("cache_images"))
    return stages


def _helper(name: str) -> Stage:
    return Stage("cache", name=name, snippets=(Snippet(__file__, name),), role="cache")


def _with_caches(outline: Outline) -> Outline:
    """Give the training and the validation pipeline a cache, wherever one would fill."""
    job = outline.job
    given = job.fit.arguments if job.fit else {}
    train, validation = with_cache(outline.train), with_cache(outline.validation, training=False)
    if given.get("steps_per_epoch") and not all(_contents(job, train)):
        train = outline.train  # it may have no end
    if steps := given.get("validation_steps"):
        in_part = steps != job.validation.batches and not has_stage(validation, "sequence")
        if in_part or not all(_contents(job, validation)):
            validation = outline.validation
    return replace(outline, train=train, validation=validation)


def _contents(job: JobFacts, stages: Pipeline) -> tuple[int, int]:
    """Return how many elements a new cache would hold, and the bytes of each. 0 is unknown."""
    ahead = list(itertools.takewhile(lambda stage: stage.role != "cache", stages))
    if len(ahead) == len(stages):
        return 0, 0
    if job.kind == "images":
        return job.train.examples or 0, math.prod(filter(None, job.train.input_shape or ()))
    if job.kind == "dataset":
        return job.train.batches or 0, job.train.batch_bytes
    count = None
    for stage in ahead:
        count = stage.count or (None if stage.kind in ("interleave", "flat_map") else count)
    return count or 0, (ahead[-1].split or ahead[-1]).element_bytes or 0


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    share = found.stages("read", "decode", "resize")
    # Python code and unnamed operations may come before the cache or after it.
    repeated = share + found.stages("python", "other") / 2
    ends_refill = refilling_shuffle(outline.train) and not refilling_shuffle(
        with_cache(outline.train)
    )
    refill = start_share(found) if ends_refill else 0.0
    reason = (
        "This knob keeps the prepared examples in memory, so epochs after the first do not "
        "prepare them again. Shuffling and augmentation stay random."
    )
    if share >= 0.2:
        reason = (
            f"Reading, decoding and resizing take {share:.0%} of the input time, every epoch; "
            "this knob does them once and keeps the results."
        )
        yield Proposal({"cache": "disk"}, 0.45 * share * found.input_cost)
    elif found.stage_shares and max(repeated, refill) < 0.2:
        reason = ""
    saving = max(0.5, repeated) * found.input_cost + 0.9 * refill
    yield Proposal({"cache": True}, saving, reason, (found.input_bound,))


KNOB = Knob(
    "cache",
    GROUP,
    OneOf((False, True, "disk")),
    False,
    Card(
        does="Keeps the decoded, resized images, ahead of shuffling and augmentation.",
        helps="Decoding limits the job, and you train for more than one epoch.",
        backfires=(
            "The first epoch gains nothing, and the whole set must fit. In a script it never "
            "follows a branch that might be random, or shuffled files that expand into records."
        ),
        hardware="Memory, or disk, for the decoded set.",
    ),
    read=read,
    check=check,
    apply=apply,
    check_value=check_value,
    propose=propose,
    wrappers=tuple(map(_helper, ("cache_examples", "cache_images", "cache_batches"))),
    traits=Trait.REORDERS | Trait.EDITS_STAGES,
    position=4,
)


# --- Snippet: cache_examples ---
def cache_examples(dataset: tf.data.Dataset, filename: str = "") -> tf.data.Dataset:
    """Decode each example once, and still shuffle them into new batches each epoch."""
    size = max(len(tf.nest.flatten(batch)[0]) for batch in dataset.take(2))  # one may be short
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

    return CachedBatches(workers=batches.workers)


# --- Snippet: cache_file ---
def cache_file() -> str:
    """Return a new file name, so the cache is never stale. It is deleted at exit."""
    folder = os.path.abspath(tempfile.mkdtemp(prefix="cache-", dir="."))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return os.path.join(folder, "examples")
