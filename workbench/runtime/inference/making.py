"""Saves the original in plain float32, and makes each variant's file from it."""

import itertools
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from workbench.errors import WorkbenchError
from workbench.generate.saved_model import custom_objects_of
from workbench.knobs.kernels import data_format
from workbench.outline.requests import Original
from workbench.outline.script import Script
from workbench.runtime import losses
from workbench.runtime.adapter import adapter
from workbench.runtime.inference import converting, fine_tuning
from workbench.runtime.inference.folding import folded, is_graph
from workbench.runtime.loaded import LoadedJob, dataset_of
from workbench.runtime.racing import validation_batches

CALIBRATION_EXAMPLES = 200


def save_original(job: LoadedJob, script: Script, folder: Path, seconds: float) -> Original:
    """Train for `seconds`, and save the model with examples to calibrate and judge it by."""
    module = job.run_sections(script, "data", "model", "training")
    dataset, model, steps = dataset_of(module), module["make_model"](), 0
    calibration = _examples(_inputs(dataset))
    outputs = model(calibration[:2], training=False)
    if not isinstance(outputs, tf.Tensor):
        raise WorkbenchError("Inference takes a model with one output. Wrap yours to give one.")
    if seconds:
        steps = _train(model, dataset, seconds)
        fine_tuning.refresh_batch_norms(model, _inputs(dataset))
    examples, classes = calibration, None
    is_classifier = _is_classifier(outputs, dataset)
    if validated := "make_validation" in module:
        if is_classifier:
            batches = validation_batches(module["make_validation"]())
            examples, classes = (np.concatenate(part) for part in zip(*batches, strict=True))
        else:
            examples = _examples(_inputs(module["make_validation"]()))
    np.save(folder / "calibration.npy", calibration)
    np.save(folder / "examples.npy", examples)
    if is_classifier:
        threshold = 0.5 if losses.ends_in_sigmoid(model) else 0.0
        np.savez(
            folder / "classes.npz", classes=[] if classes is None else classes, threshold=threshold
        )
    formats = {getattr(layer, "data_format", None) for layer in adapter.all_layers(model)}
    model.compiled = False  # so that the optimizer is neither copied nor saved
    if "channels_first" in formats and is_graph(model):
        model = data_format.SNIPPET.load()["with_layout"](model, "channels_last")
    _save(model, folder / "original.keras")
    custom = bool(custom_objects_of(model, keras)) or any(
        isinstance(layer, keras.layers.Lambda) for layer in adapter.all_layers(model)
    )
    return Original(examples.shape[1:], examples.dtype.name, custom, steps, validated)


def make_variant(
    job: LoadedJob,
    script: Script,
    original: Original,
    options: Mapping[str, Any],
    file: Path,
    seconds: float,
) -> float | None:
    """Write the file, fine-tuning for `seconds` where needed. Returns its share of zeros."""
    folder, calibration = file.parent, np.load(file.parent / "calibration.npy")
    module = job.run_sections(script, "data")
    if original.has_custom_layers:
        allow_custom_layers(job, script)

    def load(name: str = "original.keras") -> Any:
        return keras.saving.load_model(folder / name, compile=False)

    if options["model"]:
        classes = job.setup.get("NUM_CLASSES", 1000)
        build = getattr(keras.applications, options["model"])
        model = build(input_shape=original.shape, weights=None, classes=classes)
    elif (folder / (pruned := f"pruned-{options['prune']}-{seconds}.keras")).exists():
        model = load(pruned)
    else:
        model = load()
        if options["prune"]:
            batches = _inputs(dataset_of(module))
            fine_tuning.prune(model, load(), batches, options["prune"], seconds)
            _save(model, folder / pruned)
    if options["fold_batch_norm"] or (options["quantize"] == "qat" and is_graph(model)):
        model = folded(model)
    if options["quantize"] == "qat":
        zeros = [(kernel, kernel.numpy() == 0) for kernel, _ in fine_tuning.kernels_of(model)]
        fine_tuning.train_with_rounding(model, load(), _inputs(dataset_of(module)), seconds)
        for kernel, was_zero in zeros:
            kernel.assign(np.where(was_zero, 0, kernel.numpy()))
    if file.suffix == ".tflite":
        converting.to_litert(model, calibration, options["quantize"], file)
    elif file.suffix == ".onnx":
        converting.to_onnx(model, calibration, file)
    else:
        _save(model, file)
    return fine_tuning.share_of_zeros(model)


def allow_custom_layers(job: LoadedJob, script: Script) -> None:
    """Let Keras load a file that was saved from the user's own model."""
    model = job.run_sections(script, "model")["build_model"]()
    keras.saving.get_custom_objects().update(custom_objects_of(model, keras))
    keras.config.enable_unsafe_deserialization()


def _is_classifier(outputs: Any, dataset: Any) -> bool:
    labels = keras.utils.unpack_x_y_sample_weight(next(iter(dataset)))[1]
    if outputs.shape.rank != 2 or not (isinstance(labels, tf.Tensor) and labels.dtype.is_numeric):
        return False
    in_range = losses.is_whole(labels) and np.max(labels) < max(2, outputs.shape[1])
    return bool(in_range or losses.is_one_hot(labels))


def _save(model: Any, file: Path) -> None:
    for name in ("optimizer", "_compile_config"):
        if hasattr(model, name):
            delattr(model, name)
    model.save(draft := file.with_suffix(".draft.keras"))
    draft.replace(file)


def _train(model: Any, dataset: Any, seconds: float) -> int:
    times = []
    optimizer = getattr(model.optimizer, "inner_optimizer", model.optimizer)
    rate = float(optimizer.learning_rate)

    def after_step(step: int, logs: Any) -> None:
        times.append(time.monotonic())
        left = 1 - (times[-1] - times[0]) / seconds
        model.stop_training = left <= 0
        if not adapter.follows_schedule(optimizer):
            optimizer.learning_rate = rate * min(1.0, 2 * left)  # so that the weights settle

    timer = keras.callbacks.LambdaCallback(on_train_batch_end=after_step)
    model.fit(dataset.repeat(), callbacks=[timer], shuffle=False, verbose=0)
    return len(times) * model.steps_per_execution


def _inputs(dataset: Any) -> Iterator[Any]:
    for batch in dataset.repeat():
        inputs = keras.utils.unpack_x_y_sample_weight(batch)[0]
        if not isinstance(inputs, tf.Tensor) or not inputs.dtype.is_numeric:
            raise WorkbenchError("Inference takes a model with one numeric input.")
        yield inputs


def _examples(batches: Iterator[Any]) -> np.ndarray:
    each = (example for batch in batches for example in batch.numpy())
    examples = list(itertools.islice(each, CALIBRATION_EXAMPLES))
    if len({example.shape for example in examples}) > 1:
        raise WorkbenchError("Inference takes examples of one shape. Pad or resize them.")
    return np.stack(examples)
