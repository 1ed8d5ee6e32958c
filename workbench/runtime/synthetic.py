"""Makes datasets of one batch over and over, on which input costs nothing."""

from typing import Any

import tensorflow as tf

from workbench.runtime import devices
from workbench.runtime.tf_compat import is_numeric


def repeated(batch: Any, spec: Any, stage: bool = False) -> Any:
    """Return an endless dataset of the batch, with the pipeline's `spec` so that nothing retraces.

    `stage` puts it on the GPU ahead of the step, or prefetch_to_device could beat this ceiling.
    """
    variant = tf.data.experimental.to_variant(tf.data.Dataset.from_tensors(batch))
    dataset = tf.data.experimental.from_variant(variant, spec).repeat()
    numeric = all(
        isinstance(each, tf.TensorSpec) and is_numeric(each.dtype) for each in tf.nest.flatten(spec)
    )
    if stage and numeric and (gpus := devices.own_gpus()):
        return dataset.apply(tf.data.experimental.prefetch_to_device(gpus[0]))
    return dataset
