"""The snippets with which knobs replace a layer's method, so that no export sees the change."""

from __future__ import annotations

import functools
import re
import typing
from typing import TYPE_CHECKING

from workbench.outline.snippets import Snippet

if TYPE_CHECKING:  # only the script runs the snippet
    import keras
    import tensorflow as tf

PATCHING = (Snippet(__file__, "patch_for_steps"), Snippet(__file__, "layers_in"))


# --- Snippet: patch_for_steps ---


def patch_for_steps(layer: keras.Layer, name: str, faster: typing.Callable) -> None:
    """Replace a method in training and validation steps. An export traces the usual one."""

    @functools.wraps(usual := getattr(layer, name))
    def either(*args: object, **kwargs: object) -> object:
        traced = "step" if tf.executing_eagerly() else tf.compat.v1.get_default_graph().name
        return (faster if re.search("step|train|grad|optim|update", traced) else usual)(
            *args, **kwargs
        )

    setattr(layer, name, either)


# --- Snippet: layers_in ---


def layers_in(model: keras.Layer) -> list[keras.Layer]:
    """The model and its layers, at any depth."""
    found = [model]
    for layer in found:
        parts = [x for each in vars(layer).values() if isinstance(each, list) for x in each]
        found += dict.fromkeys(x for x in parts if isinstance(x, keras.Layer) and x not in found)
    return found
