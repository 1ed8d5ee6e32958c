from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob, Trait
from workbench.knobs.reading import GROUP
from workbench.knobs.values import OneOf
from workbench.outline.code import Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.snippets import Snippet
from workbench.outline.stages import Stage

if TYPE_CHECKING:  # only the script runs the snippet
    import tensorflow as tf


def check(job: JobFacts) -> None:
    if not hasattr(os, "posix_fadvise"):
        raise Obstacle("This system has no posix_fadvise, to drop files from its cache.")
    needs.built_in_pipeline(job)


def apply(outline: Outline, value: bool) -> Outline:
    evict = Stage("map", snippets=(Snippet(__file__, "cold_storage"),), runs_python=True)
    if outline.stage("read shards"):
        return outline.with_stages(replace(evict, name="evicted", role="evict shards"))
    function = "lambda paths, labels: (evicted(paths), labels)"
    return outline.with_stages(
        Stage("batch", {"batch_size": 8}, role="evict files"),  # fewer calls into Python
        replace(evict, name=function, role="evict files", chained=True),
        Stage("unbatch", role="evict files", chained=True),
    )


KNOB = Knob(
    "cold_storage",
    GROUP,
    OneOf(),
    False,
    Card(
        does=(
            "For measuring, not for speed: drops each file from the OS cache before reading it, "
            "as if the data outgrew memory. Exports omit it."
        ),
        helps="You want to see what tfrecords and interleave are worth on a large set.",
        backfires="Caches below the OS, in a virtual machine's host or a disk, stay warm.",
        hardware="Linux, and data on a disk.",
    ),
    check=check,
    apply=apply,
    traits=Trait.CONDITION,
    position=2,
)


# --- Snippet: cold_storage ---


def evicted(paths: tf.Tensor) -> tf.Tensor:
    """The same paths, once their files have been dropped from the OS cache."""

    def evict(names: list[bytes]) -> None:
        for name in names:
            descriptor = os.open(name, os.O_RDONLY)
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            os.close(descriptor)

    tf.numpy_function(evict, [tf.reshape(paths, [-1])], [])
    return paths
