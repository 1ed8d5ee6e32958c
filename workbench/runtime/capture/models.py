"""Describes a model, its optimizer and its callbacks."""

import inspect
import math
from dataclasses import replace
from typing import Any

import tensorflow as tf

from workbench.outline.code import Call
from workbench.outline.job import Callback, ModelFacts
from workbench.runtime.adapter import adapter, is_keras, keras
from workbench.runtime.capture.batches import needs_batch_size
from workbench.runtime.capture.calls import Calls
from workbench.runtime.model_work import with_work
from workbench.runtime.tracing import AUGMENTING

_LOADERS = (
    "load_model", "model_from_json", "from_config", "clone_model", "load", "from_preset",
    "KerasLayer",  # TensorFlow Hub's
)  # fmt: skip
_BATCH_HOOKS = [
    f"on_{phase}batch_{end}" for phase in ("", "train_", "test_") for end in ("begin", "end")
]
_IN_A_STEP = ("call", "update_state", "train_step")
_GATED = (keras.layers.LSTM, keras.layers.GRU)
_CUDNN = {"activation": "tanh", "recurrent_activation": "sigmoid", "recurrent_dropout": 0}
_CUDNN |= {"unroll": False, "use_bias": True, "reset_after": True}


def describe_model(model: Any, calls: Calls, optimizer: Any) -> ModelFacts:
    """Describe a model. Without an installed recorder, its layers have names but no sites."""
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    facts = ModelFacts(has_batch_norm=False)
    if optimizer is not None:
        name = type(optimizer).__name__
        called = calls.of(optimizer) if calls.of(optimizer).name == name else Call(name)
        rate, takes_lr = _learning_rate(optimizer), adapter.takes_lr(optimizer)
        facts = replace(facts, optimizer=called, learning_rate=rate, takes_lr=takes_lr)
    if model is None:
        return facts

    def call(layer: Any) -> Call:
        return calls.of(layer) if calls.of(layer).stack else Call(type(layer).__name__)

    layers = sorted(adapter.all_layers(model), key=calls.order)
    made = list({id(each): each for each in map(calls.of, layers) if each.stack}.values())
    outputs = _output_layers(model)
    policies = [x.dtype_policy.name for x in layers if not isinstance(x, keras.layers.InputLayer)]
    policies = [name for name in policies if "float" in name] or ["float32"]  # as lookups have none
    custom_step = type(model).train_step is not keras.Model.train_step
    names = inspect.unwrap(type(model).train_step).__code__.co_names
    recurrent = [layer for layer in layers if isinstance(layer, keras.layers.RNN)]
    faults = {call(layer).site: (call(layer), _cudnn_faults(layer)) for layer in recurrent[::-1]}
    base, compiled = _frozen_base(model), adapter.compiled(model)
    made_by_user = all(call(layer).name == type(layer).__name__ for layer in outputs)
    facts = replace(
        facts,
        made=call(model),
        layers=tuple(made),
        outputs=tuple(map(call, outputs)) if made_by_user else (),
        policy=next((name for name in policies if name.startswith("mixed")), policies[0]),
        loaded=any(each.name in _LOADERS for each in made),
        own_classes=tuple(sorted({type(x).__name__ for x in layers if not is_keras(type(x))})),
        own_functions=_own_functions(model),
        custom_step=custom_step,
        scales_loss=not custom_step or bool({*adapter.scaling_methods, "train_step"} & {*names}),
        has_batch_norm=any(map(_is_fusable, layers)),
        compiled=compiled is not None,
        jit_compile=bool(compiled and compiled.jit_compile),
        run_eagerly=bool(compiled and compiled.run_eagerly),
        steps_per_execution=adapter.steps_per_execution(model),
        frozen_layer=None if base is None else call(base),
        largest_table=call(table) if (table := _largest_table(model, layers)) else None,
        frozen_share=1 - _size(model, trainable=True) / max(_size(model), 1),
        augments=any(type(x).__name__.startswith(AUGMENTING) for x in layers),
        without_cudnn=tuple(fault for fault in faults.values() if fault[1]),
        suits_cudnn=any(isinstance(x, _GATED) and not _cudnn_faults(x) for x in recurrent),
        needs_batch_size=needs_batch_size(model),
        without_xla=next((x.name for x in layers if not adapter.supports_jit(x)), None),
        stateful=any(layer.stateful for layer in recurrent),
    )
    return with_work(facts, model)


def _learning_rate(optimizer: Any) -> float | None:
    """Return the learning rate, or None where it follows a schedule."""
    if adapter.follows_schedule(optimizer):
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
            is_own=_runs_users_code(each),
            arguments=calls.of(each).arguments,
            parameters=calls.of(each).parameters,
        )
        for each in tf.nest.flatten(callbacks)
        if each is not None
    )


def _runs_users_code(callback: Any) -> bool:
    kind = type(callback)
    return not is_keras(kind) or kind is keras.callbacks.LambdaCallback


def _own_hooks(callback: Any) -> list[str]:
    kind = type(callback)
    return [
        name
        for name in _BATCH_HOOKS
        if name in vars(callback) or (hasattr(kind, name) and not is_keras(getattr(kind, name)))
    ]


def _acts_on_each_batch(callback: Any) -> bool:
    if _own_hooks(callback):
        return True
    if isinstance(callback, keras.callbacks.TensorBoard):
        return callback.update_freq != "epoch" or bool(callback._should_trace)
    return getattr(callback, "save_freq", "epoch") not in ("epoch", False)


def _size(layer: Any, trainable: bool = False) -> int:
    return sum(math.prod(weight.shape) for weight in adapter.weights(layer, trainable))


def _output_layers(layer: Any) -> list[Any]:
    if not isinstance(layer, keras.Model):
        return [layer]
    if isinstance(layer, keras.Sequential):
        return _output_layers(layer.layers[-1]) if layer.layers else []
    if not (graph := adapter.graph_of(layer)):
        return []  # a subclass: only its call knows
    makers = {id(output): node.operation for node in graph for output in node.outputs}
    last = [makers.get(id(output)) for output in layer.outputs]
    if not all(isinstance(each, keras.layers.Layer) for each in last):
        return []
    found = [_output_layers(each) for each in last]
    return [each for part in found for each in part] if all(found) else []


def _frozen_base(model: Any) -> Any:
    """Return the largest frozen layer, where frozen layers hold most of the weights."""
    frozen = [x for x in getattr(model, "layers", ()) if _size(x) and not x.trainable]
    if not frozen or 2 * sum(map(_size, frozen)) < _size(model):
        return None
    return max(frozen, key=_size)


def _own_functions(model: Any) -> tuple[str, ...]:
    metrics = compiled.metrics if (compiled := adapter.compiled(model)) else []
    given = tf.nest.flatten([getattr(model, "loss", None), metrics])
    return (*(x.__name__ for x in given if inspect.isfunction(x) and not is_keras(x)), *_IN_A_STEP)


def _largest_table(model: Any, layers: list[Any]) -> Any:
    tables = [layer for layer in layers if isinstance(layer, keras.layers.Embedding)]
    sizes = [_size(table, trainable=True) for table in tables]
    return (
        tables[sizes.index(max(sizes))] if 2 * sum(sizes) > _size(model, trainable=True) else None
    )


def _cudnn_faults(layer: Any) -> str:
    if not isinstance(layer, _GATED):
        return ""
    config = layer.get_config()
    off = [name for name, needed in _CUDNN.items() if config.get(name, needed) != needed]
    return ", ".join(f"{name}={config[name]!r}" for name in off)


def _is_fusable(layer: Any) -> bool:
    if type(layer) is not keras.layers.BatchNormalization or adapter.dialect.fuses_batch_norm:
        return False
    if getattr(layer, "renorm", False) or getattr(layer, "synchronized", False):
        return False
    on_images = not layer.built or layer.input_spec.ndim == 4
    return on_images and layer.trainable and layer.epsilon >= 1e-5
