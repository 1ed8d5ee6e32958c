from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Conflict, Knob, Phase
from workbench.knobs.pipelines import READING_ROLES, TRAIN_EXAMPLES, TRAIN_FILES
from workbench.knobs.reading import GROUP
from workbench.knobs.values import OneOf
from workbench.outline.code import Code
from workbench.outline.outline import Outline
from workbench.outline.snippets import Snippet
from workbench.outline.stages import Stage

if TYPE_CHECKING:  # only the script runs the snippet
    import numpy as np
    from nvidia import dali
    from PIL import Image


ONE_EPOCH = """\
order = random.Random(SEED)

def one_epoch():
    files = order.sample({files}, {count})
    return %s

signature = (%s)"""
PILLOW = ONE_EPOCH % (
    "read_with_pillow(files, INPUT_SHAPE)",
    "tf.TensorSpec(INPUT_SHAPE, tf.uint8), tf.TensorSpec((), tf.int32)",
)
DALI = "idle = []\n" + ONE_EPOCH % (
    "read_with_dali(files, INPUT_SHAPE, idle, threads={threads}, on_gpu={on_gpu})",
    "tf.TensorSpec((None, *INPUT_SHAPE), tf.uint8), tf.TensorSpec([None], tf.int32)",
)


def apply(outline: Outline, value: str) -> Outline:
    source = Stage(
        "generator",
        {"generator": Code("one_epoch"), "output_signature": Code("signature")},
        "tf.data.Dataset.from_generator",
        random=True,
        snippets=(Snippet(__file__, "read_with_pillow"),),
        role="source",
        before=PILLOW,
        settings={"files": TRAIN_FILES, "count": TRAIN_EXAMPLES},
        runs_python=True,
    )
    stages = [source]
    if value == "dali":
        on_gpu = outline.job.hardware.gpu is not None
        settings = {**source.settings, "threads": 1, "on_gpu": on_gpu}
        snippets = (Snippet(__file__, "read_with_dali"),)
        source = replace(source, before=DALI, settings=settings, snippets=snippets)
        stages = [source, Stage("unbatch", role="source", chained=True)]
    return outline.without(*READING_ROLES).with_stages(*stages, Stage("repeat", role="repeat"))


KNOB = Knob(
    "reader",
    GROUP,
    OneOf(("tf.data", "python", "dali")),
    "tf.data",
    Card(
        does="Reads and decodes with tf.data, a Python generator and Pillow, or NVIDIA DALI.",
        helps="DALI decodes on the GPU when the CPU cannot keep up.",
        backfires="Python decodes one image at a time. DALI's batches pass through Python "
        "and the host. Each resizes a little differently.",
        hardware="Any. Without a GPU, DALI runs in its CPU mode.",
        changes_learning=True,
    ),
    check=needs.loose_files,
    apply=apply,
    conflicts=(
        Conflict(
            lambda k, _: (
                k["reader"] != "tf.data"
                and (
                    k["tfrecords"]
                    or k["scaled_decode"]
                    or k["cold_storage"]
                    or k["progressive"] == "sampling"
                )
            ),
            "tfrecords, scaled_decode, cold_storage and progressive='sampling' need "
            "reader='tf.data'.",
        ),
        Conflict(
            lambda k, job: k["reader"] == "dali" and needs.lacks("nvidia.dali", job),
            "reader='dali' needs DALI: pip install nvidia-dali-cuda120",
        ),
    ),
    phase=Phase.SOURCE,
    position=1,
)


# --- Snippet: read_with_pillow ---


def read_with_pillow(files: list, shape: tuple[int, int, int]) -> Iterator[tuple]:
    height, width, channels = shape
    for path, label in files:
        with Image.open(path) as opened:
            picture = opened.convert("RGB" if channels == 3 else "L")
        resized = picture.resize((width, height), Image.Resampling.BILINEAR)
        yield np.asarray(resized).reshape(shape), label


# --- Snippet: read_with_dali ---


def read_with_dali(files: list, shape: tuple, idle: list, threads: int, on_gpu: bool) -> Iterator:
    """One pass over the files, in groups of 32. `idle` keeps the pipeline for the next pass."""
    if idle:
        pipeline = idle.pop()
    else:
        paths, labels = (list(column) for column in zip(*files, strict=True))
        colours = dali.types.RGB if shape[2] == 3 else dali.types.GRAY
        with dali.Pipeline(32, threads, device_id=0 if on_gpu else None) as pipeline:
            encoded, label = dali.fn.readers.file(
                files=paths, labels=labels, shuffle_after_epoch=True, pad_last_batch=True
            )
            device = "mixed" if on_gpu else "cpu"
            image = dali.fn.decoders.image(encoded, device=device, output_type=colours)
            pipeline.set_outputs(dali.fn.resize(image, size=shape[:2], antialias=False), label)
    for left in range(len(files), 0, -32):
        images, numbers = (np.array(part.as_cpu().as_array()[:left]) for part in pipeline.run())
        yield images, numbers[:, 0]
    idle.append(pipeline)  # only now is it at the start of a pass again
