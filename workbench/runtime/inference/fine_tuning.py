"""Pruning and quantisation-aware training. The model learns to give the original's outputs."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from workbench.runtime.adapter import adapter, keras3

PRUNING_RATE, ROUNDING_RATE = 3e-4, 2e-5
PRUNING_SHARE = 0.6  # of the time; the rest is for recovering
SMALL_KERNEL = 1024
NORM_BATCHES = 16


def kernels_of(model: Any) -> list[tuple[Any, bool]]:
    """Return each matrix or filter bank, and whether it is depthwise."""
    return [
        (weight, "Depthwise" in type(layer).__name__ or "depthwise" in weight.name)
        for layer in adapter.all_layers(model)
        for weight in adapter.own_weights(layer)
        if len(weight.shape) > 1 and "kernel" in weight.name
    ]


def share_of_zeros(model: Any) -> float | None:
    kernels = [kernel.numpy() for kernel, _ in kernels_of(model)]
    size = sum(kernel.size for kernel in kernels)
    return float(sum(np.sum(kernel == 0) for kernel in kernels) / size) if size else None


def prune(model: Any, teacher: Any, batches: Iterator[Any], share: float, seconds: float) -> None:
    every = kernels_of(model)
    total = sum(_size(kernel) for kernel, _ in every)
    # Small and depthwise kernels hold few weights and lose the most, so others give up theirs.
    chosen = [k for k, depthwise in every if not depthwise and _size(k) >= SMALL_KERNEL]
    if share * total >= (1 + share) / 2 * sum(map(_size, chosen)):
        chosen = [kernel for kernel, _ in every]
    final = share * total / max(1, sum(map(_size, chosen)))

    def cut(done: float) -> None:
        now = final * (1 - (1 - min(1.0, done / PRUNING_SHARE)) ** 3)
        for kernel in chosen:
            values = kernel.numpy()
            count = int(np.ceil(now * values.size))
            values.flat[np.argpartition(np.abs(values), max(0, count - 1), axis=None)[:count]] = 0
            kernel.assign(values)

    step = _distilling_step(model, teacher, PRUNING_RATE, training=True)
    for done in _steps_for(seconds, step, batches):
        cut(done)
    refresh_batch_norms(model, batches)


def train_with_rounding(model: Any, teacher: Any, batches: Iterator[Any], seconds: float) -> None:
    """Train with weights and activations rounded as in int8, and straight-through gradients."""
    kernels = kernels_of(model)

    @contextlib.contextmanager
    def rounded_kernels() -> Iterator[None]:
        exact = [tf.identity(kernel.value) for kernel, _ in kernels]
        for (kernel, depthwise), value in zip(kernels, exact, strict=True):
            axes = list(range(len(kernel.shape) - 1 - depthwise))
            unit = tf.reduce_max(tf.abs(value), axes, keepdims=True) / 127
            kernel.assign(tf.round(tf.math.divide_no_nan(value, unit)) * unit)
        yield
        for (kernel, _), value in zip(kernels, exact, strict=True):
            kernel.assign(value)

    ends = [layer for layer in adapter.all_layers(model) if _ends_an_operation(layer)]
    for layer in ends:
        layer.call = _rounding(layer.call)
    step = _distilling_step(model, teacher, ROUNDING_RATE, training=False, around=rounded_kernels)
    for _ in _steps_for(seconds, step, batches):
        pass
    for layer in ends:
        del layer.call


def refresh_batch_norms(model: Any, batches: Iterable[Any]) -> None:
    """Measure the batch norms' statistics anew, since moving averages lag far behind."""
    norms = [
        layer
        for layer in adapter.all_layers(model)
        if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable
    ]
    momenta = [norm.momentum for norm in norms]
    for seen, inputs in enumerate(itertools.islice(batches, NORM_BATCHES if norms else 0)):
        for norm in norms:
            norm.momentum = seen / (seen + 1)
        model(inputs, training=True)
    for norm, momentum in zip(norms, momenta, strict=True):
        norm.momentum = momentum


def _size(kernel: Any) -> int:
    return int(np.prod(kernel.shape))


def _ends_an_operation(layer: Any) -> bool:
    """Whether LiteRT rounds this layer's output. It joins a layer with the ReLU after it."""
    users = keras3.users_of(layer)
    joined = users and all(isinstance(user, keras.layers.ReLU) for user in users)
    return not (joined or isinstance(layer, keras.Model | keras.layers.InputLayer))


def _rounding(call: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(call)
    def rounded_call(*args: Any, **kwargs: Any) -> Any:
        outputs = call(*args, **kwargs)
        if not (tf.is_tensor(outputs) and outputs.dtype == tf.float32):
            return outputs
        low = tf.stop_gradient(tf.minimum(tf.reduce_min(outputs), 0))
        high = tf.stop_gradient(tf.maximum(tf.reduce_max(outputs), low + 1e-6))
        return tf.quantization.fake_quant_with_min_max_vars(outputs, low, high)

    return rounded_call


def _distilling_step(
    model: Any,
    teacher: Any,
    rate: float,
    training: bool,
    around: Callable[[], Any] = contextlib.nullcontext,
) -> Callable[[Any, Any], None]:
    model.trainable = True
    optimizer = keras.optimizers.Adam(rate)
    optimizer.build(model.trainable_variables)

    @tf.function(reduce_retracing=True)
    def step(inputs: Any, done: Any) -> None:
        optimizer.learning_rate = rate * tf.minimum(1.0, 4 * (1.01 - done))
        wanted = teacher(inputs, training=False)
        with around():
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(model(inputs, training=training) - wanted))
            gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply(gradients, model.trainable_variables)

    return step


def _steps_for(seconds: float, step: Any, batches: Iterator[Any]) -> Iterator[float]:
    """Train for `seconds` after tracing, and yield the share gone after each step, 1 last."""
    step(next(batches), tf.constant(0.0))
    began, done = time.monotonic(), 0.0
    while done < 1:
        step(next(batches), tf.constant(done))
        yield (done := min(1.0, (time.monotonic() - began) / seconds))
