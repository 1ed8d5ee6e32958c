"""Finds out what a model does to its images ahead of its first kernel, by running it that far."""

import contextlib
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from workbench.runtime.adapter import adapter

FLIP_TRIALS = 12


class _Reached(BaseException):
    """Ends a probe at the first kernel. It is not an Exception, which Keras would wrap."""


def scales_pixels(model: Any, shape: tuple[int, ...]) -> bool:
    """Whether it is made for pixels from 0 to 255: it divides them down, or centres them."""
    black = np.zeros((1, *shape), np.float32)
    full, unit = (_kernel_input(model, np.concatenate([black, black + top])) for top in (255, 1))
    if full is None or unit is None:
        return False
    # Clipping also gives small values, but then 1 is as bright as 255.
    white, faint = abs(full[1] - full[0]).max(), abs(unit[1] - unit[0]).max()
    divides = 0.1 < white < 12 and faint < 0.1 * white
    centres = full[0].min() < -50 and full[1].max() > 50  # as "caffe" does
    return bool(divides or centres)


def flips_images(model: Any, shape: tuple[int, ...]) -> bool:
    """Whether it mirrors its images at random while it trains."""
    flips = (
        each for each in adapter.all_layers(model) if isinstance(each, keras.layers.RandomFlip)
    )
    if any("horizontal" in layer.mode for layer in flips):
        return True
    images = np.zeros((2, *shape), np.float32) + np.linspace(60, 200, shape[1])[:, None]
    if shape[2] == 3:  # a second direction, to tell a mirror from a half turn
        images[..., 1] = np.linspace(60, 200, shape[0])[:, None]
    seen: set[tuple[bool, bool]] = set()
    for training in (False, *[True] * FLIP_TRIALS):
        reached = _kernel_input(model, images.astype(np.float32), training)
        if reached is None or reached.ndim != 4 or min(reached.shape[1:3]) < 2:
            return False
        seen.update(map(_orientation, reached))
    return {(True, True), (False, False)} <= seen or {(True, False), (False, True)} <= seen


def _orientation(image: Any) -> tuple[bool, bool]:
    """Whether the first channel still grows to the right, and whether the picture is mirrored."""
    right, down = (np.diff(image, axis=axis).mean((0, 1)) for axis in (1, 0))
    handedness = right[0] * down[1] - down[0] * right[1] if len(right) > 1 else right[0]
    return bool(right[0] >= 0), bool(handedness >= 0)


def _kernel_input(model: Any, images: Any, training: bool = False) -> Any:
    """Return what the first layer with a kernel receives, if the model runs that far."""

    def stop(inputs: Any, *_: Any, **__: Any) -> None:
        raise _Reached(np.asarray(tf.cast(tf.nest.flatten(inputs)[0], tf.float32)))

    with contextlib.ExitStack() as stack:
        stack.callback(tf.config.run_functions_eagerly, tf.config.functions_run_eagerly())
        tf.config.run_functions_eagerly(True)
        for layer in filter(_has_kernel, adapter.all_layers(model)[1:]):
            if "call" in vars(layer):
                stack.callback(vars(layer).update, call=layer.call)
            else:
                stack.callback(vars(layer).pop, "call")
            vars(layer)["call"] = stop
        try:
            model(tf.constant(images), training=training)
        except _Reached as reached:
            return reached.args[0]
        except Exception:  # the user's code; training will report whatever is wrong with it
            return None
    return None


def _has_kernel(layer: Any) -> bool:
    own = adapter.own_weights(layer)
    return any(len(weight.shape) > 1 for weight in own)
