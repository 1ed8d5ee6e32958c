from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from workbench.knobs import requirements as needs
from workbench.knobs.augmenting import GROUP
from workbench.knobs.knob import Card, Knob
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline
from workbench.outline.snippets import Snippet
from workbench.outline.stages import Stage, Transform

if TYPE_CHECKING:  # only the script runs the snippet
    import tensorflow as tf


def apply(outline: Outline, value: str) -> Outline:
    def distorting(stage: Stage) -> Stage:
        if not stage.transform:
            return stage
        transform = Transform("distort({image}, {seed})", takes_batches=True)
        return replace(stage, transform=transform, snippets=(Snippet(__file__, "distort"),))

    return (
        outline.without("augment") if value == "none" else outline.with_each("augment", distorting)
    )


KNOB = Knob(
    "augment",
    GROUP,
    OneOf(("flip", "none", "full")),
    "flip",
    Card(
        does="Mirrors images at random. 'full' also crops, and varies brightness and contrast.",
        helps="More augmentation fights overfitting; less frees the CPU.",
        backfires="More slows early learning, and the pipeline.",
        changes_learning=True,
    ),
    check=needs.built_in_pipeline,
    apply=apply,
    position=1,
)


# --- Snippet: distort ---


def distort(images: tf.Tensor, seed: list, strength: float = 1.0) -> tf.Tensor:
    """Crop and mirror each image of a batch, and vary its brightness and contrast."""
    count, size = tf.shape(images)[0], tf.shape(images)[1:3]
    draws = tf.random.stateless_uniform((6, count), seed)
    zoom, top, left, mirror, brightness, contrast = tf.unstack(draws, 6)
    side = 1 - 0.3 * strength * zoom
    top, left = top * (1 - side), left * (1 - side)
    edges = tf.where(mirror < 0.5 * strength, [left + side, left], [left, left + side])
    boxes = tf.stack([top, edges[0], top + side, edges[1]], axis=1)
    # Without the margin, rounding can put the last row outside the image, and blacken it.
    boxes = tf.clip_by_value(boxes, 1e-5, 1 - 1e-5)
    pixels = tf.cast(images, tf.float32)  # a GPU has no kernel that crops bytes
    crops = tf.image.crop_and_resize(pixels, boxes, tf.range(count), size)
    gain = 1 + 0.4 * strength * (contrast - 0.5)
    offset = 128 * (1 - gain) + 50 * strength * (brightness - 0.5)
    crops = crops * gain[:, None, None, None] + offset[:, None, None, None]
    return tf.ensure_shape(tf.saturate_cast(crops + 0.5, tf.uint8), images.shape)
