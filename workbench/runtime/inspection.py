"""Looks at the user's own pipeline and model, so that the script can start from what they wrote."""

import itertools
import time
from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from workbench.errors import WorkbenchError
from workbench.generate.saved_model import LEGACY_REFUSAL, comes_from
from workbench.generate.snippets.as_dataset import as_dataset
from workbench.generate.user_data import AS_IT_STANDS
from workbench.outline.job import ModelFacts, PipelineFacts
from workbench.outline.script import Script
from workbench.runtime import losses, own_data, probing
from workbench.runtime.adapter import adapter, is_keras
from workbench.runtime.capture.calls import Calls
from workbench.runtime.capture.models import describe_model
from workbench.runtime.capture.pipelines import describe_data
from workbench.runtime.fetching import count_examples
from workbench.runtime.loaded import LoadedJob
from workbench.runtime.model_work import with_work

LABEL_SCAN_SECONDS = 3


def inspect_pipeline(job: LoadedJob, script: Script, count_classes: bool) -> PipelineFacts:
    recorder = own_data.recorder_for(job.folder)
    dataset, batch, made = _first_batch(job, script)
    inputs, labels, _ = keras.utils.unpack_x_y_sample_weight(batch)
    classes, guessed = _count_classes(dataset, labels) if count_classes else (None, False)
    batches = int(dataset.cardinality())
    tensors = tf.nest.flatten(batch, expand_composites=True)
    return replace(
        describe_data(made, recorder.calls, count_examples(batch)),
        batch_size=count_examples(batch),
        input_shape=tuple(inputs.shape[1:]) if isinstance(inputs, tf.Tensor) else None,
        num_classes=classes,
        classes_guessed=guessed,
        batches=batches if batches > 0 else None,
        endless=batches == tf.data.INFINITE_CARDINALITY,
        batch_bytes=sum(np.asarray(tensor).nbytes for tensor in tensors),
        function=own_data.source_of(job.setup["your_dataset"]),
    )


def inspect_model(
    job: LoadedJob, script: Script, own_pipeline: bool, loss_given: bool, num_classes: int | None
) -> ModelFacts:
    model = _build_model(job, script)
    if model.compiled and loss_given:
        raise WorkbenchError("The model is compiled, and keeps its own loss. Leave out loss=.")
    shape = _input_shape(model)
    # Before the model is called, since the script applies these knobs before that too.
    facts = describe_model(model, Calls(), model.optimizer if model.compiled else None)
    fixed_layout = _why_fixed_layout(model, facts.custom_step)
    loss, one_hot, rescales, flips = None, False, False, False
    if not own_pipeline:
        assert num_classes
        size = zip(shape or (None,) * 3, job.setup["INPUT_SHAPE"], strict=False)
        images = tf.random.uniform((2, *(own or default for own, default in size)))
        outputs = model(images)
        losses.check_classifier(outputs, num_classes)
        if not model.compiled and not loss_given:
            loss = losses.infer(model, outputs, tf.constant([0, num_classes - 1]))
        else:
            chosen = job.setup["your_loss"] if loss_given else model.loss
            one_hot = losses.wants_one_hot(chosen, outputs)
        rescales = probing.scales_pixels(model, tuple(images.shape[1:]))
        flips = probing.flips_images(model, tuple(images.shape[1:]))
    elif not model.compiled and not loss_given:
        inputs, labels, _ = keras.utils.unpack_x_y_sample_weight(_first_batch(job, script)[1])
        try:
            loss = losses.infer(model, model(inputs), labels)
        except (WorkbenchError, NotImplementedError):
            if not facts.custom_step and type(model).compute_loss is keras.Model.compute_loss:
                raise
    return replace(
        with_work(facts, model),
        input_shape=shape,
        fixed_size=not (shape and shape[0] is None),
        fixed_layout=fixed_layout,
        rescales=rescales,
        flips=flips,
        loss=loss,
        one_hot=one_hot,
    )


def _first_batch(job: LoadedJob, script: Script) -> tuple[Any, Any, Any]:
    """Return the dataset, its first batch, and what the user's function itself gave."""
    made = []

    def seen(data: Any) -> Any:
        if not own_data.is_readable(data):
            raise WorkbenchError(
                "The dataset function must return a tf.data.Dataset of batches, arrays such as "
                f"(x, y), a Sequence or a generator. Received: a {type(data).__name__}. "
                f"{AS_IT_STANDS}"
            )
        made.append(data)
        return data

    section = job.run_sections(script, "data")
    source = job.setup["your_dataset"]
    section["your_dataset"] = as_dataset(source, section["BATCH_SIZE"], seen)
    dataset = section["make_dataset"]()
    batch = next(iter(dataset), None)
    if batch is None:
        raise WorkbenchError("The dataset is empty. Is its batch larger than its data?")
    sizes = {count_examples(part) for part in tf.nest.flatten(batch)}
    if len(sizes) > 1 or 0 in sizes:
        raise WorkbenchError(
            f"The dataset's elements are not batches: {dataset.element_spec}. "
            "End your pipeline with .batch(batch_size)."
        )
    return dataset, batch, made[0]


def _count_classes(dataset: Any, labels: Any) -> tuple[int | None, bool]:
    """Return the number of classes, and whether it is a guess from a part of the labels."""
    if not isinstance(labels, tf.Tensor) or not labels.dtype.is_numeric:
        return None, False
    if losses.is_one_hot(labels):
        return labels.shape[-1], False
    if not losses.is_whole(labels):
        return None, False
    largest, deadline = 1, time.monotonic() + LABEL_SCAN_SECONDS
    endless = dataset.cardinality() == tf.data.INFINITE_CARDINALITY
    for batch in itertools.islice(dataset, 100 if endless else None):
        largest = max(largest, int(np.max(batch[1])))
        if time.monotonic() > deadline:
            return largest + 1, True
    return largest + 1, bool(endless)


def _build_model(job: LoadedJob, script: Script) -> Any:
    try:
        model = job.run_sections(script, "model")["build_model"]()
    except (TypeError, ValueError) as error:
        if "load_model" not in script.model:
            raise
        reason = str(error).rpartition("Exception encountered: ")[2].split("Full object config")[0]
        if "tf_keras" in str(error) or "keras.src.engine" in str(error):
            raise WorkbenchError(LEGACY_REFUSAL) from None
        raise WorkbenchError(
            f"Keras cannot load this model in safe mode: {reason[:400]}\nIf it has custom or "
            "Lambda layers and you trust them, pass a function that loads or builds it."
        ) from None
    if comes_from(model, "tf_keras"):
        raise WorkbenchError(LEGACY_REFUSAL)
    if not isinstance(model, keras.Model):
        raise WorkbenchError(
            f"The model function must return a keras.Model. Received: a {type(model).__name__}."
        )
    return model


def _input_shape(model: Any) -> tuple[int | None, ...] | None:
    inputs = getattr(model, "inputs", None)
    if inputs and len(inputs) == 1:
        return tuple(inputs[0].shape[1:])
    built_for = (getattr(model, "_build_shapes_dict", None) or {}).values()
    shape = next(iter(built_for), None)
    return tuple(shape[1:]) if isinstance(shape, tuple | list) and len(shape) == 4 else None


def _why_fixed_layout(model: Any, custom_step: bool) -> str | None:
    is_graph = isinstance(model, keras.Sequential | keras.Function) and model.built
    if custom_step or not is_graph or not is_keras(type(model)):
        return "This needs a functional model, or a sequential one with an Input; not a subclass."
    convolutions = (keras.layers.Conv2D, keras.layers.SeparableConv2D, keras.layers.DepthwiseConv2D)
    formats = {each.data_format for each in adapter.all_layers(model) if type(each) in convolutions}
    return None if "channels_last" in formats else "The model has no NHWC convolution to change."
