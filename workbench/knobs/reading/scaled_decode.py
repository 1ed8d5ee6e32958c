from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from workbench.knobs import requirements as needs
from workbench.knobs.knob import Card, Knob
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.reading import GROUP
from workbench.knobs.values import OneOf
from workbench.outline.outline import Outline, Statement
from workbench.outline.snippets import Snippet

if TYPE_CHECKING:  # only the script runs the snippet
    import tensorflow as tf


def apply(outline: Outline, value: bool) -> Outline:
    line = "image = decode_at_reduced_scale(encoded, INPUT_SHAPE[:2])"
    return outline.with_statement(Statement("decode", line, (Snippet(__file__, "scaled_decode"),)))


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    share, reason = found.stages("decode"), ""
    if share >= 0.5 and found.config.get("reader") == "tf.data":
        reason = (
            f"Decoding takes {share:.0%} of the input time; this knob decodes JPEGs at a reduced "
            "scale, which takes less."
        )
    if share > 0.2:
        saving = 0.3 * share * found.input_cost
        yield Proposal({"scaled_decode": True}, saving, reason, (found.input_bound,))


KNOB = Knob(
    "scaled_decode",
    GROUP,
    OneOf(),
    False,
    Card(
        does="Decodes a JPEG at 1/2, 1/4 or 1/8 size, where that still covers the model's input.",
        helps="Decoding limits the job, and the photos are over twice the input's size.",
        backfires="Pixels come out smoother. Other formats gain nothing.",
        changes_learning=True,
    ),
    check=needs.built_in_pipeline,
    apply=apply,
    propose=propose,
    position=4,
)


# --- Snippet: scaled_decode ---


def decode_at_reduced_scale(encoded: tf.Tensor, size: tuple[int, int]) -> tf.Tensor:
    """Decode a JPEG at the smallest scale that still covers `size`."""
    if not tf.io.is_jpeg(encoded):
        image = tf.io.decode_image(encoded, channels=3, expand_animations=False)
    else:
        spare = tf.reduce_min(tf.image.extract_jpeg_shape(encoded)[:2] // size)
        halvings = tf.reduce_sum(tf.cast(spare >= [2, 4, 8], tf.int32))
        decoders = [functools.partial(tf.io.decode_jpeg, encoded, 3, n) for n in (1, 2, 4, 8)]
        image = tf.switch_case(halvings, decoders)
    return image
