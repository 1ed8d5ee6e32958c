import re
import types
import typing

import keras
import tensorflow as tf


def patch_for_steps(layer: keras.layers.Layer, name: str, faster: typing.Callable) -> None:
    """Replace a method in training and validation steps. An export traces the usual one."""
    usual = getattr(layer, name)

    def either(_: object, *args: object, **kwargs: object) -> object:
        traced, graph = "step" * tf.executing_eagerly(), tf.compat.v1.get_default_graph()
        while hasattr(graph, "outer_graph"):
            traced, graph = f"{traced} {graph.name}", graph.outer_graph
        is_saved = re.search("_layer_call|_wrapped_model", traced)
        in_step = not is_saved and re.search("step|train|test_function|grad|optim|update", traced)
        return (faster if in_step else usual)(*args, **kwargs)

    # As a method with the same signature, which saving reads.
    plain = getattr(type(layer), name)
    method = tf.__internal__.decorator.make_decorator(
        getattr(plain, "python_function", plain), either
    )
    setattr(layer, name, types.MethodType(method, layer))
