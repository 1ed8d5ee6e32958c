"""The snippet with which knobs replace a layer's method, so that no export sees the change."""

from __future__ import annotations

import functools
import typing
from typing import TYPE_CHECKING

from workbench.outline.snippets import Snippet

if TYPE_CHECKING:  # only the script runs the snippet
    import keras
    import tensorflow as tf

PATCHING = Snippet(__file__, "patch_for_steps")


# --- Snippet: patch_for_steps ---


def patch_for_steps(layer: keras.Layer, name: str, faster: typing.Callable) -> None:
    """Replace a method in Keras's steps and under a tape. An export traces the usual one."""
    from tensorflow.python.eager import record

    @functools.wraps(usual := getattr(layer, name))
    def either(*args: object, **kwargs: object) -> object:
        in_step = tf.executing_eagerly() or "step_on_" in tf.compat.v1.get_default_graph().name
        return (faster if in_step or record.could_possibly_record() else usual)(*args, **kwargs)

    setattr(layer, name, either)
