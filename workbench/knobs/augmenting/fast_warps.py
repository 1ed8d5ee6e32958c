from __future__ import annotations

import typing
from collections.abc import Iterator
from typing import TYPE_CHECKING

from workbench.knobs import requirements as needs
from workbench.knobs.augmenting import GROUP
from workbench.knobs.knob import Card, Knob, Trait
from workbench.knobs.proposal import Findings, Proposal
from workbench.knobs.values import OneOf
from workbench.outline.code import Call, CallEdit, Obstacle
from workbench.outline.job import JobFacts
from workbench.outline.outline import Outline
from workbench.outline.snippets import Snippet

if TYPE_CHECKING:  # only the script runs the snippet
    import numpy as np
    import tensorflow as tf

WRAPPER = "with_fast_warps"
WARPS = ("rotation_range", "width_shift_range", "height_shift_range", "shear_range", "zoom_range")
SAVED = 0.5  # of making a batch


def generators(job: JobFacts) -> list[Call]:
    def warps(given: typing.Mapping[str, object]) -> bool:
        usual = {"fill_mode": "nearest", "interpolation_order": 1, "data_format": "channels_last"}
        is_usual = all(given.get(name, value) == value for name, value in usual.items())
        return is_usual and any(map(given.get, WARPS))

    return [call for call in job.calls_ending(".ImageDataGenerator") if warps(call.arguments)]


def check(job: JobFacts) -> None:
    needs.script(job)
    if not generators(job) or job.calls_of(WRAPPER):
        raise Obstacle("No ImageDataGenerator warps images with SciPy and fill_mode='nearest'.")
    if any(stage.arguments.get("use_multiprocessing") for stage in job.train.stages):
        raise Obstacle("TensorFlow cannot run in the processes that make these batches.")


def apply(outline: Outline, value: bool) -> Outline:
    snippets = (Snippet(__file__, "fast_warps"),)
    edits = (CallEdit(x, wrapper=WRAPPER, snippets=snippets) for x in generators(outline.job))
    return outline.with_call_edits(*edits)


def propose(outline: Outline, found: Findings) -> Iterator[Proposal]:
    if generators(outline.job):
        reason = (
            "ImageDataGenerator warps each channel of each image with SciPy; this knob uses "
            "TensorFlow's kernel instead."
        )
        knobs, bounds = {"fast_warps": True}, (found.input_bound,)
        yield Proposal(knobs, SAVED * found.input_cost, reason, bounds, ("cache",))


KNOB = Knob(
    "fast_warps",
    GROUP,
    OneOf(),
    False,
    Card(
        does=(
            "Makes ImageDataGenerator rotate, shift, shear and zoom with TensorFlow's kernel, not "
            "SciPy's. Random draws and pixels stay the same, up to rounding."
        ),
        helps="The steps wait for augmented batches, or share their cores with them.",
        backfires="Decoding is no faster: use cache.",
    ),
    check=check,
    apply=apply,
    propose=propose,
    traits=Trait.ROUNDS,
)


# --- Snippet: fast_warps ---


def with_fast_warps(generator: typing.Any) -> typing.Any:
    """Have an ImageDataGenerator make the same warps with TensorFlow, which beats SciPy at it."""
    usual = generator.apply_transform

    def apply_transform(x: np.ndarray, transform_parameters: dict) -> np.ndarray:
        rest = dict(transform_parameters)
        turn, shear = np.deg2rad([rest.pop("theta", 0), rest.pop("shear", 0)])
        rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
        matrix = rotation @ [[1, -np.sin(shear)], [0, np.cos(shear)]]
        matrix *= [rest.pop("zx", 1), rest.pop("zy", 1)]
        centre = np.array(x.shape[:2]) / 2 - 0.5
        offset = centre - matrix @ centre + rotation @ [rest.pop("tx", 0), rest.pop("ty", 0)]
        with tf.device("CPU:0"):
            warped = tf.raw_ops.ImageProjectiveTransformV3(
                images=x[None],
                transforms=np.array([[*matrix[0], offset[0], *matrix[1], offset[1], 0, 0]], "f"),
                output_shape=x.shape[:2],
                fill_value=0.0,
                interpolation="BILINEAR",
                fill_mode="NEAREST",
            )
        return usual(warped.numpy()[0], rest)

    generator.apply_transform = apply_transform
    return generator
