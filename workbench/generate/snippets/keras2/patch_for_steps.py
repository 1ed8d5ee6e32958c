import re
import types
import typing

import keras
import tensorflow as tf


def patch_for_steps(layer: keras.layers.Layer, name: str, faster: typing.Callable) -> None:
    """Replace a method in training and validation steps. An export traces the usual one."""
    usual = getattr(layer, name)

    def either(_: object, *args: object, **kwargs: object) -> object:
        in_step, graph = tf.executing_eagerly(), tf.compat.v1.get_default_graph()
        while hasattr(graph, "outer_graph") and not in_step:
            in_step = bool(re.search("step|train|test_function|grad|optim|update", graph.name))
            graph = graph.outer_graph
        return (faster if in_step else usual)(*args, **kwargs)

    # As a method with the same signature, which saving reads.
    method = tf.__internal__.decorator.make_decorator(usual.__func__, either)
    setattr(layer, name, types.MethodType(method, layer))
