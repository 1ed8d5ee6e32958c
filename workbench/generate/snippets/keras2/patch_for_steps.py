import functools
import re
import typing

import keras
import tensorflow as tf


def patch_for_steps(layer: keras.layers.Layer, name: str, faster: typing.Callable) -> None:
    """Replace a method in training and validation steps. An export traces the usual one."""

    @functools.wraps(usual := getattr(layer, name))
    def either(*args: object, **kwargs: object) -> object:
        in_step, graph = tf.executing_eagerly(), tf.compat.v1.get_default_graph()
        while hasattr(graph, "outer_graph") and not in_step:
            in_step = bool(re.search("step|train|test_function|grad|optim|update", graph.name))
            graph = graph.outer_graph
        return (faster if in_step else usual)(*args, **kwargs)

    setattr(layer, name, either)
