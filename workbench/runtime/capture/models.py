"""Describes a model, its optimizer and its callbacks."""

import inspect
import math
from collections.abc import Iterable
from typing import Any

import keras

from workbench.outline.captured import Call, Callback, Model
from workbench.runtime import keras_internals
from workbench.runtime.capture.batches import needs_batch_size
from workbench.runtime.capture.calls import Calls
from workbench.runtime.model_work import describe_work
from workbench.runtime.tracing import AUGMENTING

_LOADERS = ("load_model", "model_from_json", "from_config", "clone_model", "load", "from_preset")
_BATCH_HOOKS = [
    f"on_{phase}batch_{end}" for phase in ("", "train_", "test_") for end in ("begin", "end")
]
_CUDNN = {"activation": "tanh", "recurrent_activation": "sigmoid", "recurrent_dropout": 0}
_CUDNN |= {"unroll": False, "use_bias": True, "reset_after": True}


def describe_model(model: Any, calls: Calls | None = None) -> Model:
    """Without the `calls` of an installed recorder, its layers have names but no sites."""
    if model is None:
        return Model()
    known = calls or Calls()

    def call(layer: Any) -> Call:
        return known.of(layer) if known.of(layer).stack else Call(type(layer).__name__)

    layers = sorted(keras_internals.all_layers(model), key=known.order)
    made = list({id(each): each for each in map(known.of, layers) if each.stack}.values())
    outputs = _output_layers(model)
    policies = [layer.dtype_policy.name for layer in layers]
    custom_step = type(model).train_step is not keras.Model.train_step
    names = inspect.unwrap(type(model).train_step).__code__.co_names
    recurrent = [layer for layer in layers if isinstance(layer, keras.layers.RNN)]
    faults = {call(layer).site: (call(layer), _cudnn_faults(layer)) for layer in recurrent[::-1]}
    base = _frozen_base(model)
    made_by_user = all(call(layer).name == type(layer).__name__ for layer in outputs)
    return Model(
        made=call(model),
        layers=tuple(made),
        outputs=tuple(map(call, outputs)) if made_by_user else (),
        policy=next((name for name in policies if name.startswith("mixed")), policies[0]),
        parameters=_size(model.weights),
        trainable_parameters=_size(model.trainable_weights),
        loaded=any(each.name in _LOADERS for each in made),
        own_classes=tuple(sorted({type(x).__name__ for x in layers if not _is_keras(type(x))})),
        custom_step=custom_step,
        scales_loss=not custom_step or "scale_loss" in names or "train_step" in names,
        has_batch_norm=any(map(_is_fusable, layers)),
        jit_compile=bool(getattr(model, "jit_compile", False)),
        frozen_base=None if base is None else call(base),
        augmentation=tuple(call(x) for x in layers if type(x).__name__.startswith(AUGMENTING)),
        recurrent=tuple(map(call, recurrent)),
        without_cudnn=tuple(fault for fault in faults.values() if fault[1]),
        needs_batch_size=needs_batch_size(model),
        without_xla=next((x.name for x in layers if not getattr(x, "supports_jit", True)), None),
        stateful=any(layer.stateful for layer in recurrent),
        work=describe_work(model),
    )


def learning_rate(optimizer: Any) -> float | None:
    """None where it follows a schedule."""
    if not isinstance(getattr(optimizer, "_learning_rate", None), keras.Variable):
        return None
    return float(f"{float(optimizer.learning_rate.numpy()):.6g}")


def describe_callbacks(callbacks: Any, calls: Calls) -> tuple[Callback, ...]:
    if isinstance(callbacks, keras.callbacks.CallbackList):
        callbacks = callbacks.callbacks
    return tuple(
        Callback(
            type(each).__name__,
            _acts_on_each_batch(each),
            calls.of(each).site,
            each_test_batch=any("test" in name for name in _own_hooks(each)),
        )
        for each in keras.tree.flatten(callbacks)
        if each is not None
    )


def _own_hooks(callback: Any) -> list[str]:
    return [
        name
        for name in _BATCH_HOOKS
        if name in vars(callback) or not _is_keras(getattr(type(callback), name, None))
    ]


def _acts_on_each_batch(callback: Any) -> bool:
    if _own_hooks(callback):
        return True
    if isinstance(callback, keras.callbacks.TensorBoard):
        return callback.update_freq != "epoch" or bool(callback._should_trace)
    return getattr(callback, "save_freq", "epoch") not in ("epoch", False)


def _is_keras(thing: Any) -> bool:
    return getattr(thing, "__module__", "keras.").startswith("keras.")


def _size(weights: Iterable[Any]) -> int:
    return sum(math.prod(weight.shape) for weight in weights)


def _output_layers(layer: Any) -> list[Any]:
    if not isinstance(layer, keras.Model):
        return [layer]
    if isinstance(layer, keras.Sequential):
        return _output_layers(layer.layers[-1]) if layer.layers else []
    if not isinstance(layer, keras.Function):
        return []  # a subclass: only its call knows
    last = [keras_internals.maker_of(output) for output in layer.outputs]
    if not all(isinstance(each, keras.Layer) for each in last):
        return []
    found = [_output_layers(each) for each in last]
    return [each for part in found for each in part] if all(found) else []


def _frozen_base(model: Any) -> Any:
    """The largest frozen layer, where frozen layers hold most of the weights."""
    frozen = [x for x in getattr(model, "layers", ()) if x.weights and not x.trainable]
    if not frozen or 2 * sum(_size(layer.weights) for layer in frozen) < _size(model.weights):
        return None
    return max(frozen, key=lambda layer: _size(layer.weights))


def _cudnn_faults(layer: Any) -> str:
    if not isinstance(layer, keras.layers.LSTM | keras.layers.GRU):
        return ""
    config = layer.get_config()
    off = [name for name, needed in _CUDNN.items() if config.get(name, needed) != needed]
    return ", ".join(f"{name}={config[name]!r}" for name in off)


def _is_fusable(layer: Any) -> bool:
    if type(layer) is not keras.layers.BatchNormalization:
        return False
    if keras_internals.renormalizes(layer) or layer.synchronized:
        return False
    on_images = not layer.built or layer.input_spec.ndim == 4
    return on_images and layer.trainable and layer.epsilon >= 1e-5
