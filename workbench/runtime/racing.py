"""Requests that train epoch by epoch from new weights, and validate after each."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from workbench.errors import WorkbenchError
from workbench.outline.script import Script
from workbench.runtime import losses, steps, synthetic
from workbench.runtime.fetching import count_examples
from workbench.runtime.fitting import STEP, Program
from workbench.runtime.loaded import LoadedJob, dataset_of
from workbench.runtime.protocol import Block

MOST_VALIDATION_EXAMPLES = 2048


@dataclass
class Lap:
    dataset: Any
    validation: list[tuple[Any, np.ndarray]]  # inputs and classes
    held_out: Any
    metric: str | None  # one that the model reports, in place of the accuracy


def enter_race(
    job: LoadedJob,
    script: Script,
    seed: int,
    dataset_arguments: Mapping[str, Any],
    metric: str | None,
) -> Program[None]:
    """Compile, then go back to the start with this seed's weights and an empty cache."""
    yield from steps.start(job, script)
    assert job.fit
    if dataset_arguments and (spec := job.dataset.element_spec)[0].shape[1] is None:
        images, labels = next(job.fit.iterator)
        for share in (0.5, 0.75):  # each size of progressive resizing is traced anew
            size = [int(share * side) for side in images.shape[1:3]]
            small = tf.cast(tf.image.resize(images, size), images.dtype)
            yield job.new_fit(synthetic.repeated((small, labels), spec))
    yield from steps.rest(job)
    module = job.run_sections(script, "data", "model", "training", SEED=seed)
    held_out = module["make_validation"]()
    if metric == "accuracy":
        metric = None
    validation = [] if metric else validation_batches(held_out)
    fresh = module["build_model"]()
    if len(fresh.weights) < len(job.model.weights):  # it is built by its first call
        fresh(next(iter(held_out))[0])
    job.reset_variables()
    for weight, initial in zip(job.model.weights, fresh.weights, strict=False):
        weight.assign(initial)
    job.lap = Lap(dataset_of(module, **dataset_arguments), validation, held_out, metric)


def race_on(job: LoadedJob, examples: float, seconds: float) -> Program[Block]:
    """Train on this many examples, or for this long if that is less."""
    watch = steps.Stopwatch(job)
    while examples > 0 and not watch.nearest_to(seconds):
        watch.add(step := (yield STEP if job.fit else job.new_fit(job.lap.dataset)))
        examples -= step.examples
    return watch.stop()


def score_in(logs: Mapping[str, Any], wanted: str | None) -> tuple[str, float]:
    """Return the name and value of a race's metric, on the validation data if there is any.

    By default it is the accuracy, or else the loss.
    """
    ordered = sorted(logs, key=lambda name: not name.startswith("val_"))
    if wanted is None:
        names = [name for name in ordered if name.endswith(("accuracy", "acc"))]
        names += [name for name in ordered if name.removeprefix("val_") == "loss"]
    else:
        names = [name for name in ordered if wanted in (name, name.removeprefix("val_"))]
    if not names:
        raise WorkbenchError(
            f"The job does not report {wanted or 'a loss'}. metric takes one of: {', '.join(logs)}."
        )
    return names[0], float(np.mean(logs[names[0]]))


def validate(job: LoadedJob) -> tuple[str, float]:
    if job.lap.metric:
        logs = job.model.evaluate(job.lap.held_out, verbose=0, return_dict=True)
        return score_in({f"val_{name}": value for name, value in logs.items()}, job.lap.metric)
    right = [_predicted(job.model, inputs) == classes for inputs, classes in job.lap.validation]
    return "accuracy", float(np.concatenate(right).mean())


def validation_batches(dataset: Any) -> list[tuple[Any, np.ndarray]]:
    batches, examples = [], 0
    if (count := int(dataset.cardinality())) > 0:  # spread out, since it may be sorted by class
        total = count * count_examples(next(iter(dataset)))
        dataset = dataset.shard(math.ceil(total / MOST_VALIDATION_EXAMPLES), 0)
    for batch in dataset:
        labels = batch[1] if isinstance(batch, tuple) and len(batch) > 1 else None
        if not isinstance(labels, tf.Tensor) or not labels.dtype.is_numeric:
            break
        if losses.is_one_hot(labels):
            batches.append((batch[0], np.argmax(labels, axis=1)))
        elif losses.is_whole(labels):
            batches.append((batch[0], np.ravel(labels)))
        examples += count_examples(batch)
        if examples >= MOST_VALIDATION_EXAMPLES:
            break
    if not batches:
        raise WorkbenchError(
            "A race measures accuracy, so validation= must give batches of inputs and classes. "
            "For another kind of job, pass metric='loss'."
        )
    return batches


def _predicted(model: Any, inputs: Any) -> np.ndarray:
    # Under a strategy, every replica would predict the whole batch.
    mirrored = model.distribute_strategy.num_replicas_in_sync > 1
    outputs = model(inputs, training=False) if mirrored else model.predict_on_batch(inputs)
    scores = np.asarray(outputs, dtype=float)
    if scores.shape[-1] == 1:
        return scores[:, 0] > (0.5 if losses.ends_in_sigmoid(model) else 0)
    return scores.argmax(axis=-1)
