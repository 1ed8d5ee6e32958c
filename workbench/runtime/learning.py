"""Requests that follow the loss, step by step."""

import hashlib
import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import tensorflow as tf

from workbench.outline.script import Script
from workbench.runtime import steps
from workbench.runtime.fitting import STEP, Program
from workbench.runtime.loaded import LoadedJob
from workbench.runtime.protocol import Failure

DIVERGED = 4  # times the best smoothed loss
SMOOTHING = 0.8


def range_test(job: LoadedJob, script: Script, rates: Sequence[float]) -> Program[list[float]]:
    """Return the loss after a step at each rate, up to divergence.

    The next start resets the weights.
    """
    dataset = yield from _start_over(job, script)
    losses: list[float] = []
    for rate in rates:
        job.model.optimizer.learning_rate = rate
        losses.append((yield from _step_loss(job, dataset)))
        if diverged(losses):
            break
    return [loss for loss in losses if math.isfinite(loss)]


def diverged(losses: Sequence[float]) -> bool:
    """Whether the last of these losses ends a range test."""
    if not math.isfinite(losses[-1]):
        return True
    curve = list(accumulate(losses, lambda mean, loss: SMOOTHING * mean + (1 - SMOOTHING) * loss))
    best = min(curve)
    # Against the start too, or noise around a loss near zero would look like divergence.
    return curve[-1] > best + (DIVERGED - 1) * abs(best) and curve[-1] > losses[0]


def loss_curve(job: LoadedJob, script: Script, count: int, nudge: float) -> Program[list[float]]:
    """Return the first steps' losses. `nudge` moves each initial weight by about that share."""
    dataset = yield from _start_over(job, script)
    random = np.random.default_rng(0)
    for weight in job.model.trainable_weights if nudge else ():
        weight.assign(weight.numpy() * random.normal(1, nudge, weight.shape))
    losses = []
    for _ in range(count):
        losses.append((yield from _step_loss(job, dataset)))
    return losses


def fingerprint(job: LoadedJob, script: Script) -> tuple[str, list[tuple[int, ...]]]:
    """Return a digest of the first batches, and the shapes of the trained weights."""
    digest = hashlib.sha256()
    for batch in job.fresh_dataset(script).take(2):
        for tensor in tf.nest.flatten(batch, expand_composites=True):
            digest.update(tf.io.serialize_tensor(tensor).numpy())
    return digest.hexdigest(), [tuple(weight.shape) for weight in job.model.trainable_weights]


def _start_over(job: LoadedJob, script: Script) -> Program[Any]:
    yield from steps.start(job, script)
    yield from steps.rest(job)
    job.reset_variables()
    return job.fresh_dataset(script)


def _step_loss(job: LoadedJob, dataset: Any) -> Program[float]:
    job.model.reset_metrics()  # Keras logs the mean since the last reset
    loss = (yield STEP if job.fit else job.new_fit(dataset)).loss
    if loss is None:
        raise Failure("The model's train_step returns no loss, so the loss cannot be followed.")
    return loss
