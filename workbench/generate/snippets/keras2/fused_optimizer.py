import typing

import keras
import tensorflow as tf


def fuse_updates(optimizer: keras.optimizers.Optimizer) -> None:
    """Compile all weight updates of a step into one XLA program."""
    apply = optimizer.apply_gradients

    def fused_apply(grads_and_vars: typing.Iterable, *args: object, **kwargs: object) -> None:
        gradients, variables = zip(*grads_and_vars)

        def update(given: tuple) -> None:
            apply(zip(given, variables), *args, **kwargs)

        tf.function(update, jit_compile=True, autograph=False)(gradients)

    optimizer.apply_gradients = fused_apply
